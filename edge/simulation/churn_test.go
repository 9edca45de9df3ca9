package simulation

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// A power cut may take what a clean member holds, so the runs with cuts have none.
// Here the power stays on, and members of every kind come, hang and go.
func TestRandomMembersLoseNoChore(t *testing.T) {
	eachSeed(t, churn)
}

func churn(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 2))
	size, full := oneOf(r, 200, 2000, 8000), r.IntN(2) == 0
	s := newScene(t, func(s *edge.Settings) {
		s.Limits.MaxMemory, s.Sessions.MaxInflight = oneOf[int64](r, 1<<20, 2<<20, 128<<20), oneOf(r, 1, 20, 200)
		s.Sessions.Profiles = []edge.Profile{{ClientID: "worker1", MaxQueuedBytes: 5 * int64(size)}}
		if full {
			s.Storage.MaxSize, s.Sessions.WhenFull = 2<<20, edge.Reject
		}
	})
	s.disk.watchSize = true
	anchor, historian := s.absentee("anchor", sharedFilter), s.absentee("historian", "data/#")
	sensor := s.online("sensor", habits{version: hasty.version, expiry: forever, window: 20, retry: time.Second})
	crew := make([]*client, 1+r.IntN(6))
	for i := range crew {
		h := oneOf(r, fleeting, fleeting, lasting)
		h.ackTime = oneOf(r, 0, 300*ms, 5*time.Second)
		crew[i] = s.newClient(fmt.Sprint("worker", i), h)
		crew[i].withhold = r.IntN(3) > 0
	}

	var sent []*message
	for range 100 {
		switch worker := oneOf(r, crew...); r.IntN(10) {
		case 0, 1, 2, 3:
			for range r.IntN(30) {
				sent = append(sent, sensor.post(message{topic: chore.topic, qos: 1, size: size}))
				sensor.post(message{topic: "data/a", qos: 1, size: 3 * size})
			}
		case 4, 5, 6:
			worker.dial()
			s.within(time.Second, func() bool { return worker.online })
			worker.ask(request{filter: sharedFilter, qos: 1})
		case 7, 8:
			worker.leave()
		default:
			s.disk.stalledUntil, s.disk.fault = s.now+s.upTo(2*time.Second), oneOf[error](r, nil, nil, syscall.EIO)
			s.after(3*time.Second, func() { s.disk.fault = nil })
		}
		s.run(oneOf(r, ms, 100*ms, 2*time.Second))
		used, limit := s.broker.Audit().MemoryBytes, s.settings.Limits.MaxMemory
		s.expect(used <= limit, "%d bytes are in memory, over the limit of %d", used, limit)
	}

	for _, worker := range crew {
		worker.leave()
	}
	s.rest()
	historian.connect()
	for _, worker := range crew {
		if worker.withhold {
			worker.withhold, worker.received = false, nil
		}
		worker.ackTime = 0
		worker.dial() // A full store refuses those that have no session yet.
	}
	anchor.connect()
	s.await("the answers to the sensor", sensor.idle)
	crew = append(crew, anchor)
	for deadline := s.now + 10*time.Minute; len(undone(sent, crew)) > 0; s.rest() {
		s.expect(s.now < deadline, "nobody got %v; backlogs: %+v", undone(sent, crew), s.broker.Audit().Backlogs)
	}
}

// undone returns the acknowledged messages that nobody in the crew has got.
func undone(sent []*message, crew []*client) (missing []*message) {
	done := map[*message]bool{}
	for _, worker := range crew {
		for _, m := range worker.received {
			done[m] = true
		}
	}
	for _, m := range accepted(sent) {
		if !done[m] {
			missing = append(missing, m)
		}
	}
	return missing
}
