package store

import (
	"cmp"
	"slices"
)

// Recipient is a queue that is to get a message.
type Recipient struct {
	Queue *Queue
	Terms
	// Logged asks for the copy to survive a power cut. The queue must be stored.
	Logged bool
	// Ahead puts a copy that is not logged before the queue's backlog. Flight is
	// searched by sequence number, so the queue's window must be one.
	Ahead bool
	// Lender is the shared subscription that takes the message back if this
	// queue's client leaves without it.
	Lender *Queue
}

// Offer is a message with all its recipients.
type Offer struct {
	Content
	Recipients []Recipient
	// Due is when the message must be committed if a recipient will read it from
	// disk, and Patience if all are online and may yet consume it.
	Due, Patience Time
	// Pin puts the message in the next commit, which makes it atomic with the
	// caller's other changes.
	Pin bool
	// Passing lets the message through a full store. If it is still unconsumed
	// when a commit comes for it, and there is still no room, it is refused.
	Passing bool
	// Waiter, if any, is woken when the receipt settles other than by a commit.
	Waiter Waiter
}

// Waiter is a publisher that holds a Receipt.
type Waiter interface{ Wake() }

// Receipt tells when a change is safe. The zero Receipt is safe already.
type Receipt struct {
	message *message
	commit  Commit
}

// And returns a receipt that also waits for commit c.
func (r Receipt) And(c Commit) Receipt {
	r.commit = max(r.commit, c)
	return r
}

// Outcome is the state of a Receipt.
type Outcome uint8

// The states of a Receipt.
const (
	Waiting Outcome = iota
	Safe
	Refused
)

// Outcome returns the state of r.
func (s *Store) Outcome(r Receipt) Outcome {
	m := r.message
	switch {
	case m != nil && m.refused:
		return Refused
	case m != nil && (m.pending || m.safeAt > s.durable), r.commit > s.durable:
		return Waiting
	default:
		return Safe
	}
}

// Return gives back a receipt from Publish, which must be done exactly once.
func (s *Store) Return(r Receipt) {
	if r.message != nil {
		r.message.waiter = nil
		s.release(r.message)
	}
}

// Publish appends a copy of the message to each recipient's queue. The caller
// has asked Room and each queue's Fit.
func (s *Store) Publish(o *Offer) Receipt {
	if len(o.Recipients) == 0 {
		return Receipt{}
	}
	exceptional := o.needsLastResort()
	m := s.newMessage(s.nextSeq, &o.Content)
	s.nextSeq++
	if exceptional {
		s.lastResort = lastResort{message: m}
	}
	if o.Pin {
		m.pinnedAt = s.Need(o.Due)
	}
	for i := range o.Recipients {
		r := &o.Recipients[i]
		if r.Logged {
			m.recipients = append(m.recipients, recipient{id: r.Queue.id, queue: r.Queue, Terms: r.Terms})
		}
		r.Queue.push(m, r)
	}
	receipt := Receipt{message: m}
	if len(m.recipients) > 0 {
		s.await(m, o)
	} else {
		s.release(m)
		receipt = Receipt{}
	}
	for i := range o.Recipients {
		if q := o.Recipients[i].Queue; q.overLimit() {
			q.shed()
		}
	}
	return receipt
}

// await makes m pending.
func (s *Store) await(m *message, o *Offer) {
	slices.SortFunc(m.recipients, func(a, b recipient) int { return cmp.Compare(a.id, b.id) })
	m.pending, m.open, m.waiter, m.passing = true, int32(len(m.recipients)), o.Waiter, o.Passing
	if m.due = o.Patience; m.needed {
		m.due = o.Due
	}
	s.messagesDue = min(s.messagesDue, m.due)
	s.uncommitted.push(m.hold())
	if o.Pin {
		s.pin(m)
	}
}

// pin makes the next commit take m, and so all older messages.
func (s *Store) pin(m *message) { s.pinned = max(s.pinned, m.seq+1) }

// consumePending notes that q is done with a message that no commit has taken.
//
// Leaving it out has a trap. Say "open" was stored and consumed, "close" is left
// out, and the power fails: "open" is delivered again, and comes last. So the
// publisher is answered only once q's progress over stored messages is on disk.
func (s *Store) consumePending(m *message, q *Queue, overtook bool) {
	m.recipient(q).consumed = true
	m.open--
	m.overtook = m.overtook || overtook
	m.safeAt = max(m.safeAt, q.progressAt)
	if q.progressAt == s.open {
		s.Need(min(m.due, s.SharedDue()))
	}
	// If m was moved here, the disk has it in its old queue until that commit.
	q.progressAt = max(q.progressAt, m.pinnedAt)
	// A message that overtook waits for its commit, to give the older one time.
	if m.open == 0 && !m.overtook {
		s.stats.LeftOut++
		s.settle(m)
	}
}

// admit reports whether m may go into a commit. A passing one may if there is
// room for it by now.
func (s *Store) admit(m *message) bool {
	if !m.passing || m.open == 0 {
		return true
	}
	if s.lowDisk() || !s.Fits(m.Size()) {
		return false
	}
	s.uncommitted.weigh(m, -1)
	m.passing = false
	s.uncommitted.weigh(m, +1)
	return true
}

// refuse withdraws a passing message that found no room on disk.
func (s *Store) refuse(m *message) {
	for i := range m.recipients {
		if r := &m.recipients[i]; !r.consumed {
			r.queue.withdraw(m)
		}
	}
	m.refused = true
	s.settle(m)
}

// settle ends m's time in the uncommitted list.
func (s *Store) settle(m *message) {
	s.uncommitted.remove(m)
	clear(m.recipients)
	m.recipients, m.pending = m.recipients[:0], false
	if m.waiter != nil {
		m.waiter.Wake()
	}
	s.release(m)
}
