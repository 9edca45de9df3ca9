package store

import (
	"sort"
	"sync"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Rough costs in memory, beside a message's own bytes.
const (
	messageOverhead = 256
	entryOverhead   = 96
)

// message is the one copy in memory that a message's queues share. It is
// counted and recycled, so that a steady flow allocates nothing.
type message struct {
	Content
	buf  []byte
	seq  Seq
	refs int32

	// The rest matters only until the message is on disk or left out.
	recipients   []recipient // of the logged copies, by queue id
	open         int32       // how many of them have not consumed it
	older, newer *message
	waiter       Waiter
	due          Time   // when a commit must take it
	safeAt       Commit // its publisher may be answered after this one
	pinnedAt     Commit // which holds the records that go with it
	pending      bool
	needed       bool // some queue will only get it from disk
	passing      bool // admitted although the store is full
	overtook     bool // consumed before an older message of the same queue
	refused      bool
}

type recipient struct {
	id    queueID // kept here because a removed queue forgets its own
	queue *Queue
	Terms
	consumed bool
}

var messagePools [memory.SizeClasses]sync.Pool

// newMessage copies c, and gives the caller the first reference.
func (s *Store) newMessage(seq Seq, c *Content) *message {
	class, capacity := memory.SizeClass(c.Size())
	var m *message
	if class < memory.SizeClasses {
		m, _ = messagePools[class].Get().(*message)
	}
	if m == nil {
		m = &message{buf: make([]byte, 0, capacity)}
	}
	m.Content, m.seq, m.refs = *c, seq, 1
	m.moveTo(m.buf)
	s.budget.Charge(int64(capacity + messageOverhead))
	return m
}

func (m *message) hold() *message {
	m.refs++
	return m
}

func (s *Store) release(m *message) {
	if m.refs--; m.refs > 0 {
		return
	}
	s.budget.Charge(-int64(cap(m.buf) + messageOverhead))
	if class, _ := memory.SizeClass(cap(m.buf)); class < memory.SizeClasses {
		*m = message{buf: m.buf, recipients: m.recipients}
		messagePools[class].Put(m)
	}
}

// recipient returns q's claim on m, or nil if it has none that is still open.
func (m *message) recipient(q *Queue) *recipient {
	i := sort.Search(len(m.recipients), func(i int) bool { return m.recipients[i].id >= q.id })
	if i == len(m.recipients) || m.recipients[i].id != q.id || m.recipients[i].consumed {
		return nil
	}
	return &m.recipients[i]
}

// overhead is what a copy on these terms costs in memory, beside its message.
func (t *Terms) overhead() int64 { return entryOverhead + 4*int64(cap(t.SubIDs)) }

// weight is what m counts against the bound on uncommitted data.
func (m *message) weight() int64 {
	weight := int64(m.Size() + messageOverhead)
	for i := range m.recipients {
		weight += m.recipients[i].overhead()
	}
	return weight
}

// messageList holds the logged messages that are not yet on disk, in order.
type messageList struct {
	oldest, newest *message
	// Passing messages are weighed apart, because they have no claim on the disk.
	weight, passingWeight int64
}

func (l *messageList) weigh(m *message, sign int64) {
	if m.passing {
		l.passingWeight += sign * m.weight()
	} else {
		l.weight += sign * m.weight()
	}
}

func (l *messageList) push(m *message) {
	m.older = l.newest
	if l.newest == nil {
		l.oldest = m
	} else {
		l.newest.newer = m
	}
	l.newest = m
	l.weigh(m, +1)
}

func (l *messageList) remove(m *message) {
	if m.older == nil {
		l.oldest = m.newer
	} else {
		m.older.newer = m.newer
	}
	if m.newer == nil {
		l.newest = m.older
	} else {
		m.newer.older = m.older
	}
	m.older, m.newer = nil, nil
	l.weigh(m, -1)
}
