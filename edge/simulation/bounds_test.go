package simulation

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// Each of these makes the broker hold something that no publish brought. The world
// checks every account after every turn.

func littleMemory(s *edge.Settings) { s.Limits.MaxMemory = 2 << 20 }

func TestAllWillsCanFallDueAtOnce(t *testing.T) {
	t.Parallel()
	for retain, least := range map[bool]int{false: 70, true: 10} {
		t.Run(fmt.Sprint("retain=", retain), func(t *testing.T) { allWillsFallDue(t, retain, least) })
	}
}

func allWillsFallDue(t *testing.T, retain bool, leastAdmitted int) {
	t.Helper()
	s := newScene(t, littleMemory)
	watcher := s.absentee("watcher", "will/#")
	var admitted []*client
	for i := range 150 {
		c := s.newClient(fmt.Sprint("device", i), lasting)
		c.will = &message{topic: "will/" + c.id, qos: 1, size: 10_000, retain: retain, isWill: true}
		c.dial()
		if s.run(time.Second); c.online {
			admitted = append(admitted, c)
		}
	}
	s.expect(len(admitted) >= leastAdmitted && s.alarmed("limit/max_memory"), "%d were admitted; alarms: %v", len(admitted), s.broker.Alarms())
	for _, c := range admitted {
		c.drop(true)
	}
	s.rest()
	got := s.collect(watcher)
	s.expect(len(got) == len(admitted), "%d wills of %d", len(got), len(admitted))
}

func TestAPruneLetsDelayedWillsWaitForTheDisk(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	watcher := s.absentee("watcher", "will/#")
	const devices = 70
	for i := range devices {
		c := s.newClient(fmt.Sprint("device", i), lasting)
		c.will, c.willDelay = &message{topic: "will/" + c.id, qos: 1, size: 10_000, isWill: true}, 3600
		c.connect()
		c.drop(true)
	}
	s.rest()
	s.disk.syncTime = 100 * ms
	s.awaitCall(func(ctx context.Context) error {
		_, err := ops.On(s.broker).Prune(ctx, time.Second, ops.SessionQuery{Search: "device"}, ops.Scope{})
		return err
	})
	got := s.collect(watcher)
	s.expect(len(got) == devices, "%d wills of %d", len(got), devices)
}

func TestWillsDoNotPileUpBehindAFailingDisk(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	s.absentee("watcher", "will/#")
	s.rest()
	s.disk.fault = syscall.EIO
	c := s.newClient("flapping", fleeting)
	c.will = &message{topic: "will/flapping", qos: 1, size: 300, isWill: true}
	for range 1000 {
		c.connect()
		c.drop(true)
		s.run(time.Second)
	}
	s.expect(s.alarmed("loss/store-full"), "alarms: %v", s.broker.Alarms())
}

// askUnheard has a client stop reading, and send requests whose answers have a byte for
// each of their filters.
func (c *client) askUnheard(requests, filters int) {
	c.link.deafUntil, c.link.buffer = c.now+time.Hour, 1<<10
	p := mqtt.Unsubscribe{PacketID: requestID, Filters: slices.Repeat([]string{"a"}, filters)}
	c.link.send(slices.Repeat(p.Append(nil, c.version), requests))
}

func TestUnreadAnswersLeaveInputToOthers(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]struct {
		clients, requests, filters int
		apart, within              time.Duration
	}{
		"many small":  {20, 3000, 160, time.Second, 10 * time.Second},
		"a few large": {6, 12, 20_000, 5 * time.Second, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, littleMemory)
			for i := range load.clients {
				s.online(fmt.Sprint("deaf", i), fleeting).askUnheard(load.requests, load.filters)
				s.run(load.apart)
			}
			reader := s.subscriber("reader", "data/#")
			sent := s.online("camera", fleeting).publish(3, message{topic: "data/a", qos: 1, size: 100_000})
			s.run(load.within)
			s.expectMessages(reader.received, sent)
		})
	}
}

