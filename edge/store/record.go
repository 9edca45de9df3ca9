package store

import (
	"math"
	"slices"
	"time"
)

// recordType is a record's first byte. These numbers, and the order of the
// fields below, are the store's format. Format 2 added the types after recordEnd,
// and the optional fields.
type recordType byte

const (
	recordStamp recordType = iota + 1
	recordIdentity
	recordPresence
	recordRemove
	recordSubscribe
	recordUnsubscribe
	recordReceive
	recordRelease
	recordRetain
	recordUnretain
	recordMessage
	recordProgress
	recordSegment
	recordDropSegment
	recordEnd
	recordDrops
	recordTotals
	recordEras
	recordAlarms
	recordWill
)

// stamp opens every commit and checkpoint.
type stamp struct {
	nextQueue queueID
	now       Time
	clocks    Clocks
	clean     bool // the last frame of an orderly shutdown
}

func (s *stamp) fields(c *codec) {
	number(c, &s.nextQueue)
	millis(c, &s.now)
	number(c, &s.clocks.Boot)
	millis(c, &s.clocks.Uptime)
	millis(c, &s.clocks.Wall)
	c.flags(&s.clean)
}

func (who *Identity) fields(c *codec) {
	c.string(&who.ClientID)
	c.string(&who.User)
	c.string(&who.Family)
	c.string(&who.Note)
	millis(c, &who.Expiry)
	c.byte(&who.Kind)
	c.byte(&who.AuthMethod)
	hasWill := who.Will != nil
	if c.flags(&hasWill); hasWill {
		will := made(&who.Will)
		millis(c, &will.Delay)
		millis(c, &will.Lifetime)
		c.ownContent(&will.Content)
	}
	if c.optional(true) {
		c.string(&who.Listener)
	}
}

// made returns *p, which it first makes if it is nil.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func (p *Presence) fields(c *codec) {
	c.string(&p.Address)
	millis(c, &p.ConnectedAt)
	millis(c, &p.DisconnectedAt)
	number(c, &p.KeepAlive)
	c.byte(&p.Version)
	c.flags(&p.Online, &p.CleanStart, &p.WillArmed, &p.Resubscribe)
	if c.optional(true) {
		millis(c, &p.GraceUntil)
	}
}

func (s *Subscription) fields(c *codec) {
	c.string(&s.Filter)
	number(c, &s.ID)
	c.qos(&s.QoS)
	c.byte(&s.RetainHandling)
	c.flags(&s.NoLocal, &s.RetainAsPublished, &s.Upgrade, &s.RetainedOwed)
}

// content is a message without its times.
func (c *codec) content(m *Content) {
	c.qos(&m.QoS)
	c.flags(&m.Retain)
	c.bytes(&m.Topic)
	c.bytes(&m.Properties)
	c.bytes(&m.Payload)
}

// ownContent is content that outlives the frame that it is read from.
func (c *codec) ownContent(m *Content) {
	if c.content(m); c.decoding {
		*m = m.Clone()
	}
}

func (r *Retained) fields(c *codec) {
	c.string(&r.Publisher)
	millis(c, &r.Received)
	millis(c, &r.Expires)
	c.ownContent(&r.Content)
	if c.optional(r.Author != nil) {
		author := made(&r.Author)
		c.string(&author.Listener)
		c.string(&author.User)
		c.byte(&author.AuthMethod)
	}
}

// retainedTopic reads no more than the topic of a retained value, and copies nothing.
func (c *codec) retainedTopic() []byte {
	var publisher []byte
	var m Content
	c.bytes(&publisher)
	millis(c, &m.Received)
	millis(c, &m.Expires)
	c.content(&m)
	return m.Topic
}

func (id *segmentID) fields(c *codec) {
	number(c, &id.index)
	number(c, &id.generation)
}

func (s *segment) fields(c *codec) {
	s.id.fields(c)
	number(c, &s.fileBytes)
	number(c, &s.recordBytes)
	number(c, &s.first)
	delta(c, &s.end, s.first)
	for i := range counted(c, &s.spans) {
		sp := &s.spans[i]
		number(c, &sp.first)
		delta(c, &sp.last, sp.first)
		number(c, &sp.bytes)
	}
}

func (d *Drops) fields(c *codec) {
	for why := 0; why < len(d) && c.optional(true); why++ {
		number(c, &d[why])
	}
}

func (l *ledger) eraFields(c *codec) {
	for i := 0; i < erasMax && hasItem(c, &l.eras, i); i++ {
		era := &l.eras[i]
		if millis(c, &era.start); c.decoding {
			era.zero = time.Duration(c.getSigned()) * time.Millisecond
		} else {
			c.putSigned(era.zero.Milliseconds())
		}
	}
}

func (l *ledger) alarmFields(c *codec) {
	for i := 0; hasItem(c, &l.alarms, i); i++ {
		alarm := &l.alarms[i]
		if c.string(&alarm.Name); c.decoding {
			alarm.Since = time.Unix(c.getSigned(), 0).UTC()
		} else {
			c.putSigned(alarm.Since.Unix())
		}
		for i := range counted(c, &alarm.Subjects) {
			c.string(&alarm.Subjects[i])
		}
	}
}

// maxRun bounds the work that one run of recipients can ask of recovery.
const maxRun = 1 << 16

// recipientRange is the queues first to last, which all get a message on the same terms.
// A broadcast is thus a few bytes however many sessions it has.
type recipientRange struct {
	first, last queueID
	DeliveryOptions
}

