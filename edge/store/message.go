package store

import (
	"math/bits"
	"sort"
	"sync"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Rough costs in memory, beside a message's own bytes.
const (
	messageOverhead = 320
	entryOverhead   = 80
)

// Footprint returns the memory that a message of this size takes.
func Footprint(size int) int64 {
	_, capacity := memory.SizeClass(size)
	return int64(capacity + messageOverhead)
}

// message is the one copy in memory that a message's queues share. It is
// counted and recycled, so that a steady flow allocates nothing.
//
// Input pays for it while it is uncommitted, and Queued while any entry has it.
type message struct {
	Content
	buf           []byte
	seq           Seq
	refs, entries int32

	// The rest matters only until the message is safe.
	recipients    []recipient  // of the durable copies, by queue id
	single        [1]recipient // backs recipients, or else borrowed does
	borrowed      *[]recipient
	unconsumed    int32 // how many of the copies that count are not consumed
	older, newer  *message
	receipt       *receiptState
	due           Time   // when a commit must take it
	safeAt        Commit // its publisher may be answered after this one
	pinnedAt      Commit // which holds the records that go with it
	pending       bool
	mustBeWritten bool // some queue will only get it from disk
	overtook      bool // consumed before an older message of the same queue
}

type recipient struct {
	id    queueID // kept here because a removed queue forgets its own
	queue *Queue
	DeliveryOptions
	consumed bool
}

var messagePools [memory.SizeClasses]sync.Pool

// newMessage copies c, and gives the caller the first reference.
func newMessage(seq Seq, c *Content) *message {
	class, capacity := memory.SizeClass(c.Size())
	var m *message
	if class < memory.SizeClasses {
		m, _ = messagePools[class].Get().(*message)
	}
	if m == nil {
		m = &message{buf: memory.Make(capacity)}
	}
	m.Content, m.seq, m.refs = *c, seq, 1
	m.moveTo(m.buf)
	return m
}

func (m *message) hold() *message {
	m.refs++
	return m
}

func (m *message) release() {
	if m.refs--; m.refs > 0 {
		return
	}
	if class, _ := memory.SizeClass(cap(m.buf)); class < memory.SizeClasses {
		*m = message{buf: m.buf}
		messagePools[class].Put(m)
	}
}

// recipientPools holds lists by the power of two of their capacity. A message must not
// keep a long one, as nothing pays for it after the commit.
var recipientPools [32]sync.Pool

// expectRecipients makes room for n, until clearRecipients.
func (m *message) expectRecipients(n int) {
	if n <= len(m.single) {
		m.recipients = m.single[:0]
		return
	}
	class := bits.Len(uint(n - 1))
	if m.borrowed, _ = recipientPools[class].Get().(*[]recipient); m.borrowed == nil {
		m.borrowed = new(make([]recipient, 0, 1<<class))
	}
	m.recipients = *m.borrowed
}

func (m *message) clearRecipients() {
	clear(m.recipients)
	if m.borrowed != nil {
		recipientPools[bits.Len(uint(cap(m.recipients)-1))].Put(m.borrowed)
	}
	m.recipients, m.borrowed = nil, nil
}

// recipient returns q's claim on m, or nil if it has none that is still open.
func (m *message) recipient(q *Queue) *recipient {
	i := sort.Search(len(m.recipients), func(i int) bool { return m.recipients[i].id >= q.id })
	if i == len(m.recipients) || m.recipients[i].id != q.id || m.recipients[i].consumed {
		return nil
	}
	return &m.recipients[i]
}

// idBytes is the memory that the subscription identifiers take.
func (t *DeliveryOptions) idBytes() int64 { return 4 * int64(cap(t.SubIDs)) }

// weight is what m counts against the bound on uncommitted data.
func (m *message) weight() int64 {
	weight := int64(m.Size() + messageOverhead)
	for i := range m.recipients {
		weight += entryOverhead + m.recipients[i].idBytes()
	}
	return weight
}

// messageList holds the durable messages that are not yet on disk, in order.
type messageList struct {
	oldest, newest *message
	weight         int64
}

func (l *messageList) push(m *message) {
	m.older = l.newest
	if l.newest == nil {
		l.oldest = m
	} else {
		l.newest.newer = m
	}
	l.newest = m
	l.weight += m.weight()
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
	l.weight -= m.weight()
}
