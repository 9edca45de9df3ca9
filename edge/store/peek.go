package store

import (
	"cmp"
	"slices"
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
		p.bytes += c.Size()
	}
}

// Peek calls done, on the core, with up to limit of the oldest queued messages from
// a sequence number on.
func (q *Queue) Peek(from Seq, limit int, done func([]Peeked, error)) {
	s, at, floor := q.store, q.position(), max(from, q.floor())
	volatile, uncommitted := q.peekMemory(peeker{from: from, limit: limit}, &at)
	var files []source
	for _, seg := range s.segments {
		if q.durable.Count > 0 && seg.mayHold(q.id, floor) {
			files = append(files, s.dir.source(seg))
		}
	}
	durable := peeker{from: from, limit: limit}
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
		if !durable.full() {
			durable.found = append(durable.found, uncommitted...)
		}
		all := slices.Concat(durable.found, volatile)
		slices.SortFunc(all, func(a, b Peeked) int { return cmp.Compare(a.Seq, b.Seq) })
		done(all[:min(limit, len(all))], err)
	})
}

// peekMemory returns the queue's messages that the disk does not have.
func (q *Queue) peekMemory(empty peeker, at *position) (volatile, uncommitted []Peeked) {
	p := empty
	for i := range q.flight.Len() {
		if e := q.flight.At(i); !e.durable && !e.Released {
			p.add(e.seq, e.DeliveryOptions, e.Content())
		}
	}
	for i := 0; i < q.volatile.Len() && !p.full(); i++ {
		e := q.volatile.At(i)
		p.add(e.seq, e.DeliveryOptions, e.Content())
	}
	volatile, p = p.found, empty
	for m := q.store.uncommitted.oldest; m != nil && q.Stored(); m = m.newer {
		if r := m.recipient(q); r != nil && at.needs(m.seq) {
			p.add(m.seq, r.DeliveryOptions, &m.Content)
		}
	}
	return volatile, p.found
}