// extendRanges adds a recipient whose id is above all that are in ranges.
func extendRanges(ranges []recipientRange, id queueID, options DeliveryOptions) []recipientRange {
	if n := len(ranges); n > 0 {
		r := &ranges[n-1]
		if r.last+1 == id && id-r.first < maxRun &&
			r.QoS == options.QoS && r.Retain == options.Retain && slices.Equal(r.SubIDs, options.SubIDs) {
			r.last = id
			return ranges
		}
	}
	return append(ranges, recipientRange{id, id, options})
}

// storedMessage is a message record.
type storedMessage struct {
	seq    Seq
	ranges []recipientRange
	Content
}

func (m *storedMessage) optionsFor(id queueID) (DeliveryOptions, bool) {
	for i := range m.ranges {
		if r := &m.ranges[i]; r.first <= id && id <= r.last {
			return r.DeliveryOptions, true
		}
	}
	return DeliveryOptions{}, false
}

// writeMessage adds a message record, and notes it in a summary. Messages and
// progress are most of the log, so each way is written out for speed.
func (c *codec) writeMessage(seq Seq, ranges []recipientRange, m *Content, in *summary) {
	start := len(c.buf)
	c.write(recordMessage, 0, func(c *codec) {
		received, lifetime := toMillis(int64(m.Received)), int64(Forever)
		if m.Expires != Forever {
			lifetime = int64(m.Expires - m.Received)
		}
		c.put(uint64(seq - c.lastSeq))
		c.putSigned(received - c.lastMillis)
		c.putSigned(toMillis(lifetime))
		c.lastSeq, c.lastMillis = seq, received
		c.put(uint64(len(ranges)))
		var previous queueID
		for i := range ranges {
			r := &ranges[i]
			c.put(uint64(r.first - previous))
			c.put(uint64(r.last - r.first))
			previous = r.last
			c.buf = append(c.buf, r.QoS, bit(r.Retain))
			c.put(uint64(len(r.SubIDs)))
			for _, id := range r.SubIDs {
				c.put(uint64(id))
			}
		}
		c.buf = append(c.buf, m.QoS, bit(m.Retain))
		c.putBytes(m.Topic)
		c.putBytes(m.Properties)
		c.putBytes(m.Payload)
		if m.Waited != 0 || m.Stamped {
			millis(c, &m.Waited)
			c.flags(&m.Stamped)
		}
	})
	in.addMessage(seq, ranges, len(c.buf)-start)
}

// readMessage overwrites m, and reports whether all was well. It reuses m.ranges, but
// never a list of SubIDs.
func (c *codec) readMessage(m *storedMessage) bool {
	c.lastSeq += Seq(c.get(math.MaxUint64))
	c.lastMillis += c.getSigned()
	m.seq, m.Received = c.lastSeq, Time(fromMillis(c.lastMillis))
	m.Expires = m.Received.Add(time.Duration(fromMillis(c.getSigned())))
	clear(m.ranges) // Or each place would keep the identifiers of some earlier message.
	m.ranges, m.Waited, m.Stamped = m.ranges[:0], 0, false
	var previous queueID
	for range c.count(0) {
		r := recipientRange{first: previous + queueID(c.get(math.MaxInt64-uint64(min(previous, math.MaxInt64))))}
		r.last = r.first + queueID(c.get(maxRun))
		previous = r.last
		r.QoS = byte(c.get(2))
		c.flags(&r.Retain)
		for i := range counted(c, &r.SubIDs) {
			r.SubIDs[i] = uint32(c.get(math.MaxUint32))
		}
		m.ranges = append(m.ranges, r)
	}
	if c.content(&m.Content); len(c.body) > 0 {
		millis(c, &m.Waited)
		c.flags(&m.Stamped)
	}
	return c.err == nil
}

// writeProgress describes q as it stands once all messages below the mark are on
// disk and none of the others.
func (q *Queue) writeProgress(c *codec) {
	mark := q.store.takenBelow
	c.put(uint64(min(q.nextToSend, mark)))
	c.put(uint64(min(q.end, mark)))
	c.put(uint64(max(0, q.durable.Count-q.pending.Count)))
	c.put(uint64(max(0, q.durable.Bytes-q.pending.Bytes)))
	var previous Seq
	for i := range q.flight.Len() {
		e := q.flight.At(i)
		stored := e.durable && e.seq < mark
		if !stored && e.QoS != 2 {
			continue
		}
		// Of any other QoS 2 entry only the packet id is kept. After a restart
		// it is released, so that the client does not hold it for ever.
		c.buf = append(c.buf, e.QoS, bit(stored))
		c.put(uint64(e.PacketID))
		if stored {
			c.put(uint64(e.seq - previous))
			c.put(uint64(e.size))
			previous = e.seq
		}
	}
}

func (q *Queue) readProgress(c *codec) {
	number(c, &q.nextToSend)
	number(c, &q.end)
	number(c, &q.durable.Count)
	number(c, &q.durable.Bytes)
	for q.flight.Len() > 0 {
		q.flight.Pop()
	}
	for previous := Seq(0); len(c.body) > 0; {
		e := q.flight.Add()
		c.qos(&e.QoS)
		c.flags(&e.durable)
		number(c, &e.PacketID)
		if e.durable {
			delta(c, &previous, previous)
			number(c, &e.size)
		}
		e.seq = previous // Also for a released one, so that flight stays sorted.
		e.Dup, e.Released = true, !e.durable
	}
}
