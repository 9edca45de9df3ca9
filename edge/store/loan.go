package store

import "github.com/limpet-mqtt/limpet/edge/internal/memory"

// lastResort is the one message that is lent with no memory to spare for it.
type lastResort struct {
	message *message
	loans   int // the members that hold it; other subscribers do not count
}

// count records that e has taken its body, or is about to let go of it.
func (l *lastResort) count(e *Entry, change int) {
	if e.lender == nil || e.message != l.message {
		return
	}
	if l.loans += change; l.loans == 0 {
		l.message = nil
	}
}

// MayBorrow is HasRoom for an online queue and a message from lender. That stays in
// memory until it is acknowledged, so when memory is short they come one at a time.
// With still less, it has to be the lastResort.
func (q *Queue) MayBorrow(lender *Queue, size int) bool {
	return q.withinLimit(size) && (q.mayHold(size) || !q.Owes(lender) && (q.store.lastResort.loans == 0 || !q.needsLastResort(size)))
}

func (q *Queue) needsLastResort(size int) bool {
	return !q.mayHold(size) && !q.store.budget.Spares(int64(size+messageOverhead))
}

// needsLastResort reports whether MayBorrow's one exception is what let o through.
func (o *Offer) needsLastResort() bool {
	for i := range o.Recipients {
		if r := &o.Recipients[i]; r.Lender != nil && r.Queue.online && r.Queue.needsLastResort(o.Size()) {
			return true
		}
	}
	return false
}

// Owes reports whether the queue holds a message from lender in memory.
func (q *Queue) Owes(lender *Queue) bool {
	for _, ring := range [...]*memory.Ring[Entry]{&q.flight, &q.ready, &q.loose} {
		for i := range ring.Len() {
			if e := ring.At(i); e.lender == lender && e.message != nil {
				return true
			}
		}
	}
	return false
}
