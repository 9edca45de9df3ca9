package store

import (
	"cmp"
	"iter"
	"slices"
)

// position is a snapshot of which durable messages a queue still needs.
type position struct {
	id     queueID
	next   Seq
	flight []Seq
}

func (q *Queue) position() position {
	p := position{id: q.id, next: q.next}
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.durable {
			p.flight = append(p.flight, e.seq)
		}
	}
	return p
}

func (p *position) needs(seq Seq) bool {
	_, inFlight := slices.BinarySearch(p.flight, seq)
	return inFlight || seq >= p.next
}

// positions is sorted by queue id.
type positions []position

// needing yields the place and terms of each queue that still needs m.
func (ps positions) needing(m *storedMessage) iter.Seq2[int, DeliveryOptions] {
	return func(yield func(int, DeliveryOptions) bool) {
		for _, r := range m.runs {
			i, _ := slices.BinarySearchFunc(ps, r.first, func(p position, id queueID) int { return cmp.Compare(p.id, id) })
			for ; i < len(ps) && ps[i].id <= r.last; i++ {
				if ps[i].needs(m.seq) && !yield(i, r.DeliveryOptions) {
					return
				}
			}
		}
	}
}
