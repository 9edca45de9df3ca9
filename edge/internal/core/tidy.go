package core

import "time"

const (
	tidyInterval = 500 * time.Millisecond
	// busyPackets in one interval make a busy spell.
	busyPackets = 2000
)

// tidier gives memory back when a busy spell has ended. An idle broker sets no
// timer for it.
type tidier struct {
	timer   timer
	packets uint64 // at the last look
	bytes   uint64
	onQuiet func()
}

// activity returns the packets since the last look, counting large ones as many.
func (b *Broker) activity() uint64 {
	t := &b.totals
	return t.packetsIn + t.packetsOut - b.tidier.packets + (t.bytesIn+t.bytesOut-b.tidier.bytes)>>10
}

func (b *Broker) planTidy() {
	if b.activity() >= busyPackets && !b.stopping {
		b.timers.wakeBy(&b.tidier.timer, b.now.Add(tidyInterval))
	}
}

func (b *Broker) tidy() {
	t, busy := &b.tidier, b.activity() >= busyPackets
	t.packets, t.bytes = b.totals.packetsIn+b.totals.packetsOut, b.totals.bytesIn+b.totals.bytesOut
	if busy {
		b.timers.wakeBy(&t.timer, b.now.Add(tidyInterval))
		return
	}
	for _, c := range b.conns {
		if c.shrinkReplies(); c.session != nil {
			c.session.queue.Shrink()
		}
	}
	b.awake.Shrink()
	b.dirty.Shrink()
	b.waiting.Shrink()
	b.router = router{}
	b.store.Shrink()
	if t.onQuiet != nil {
		t.onQuiet()
	}
}
