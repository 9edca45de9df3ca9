package store

import "time"

// declinedRest keeps queues whose messages nobody takes from reading them in turn
// without pause.
const declinedRest = 5 * time.Second

// overdraft is the last message that was read past the memory budget.
type overdraft struct {
	queue *Queue
	seq   Seq
}

// mayOverdraw lets one idle queue at a time read a message that the budget has no
// room for, so that no backlog waits for ever on what others hold.
func (q *Queue) mayOverdraw() bool {
	s := q.store
	idle := q.sent == 0 && q.loggedBytesHeld() == 0
	return idle && s.now >= q.backlog.restsUntil && q.owner.Receptive(q.backlog.headSize) && s.overdraft.settle()
}

// Decline says that nobody takes the entry from Next for now. Until Next is called
// again, it may leave memory so that another queue can read. Nothing in the queue
// may have been sent or lent to it.
func (q *Queue) Decline() { q.declined = true }

// settle lets go of the message if it has been sent or declined, so that nobody
// waits for its client, and reports whether it is out of memory.
func (o overdraft) settle() bool {
	q := o.queue
	if q == nil {
		return true
	}
	if i := q.findLogged(o.seq); i >= 0 && i < int(q.sent) {
		q.stripIfStored(q.flight.At(i))
	}
	if q.declined && o.held() {
		q.unload()
		q.backlog.restsUntil = q.store.now.Add(declinedRest)
		q.read()
	}
	return !o.held()
}

func (o overdraft) held() bool {
	q := o.queue
	if i := q.findLogged(o.seq); i >= 0 {
		return q.flight.At(i).message != nil
	}
	return q.ready.Len() > 0 && q.ready.Front().seq == o.seq
}
