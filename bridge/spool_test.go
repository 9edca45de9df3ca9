package bridge

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

func smallStore(s *edge.Settings) { s.Storage.MaxSize = 2 << 20 }
func rejecting(s *Settings)       { s.WhenFull = edge.Reject }

// fill offers n messages of 8 KiB that do not compress, and says how many were taken.
func (s *site) fill(topic string, n int) (taken int64) {
	for batch := range slices.Chunk(make([]edge.Message, n), 4) {
		for i := range batch {
			batch[i] = edge.Message{Topic: topic, Payload: make([]byte, 8<<10), QoS: 1}
			rand.Read(batch[i].Payload)
		}
		for _, err := range s.offer(batch...) {
			if err == nil {
				taken++
			} else if !errors.Is(err, edge.ErrNoRoom) {
				s.Fatal(err)
			}
		}
	}
	settle()
	return taken
}

func TestRemovedBridgeGoesOnCollecting(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config())
		mentions(s, s.apply()[0], "bridge cloud removed", "goes on collecting")
		s.publish(readings(1, 5)...)
		s.restart()
		s.publish(readings(6, 10)...)
		s.apply(config())
		s.awaitDrained()
		same(s, cloud.numbers(), span(1, 10)...)

		s.apply()
		time.Sleep(edge.DefaultSettings().Sessions.MaxExpiry + time.Minute)
		same(s, s.sessions())
	})
}

func TestLeftoverSpoolFollowsTheSessionsSetting(t *testing.T) {
	t.Parallel()
	for whenFull, taken := range map[edge.WhenFull]int64{edge.Reject: 0, edge.DropOldest: 20} {
		t.Run(whenFull.String(), func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, _ *remote) {
				s.retune(func(s *edge.Settings) { smallStore(s); s.Sessions.WhenFull = whenFull })
				s.apply(config(rejecting))
				if s.fill("sensors/a", 300) == 300 {
					s.Fatal("the store is not full")
				}
				s.restart(config(rejecting, func(s *Settings) { s.Name, s.Out[0].Filter = "renamed", "meters/#" }))
				settle()
				equal(s, "taken for the leftover", s.fill("sensors/a", 20), taken)
			})
		})
	}
}

func TestFullSpoolIsNotTrimmedBeforeItsBridgeStarts(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, _ *remote) {
		s.retune(smallStore)
		s.apply(config(rejecting))
		taken := s.fill("sensors/a", 300)
		s.halt()
		s.boot()
		settle()
		s.apply(config(rejecting))
		equal(s, "messages", s.status().SpoolMessages, taken)

		s.apply(config(func(s *Settings) { s.WhenFull = edge.DropOldest }))
		equal(s, "taken once the oldest may go", s.fill("sensors/a", 20), 20)
	})
}

func TestDeadLetteringWhatWasPurgedFreesItsRoom(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, _ *remote) {
		s.apply(config())
		queues := s.bridges["cloud"].spool
		deliveries := queues.Main.Resume(defaultInflight)
		for n := range 12 {
			s.publish(padded(n, 512<<10))
			settle()
			equal(s, "deliveries", len(deliveries), 1)
			_, err := queues.Main.Purge(s.Context())
			s.must(err)
			equal(s, "dead-lettering", queues.DeadLetter(s.Context(), queues.Lanes[0], <-deliveries, "refused"), edge.ErrClosed)
		}
	})
}

// deadLetterAll moves the spool to the dead letters for as long as that works.
func (s *site) deadLetterAll(n int64) (moved int64, err error) {
	queues := s.bridges["cloud"].spool
	for deliveries := queues.Main.Resume(defaultInflight); moved < n; moved++ {
		if err = queues.DeadLetter(s.Context(), queues.Lanes[0], <-deliveries, "refused"); err != nil {
			break
		}
	}
	settle()
	return moved, err
}

func (s *site) storeBytes() int64 {
	stats, err := s.broker.Stats(s.Context())
	s.must(err)
	return stats.Storage.UsedBytes
}

func TestDeadLetteringInAFullStoreWaitsForTheRoomThatItFrees(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, _ *remote) {
		s.retune(smallStore)
		s.apply(config(rejecting))
		taken := s.fill("sensors/a", 400)
		moved, err := s.deadLetterAll(taken)
		s.must(err)
		equal(s, "moved", moved, taken)
	})
}

// Here the old copies lie among too much else to be reclaimed.
func TestDeadLetteringStopsAtMaxSize(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, _ *remote) {
		const maxSize = 8 << 20
		s.retune(func(s *edge.Settings) { s.Storage.MaxSize = maxSize })
		other := config(rejecting, func(s *Settings) { s.Name, s.Out = "other", []Rule{rule("other/#")} })
		s.apply(config(rejecting), other)
		var taken int64
		for range 160 {
			s.fill("other/a", 6)
			taken += s.fill("sensors/a", 1)
		}
		_, err := s.deadLetterAll(taken)
		equal(s, "dead-lettering", err, edge.ErrNoRoom)
		equal(s, "within max_size", s.storeBytes() <= maxSize, true)
	})
}
