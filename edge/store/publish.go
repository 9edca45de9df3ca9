package store

import (
	"cmp"
	"slices"
)

// Recipient is a queue that is to get a message.
type Recipient struct {
	Queue *Queue
	DeliveryOptions
	// Durable asks for the copy to survive a power cut. The queue must be stored.
	Durable bool
	// InMemory also keeps a durable copy in memory, to be sent at once.
	InMemory bool
	// Bypassed marks a volatile copy that would be durable if there were room. The
	// message is not safe until it has been consumed.
	Bypassed bool
}

// Cost returns what the copy takes of the Queued account, beside its message.
func (r *Recipient) Cost() int64 {
	if r.Durable && !r.InMemory {
		return 0
	}
	return r.Queue.slotCost(r.Durable) + r.idBytes()
}

// AppendRequest is a message with all its recipients.
type AppendRequest struct {
	Content
	Recipients []Recipient
	// Due is when the message must be committed if a recipient will read it from
	// disk, and CaughtUpDue if all are online and may yet consume it.
	Due, CaughtUpDue Time
	// Atomic puts the message in the next commit, with the caller's other changes.
	Atomic bool
	// Waiter, if any, gets a Receipt, and is woken when that may have changed.
	Waiter Waiter
}

// Waiter is a publisher that holds a Receipt.
type Waiter interface{ Wake() }

// Receipt tells when a change is safe. The zero Receipt is safe already.
type Receipt struct {
	state  *receiptState
	commit Commit
}

// receiptState is what a message and its Receipt share, so that a publisher that does
// not read its answers holds no bodies.
type receiptState struct {
	waiter  Waiter // nil once the Receipt has been returned
	safeAt  Commit
	settled bool
}

// And returns a receipt that also waits for commit c.
func (r Receipt) And(c Commit) Receipt {
	r.commit = max(r.commit, c)
	return r
}

// Safe reports whether a power cut can no longer undo what r stands for.
func (s *Store) Safe(r Receipt) bool {
	return r.commit <= s.durable && (r.state == nil || r.state.settled && r.state.safeAt <= s.durable)
}

// ReleaseReceipt gives back a receipt from Publish, which must be done exactly once.
func (s *Store) ReleaseReceipt(r Receipt) {
	if t := r.state; t != nil {
		if t.waiter = nil; t.settled {
			s.spareReceipts = append(s.spareReceipts, t)
		}
	}
}

// Publish appends a copy of the message to each recipient's queue. The caller has
// seen to the room, on disk and in memory. It is never taken back.
func (s *Store) Publish(o *AppendRequest) (receipt Receipt) {
	if len(o.Recipients) == 0 {
		return receipt
	}
	m := newMessage(s.nextSeq, &o.Content)
	s.nextSeq++
	if o.Atomic {
		m.pinnedAt = s.CommitBy(o.Due)
	}
	durable := 0
	for i := range o.Recipients {
		durable += int(bit(o.Recipients[i].Durable))
	}
	m.expectRecipients(durable)
	for i := range o.Recipients {
		r := &o.Recipients[i]
		if r.Durable {
			m.recipients = append(m.recipients, recipient{id: r.Queue.id, queue: r.Queue, DeliveryOptions: r.DeliveryOptions})
		}
		if r.Durable || r.Bypassed {
			m.unconsumed++
		}
		r.Queue.push(m, r)
	}
	if m.due = o.CaughtUpDue; m.mustBeWritten {
		m.due = o.Due
	}
	if m.unconsumed > 0 && o.Waiter != nil {
		m.receipt = s.newReceiptState(o.Waiter)
		receipt.state = m.receipt
	}
	if len(m.recipients) > 0 {
		if len(m.recipients) > 1 {
			slices.SortFunc(m.recipients, func(a, b recipient) int { return cmp.Compare(a.id, b.id) })
		}
		m.pending = true
		s.messagesDue = min(s.messagesDue, m.due)
		s.uncommitted.push(m.hold())
		s.budget.Input.Charge(PendingBytes(m.Size()))
		if o.Atomic {
			s.pin(m)
		}
	}
	m.release()
	for i := range o.Recipients {
		if q := o.Recipients[i].Queue; q.overLimit() {
			q.shed()
		}
	}
	return receipt
}

func (s *Store) newReceiptState(w Waiter) *receiptState {
	last := len(s.spareReceipts) - 1
	if last < 0 {
		return &receiptState{waiter: w}
	}
	t := s.spareReceipts[last]
	s.spareReceipts, *t = s.spareReceipts[:last], receiptState{waiter: w}
	return t
}

// PendingBytes returns what Input pays for an uncommitted message of this size.
func PendingBytes(size int) int64 { return int64(size + messageOverhead) }

// pin makes the next commit take m, and so all older messages.
func (s *Store) pin(m *message) { s.pinnedBelow = max(s.pinnedBelow, m.seq+1) }

// consumed notes that q is done with a message that the disk does not have.
//
// Leaving it out has a trap. Say "open" was stored and consumed, "close" is left
// out, and the power fails: "open" is delivered again, and comes last. So the
// publisher is answered only once q's progress over stored messages is on disk.
func (s *Store) consumed(m *message, q *Queue) {
	m.unconsumed--
	m.safeAt = max(m.safeAt, q.progressAt)
	if q.progressAt == s.openCommit {
		s.CommitBy(min(m.due, s.SharedDue()))
	}
}

func (s *Store) consumePending(m *message, q *Queue, overtook bool) {
	s.consumed(m, q)
	m.recipient(q).consumed = true
	m.overtook = m.overtook || overtook
	// If m was moved here, the disk has it in its old queue until that commit.
	q.progressAt = max(q.progressAt, m.pinnedAt)
	// A message that overtook waits for its commit, to give the older one time.
	if m.unconsumed == 0 && !m.overtook {
		s.stats.LeftOut++
		s.leaveUncommitted(m)
	}
}

func (s *Store) consumeBypassed(m *message, q *Queue) {
	if s.consumed(m, q); m.unconsumed == 0 {
		s.settleReceipt(m)
	}
}

// leaveUncommitted ends m's time in the uncommitted list.
func (s *Store) leaveUncommitted(m *message) {
	s.uncommitted.remove(m)
	s.budget.Input.Charge(-PendingBytes(m.Size()))
	for i := range m.recipients {
		if r := &m.recipients[i]; !r.consumed {
			r.queue.committed(m.seq)
		}
	}
	m.clearRecipients()
	m.pending = false
	s.settleReceipt(m)
	m.release()
}

func (s *Store) settleReceipt(m *message) {
	t := m.receipt
	if t == nil {
		return
	}
	m.receipt, t.settled, t.safeAt = nil, true, m.safeAt
	if t.waiter == nil {
		s.spareReceipts = append(s.spareReceipts, t)
	} else {
		t.waiter.Wake()
	}
}
