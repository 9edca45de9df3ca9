package store

import (
	"cmp"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// peekBytesMax bounds what one Peek returns, beyond its first message.
const peekBytesMax = 4 << 20

// Peeked is a copy of a queued message.
type Peeked struct {
	Content
	DeliveryOptions DeliveryOptions
	Seq             Seq
}

// peeker gathers messages in order, up to its bounds.
type peeker struct {
	found []Peeked
	from  Seq
	limit int
	bytes int
}

func (p *peeker) full() bool { return len(p.found) >= p.limit || p.bytes >= peekBytesMax }

func (p *peeker) add(seq Seq, options DeliveryOptions, c *Content) {
	if n := len(p.found); !p.full() && seq >= p.from && (n == 0 || seq > p.found[n-1].Seq) {
		p.found = append(p.found, Peeked{c.Clone(), options, seq})
		p.bytes += c.Size() + int(options.idBytes())
	}
}

// Peek calls done, on the core, with up to limit of the oldest queued messages from
// a sequence number on.
func (q *Queue) Peek(from Seq, limit int, done func([]Peeked, error)) {
	s, at, floor := q.store, q.position(), max(from, q.floor())
	durable := peeker{from: from, limit: limit}
	volatile, uncommitted := durable, durable
	q.peekVolatile(&volatile)
	for m := s.uncommitted.oldest; m != nil && q.Stored(); m = m.newer {
		if r := m.recipient(q); r != nil && at.needs(m.seq) {
			uncommitted.add(m.seq, r.DeliveryOptions, &m.Content)
		}
	}
	var files []source
	for _, seg := range s.segments {
		if q.durable.Count > 0 && seg.mayHold(q.id, floor) {
			files = append(files, s.dir.source(seg))
		}
	}
	var err error
	s.maintenance.holds++
	s.run(func() {
		var sc scanner
		for i := 0; i < len(files) && err == nil && !durable.full(); i++ {
			_, err = sc.scan(files[i], floor, func(m *storedMessage) bool {
				if options, ok := m.optionsFor(at.id); ok && at.needs(m.seq) {
					durable.add(m.seq, options, &m.Content)
				}
				return !durable.full()
			})
		}
	}, func() {
		s.maintenance.holds--
		all := slices.Concat(durable.found, uncommitted.found, volatile.found)
		slices.SortFunc(all, func(a, b Peeked) int { return cmp.Compare(a.Seq, b.Seq) })
		// Under the same bounds, the merged list ends before any part that was cut short does.
		n := 0
		for bytes := 0; n < min(limit, len(all)) && bytes < peekBytesMax; n++ {
			bytes += all[n].Size() + int(all[n].DeliveryOptions.idBytes())
		}
		done(all[:n], err)
	})
}

// peekVolatile gathers the messages that only memory has.
func (q *Queue) peekVolatile(p *peeker) {
	for _, ring := range [...]*memory.Ring[Entry]{&q.flight, &q.volatile} {
		for i := 0; i < ring.Len() && !p.full(); i++ {
			if e := ring.At(i); !e.durable && !e.Released {
				p.add(e.seq, e.DeliveryOptions, e.Content())
			}
		}
	}
}