func TestLeasesStayWithinTheirAccount(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory, s.Sessions.MaxInflight = 2<<20, 60_000 })
	for i := range 150 {
		c := s.online(fmt.Sprint("hung", i), lasting)
		c.subscribe(fmt.Sprintf("$share/g%d/data/#", i/3), 1)
		c.link.deafUntil, c.link.buffer = s.now+time.Hour, 1<<20
	}
	s.online("sensor", hasty).publish(2000, message{topic: "data/a", qos: 1})
	s.rest()
	state := s.budget().State
	s.expect(state.Used > state.Max*3/4, "the leases have put no strain on %+v", state)
}

func TestChangedSessionsDoNotPileUpInOneCommit(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	var all []*client
	for range 70 {
		id := make([]byte, 10_000)
		for i := range id {
			id[i] = 'a' + byte(s.random.IntN(26))
		}
		all = append(all, s.absentee(string(id), "none"))
	}
	s.rest()
	s.disk.syncTime = 500 * ms
	for _, c := range all {
		c.expiry = 3600
		c.dial()
	}
	s.await("the CONNACKs", func() bool { return !slices.ContainsFunc(all, func(c *client) bool { return !c.online }) })
	const twiceTheBound = 18 // Uncommitted data may take 128 KiB, which is 2 to the 17th.
	sizes := s.stats().CommitBytes.Buckets
	s.expect(slices.Max(sizes[twiceTheBound+1:]) == 0, "commits by powers of two: %v", sizes)
}

func TestAClientHeldBackForItsAnswersStillTimesOut(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, littleMemory), fleeting
	h.keepAlive = 10
	watcher := s.subscriber("watcher", "will/#")
	c := s.newClient("dead", h)
	c.will = &message{topic: "will/dead", qos: 1, isWill: true}
	c.connect()
	c.askUnheard(100, 5000)
	s.run(5 * time.Minute)
	s.expect(len(watcher.received) == 1, "no will came; Input: %+v", s.budget().Input)
}

func TestWillsForManySessionsWaitTheirTurn(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(scene, []*client){
		"links drop": func(_ scene, devices []*client) {
			for _, c := range devices {
				c.drop(true)
			}
		},
		"devices take over their dead links": func(_ scene, devices []*client) {
			for _, c := range devices {
				c.drop(false)
				c.will = nil
				c.dial()
			}
		},
		"the broker stops": func(s scene, _ []*client) { s.shutDown(); s.start() },
		"the power fails":  func(s scene, _ []*client) { s.restartAfter(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, littleMemory)
			var watchers, devices []*client
			for i := range 200 {
				watchers = append(watchers, s.absentee(fmt.Sprint("watcher", i), "will/#"))
			}
			for i := range 150 {
				c := s.newClient(fmt.Sprint("device", i), []habits{lasting, fleeting}[i%2])
				c.will = &message{topic: "will/" + c.id, qos: 1, retain: true, isWill: true}
				c.connect()
				devices = append(devices, c)
			}
			s.subscriber("last", "none") // Its commit has the clean clients' wills.
			end(s, devices)
			most := int64(0)
			s.within(time.Minute, func() bool {
				most = max(most, s.stats().UncommittedBytes)
				return false
			})
			s.expect(most < 420<<10, "%d bytes waited for a commit, and the bound is 384 KiB and one will", most)
			got := s.collect(watchers[0])
			s.expect(len(got) == len(devices), "%d wills of %d", len(got), len(devices))
		})
	}
}

func TestAWillOutlastsADiskFaultThatHoldsPublishersUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	watcher := s.absentee("watcher", "will/#")
	s.absentee("archive", "data/#")
	device := s.newClient("device", fleeting)
	device.will = &message{topic: "will/device", qos: 1, isWill: true}
	device.connect()
	s.rest()
	s.disk.fault = syscall.EIO
	s.online("sensor", hasty).publish(100, message{topic: "data/a", qos: 1, size: 3000})
	device.drop(true)
	s.run(time.Second)
	s.disk.fault = nil
	s.rest()
	s.expectMessages(s.collect(watcher), []*message{device.will})
}
