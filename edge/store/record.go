package store

import (
	"math"
	"slices"
)

// recordType is a record's first byte. These numbers, and the order of the
// fields below, are the store's format. Format 2 added the types after recordEnd,
// and the fields that are read only if the record has more.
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

func (e *encoder) stamp(s stamp) {
	e.begin(recordStamp)
	e.uint(uint64(s.nextQueue))
	e.time(s.now)
	e.uint(s.clocks.Boot)
	e.duration(s.clocks.Uptime)
	e.duration(s.clocks.Wall)
	e.flags(s.clean)
	e.end()
}

func (d *decoder) stamp() stamp {
	s := stamp{nextQueue: queueID(d.uint()), now: d.time()}
	s.clocks = Clocks{Boot: d.uint(), Uptime: d.duration(), Wall: d.duration()}
	d.flags(&s.clean)
	return s
}

// beginFor opens a record about one session.
func (e *encoder) beginFor(t recordType, id queueID) {
	e.begin(t)
	e.uint(uint64(id))
}

func (e *encoder) identity(id queueID, who *Identity) {
	e.beginFor(recordIdentity, id)
	e.identityFields(who)
	e.end()
}

func (e *encoder) identityFields(who *Identity) {
	e.string(who.ClientID)
	e.string(who.User)
	e.string(who.Family)
	e.string(who.Note)
	e.duration(who.Expiry)
	e.byte(who.Kind)
	e.byte(who.AuthMethod)
	e.flags(who.Will != nil)
	if will := who.Will; will != nil {
		e.duration(will.Delay)
		e.duration(will.Lifetime)
		e.content(&will.Content)
	}
	e.string(who.Listener)
}

func (d *decoder) identityFields() Identity {
	who := Identity{
		ClientID: d.string(), User: d.string(), Family: d.string(), Note: d.string(),
		Expiry: d.duration(), Kind: d.byte(), AuthMethod: d.byte(),
	}
	var hasWill bool
	if d.flags(&hasWill); hasWill {
		who.Will = &Will{Delay: d.duration(), Lifetime: d.duration()}
		d.content(&who.Will.Content)
		who.Will.Content = who.Will.Clone()
	}
	if d.more() {
		who.Listener = d.string()
	}
	return who
}

func (e *encoder) presence(id queueID, p *Presence) {
	e.beginFor(recordPresence, id)
	e.string(p.Address)
	e.time(p.ConnectedAt)
	e.time(p.DisconnectedAt)
	e.uint(uint64(p.KeepAlive))
	e.byte(p.Version)
	e.flags(p.Online, p.CleanStart, p.WillArmed, p.Resubscribe)
	e.time(p.GraceUntil)
	e.end()
}

func (d *decoder) presence() Presence {
	p := Presence{
		Address: d.string(), ConnectedAt: d.time(), DisconnectedAt: d.time(),
		KeepAlive: d.uint16(), Version: d.byte(),
	}
	d.flags(&p.Online, &p.CleanStart, &p.WillArmed, &p.Resubscribe)
	if d.more() {
		p.GraceUntil = d.time()
	}
	return p
}

func (e *encoder) subscription(id queueID, s Subscription) {
	e.beginFor(recordSubscribe, id)
	e.string(s.Filter)
	e.uint(uint64(s.ID))
	e.byte(s.QoS)
	e.byte(s.RetainHandling)
	e.flags(s.NoLocal, s.RetainAsPublished, s.Upgrade, s.RetainedOwed)
	e.end()
}

func (d *decoder) subscription() Subscription {
	s := Subscription{Filter: d.string(), ID: uint32(d.upTo(math.MaxUint32)), QoS: d.qos(), RetainHandling: d.byte()}
	d.flags(&s.NoLocal, &s.RetainAsPublished, &s.Upgrade, &s.RetainedOwed)
	return s
}

func (e *encoder) packetID(t recordType, id queueID, packetID uint16) {
	e.beginFor(t, id)
	e.uint(uint64(packetID))
	e.end()
}

// content writes a message without its times.
func (e *encoder) content(c *Content) {
	e.byte(c.QoS)
	e.flags(c.Retain)
	e.bytes(c.Topic)
	e.bytes(c.Properties)
	e.bytes(c.Payload)
}

func (d *decoder) content(c *Content) {
	c.QoS = d.qos()
	d.flags(&c.Retain)
	c.Topic, c.Properties, c.Payload = d.bytes(), d.bytes(), d.bytes()
}

func (e *encoder) retained(r *Retained) {
	e.begin(recordRetain)
	e.string(r.Publisher)
	e.time(r.Received)
	e.time(r.Expires)
	e.content(&r.Content)
	if a := r.Author; a != nil {
		e.string(a.Listener)
		e.string(a.User)
		e.byte(a.AuthMethod)
	}
	e.end()
}

func (d *decoder) retained() *Retained {
	r := &Retained{Publisher: d.string(), Content: Content{Received: d.time(), Expires: d.time()}}
	d.content(&r.Content)
	r.Content = r.Clone()
	if d.more() {
		r.Author = &Author{Listener: d.string(), User: d.string(), AuthMethod: d.byte()}
	}
	return r
}

// maxRun bounds the work that one run of recipients can ask of recovery.
const maxRun = 1 << 16

// run is the queues first to last, which all get a message on the same terms.
// A broadcast is thus a few bytes however many sessions it has.
type run struct {
	first, last queueID
	DeliveryOptions
}

// extendRuns adds a recipient whose id is above all that are in runs.
func extendRuns(runs []run, id queueID, options DeliveryOptions) []run {
	if n := len(runs); n > 0 {
		r := &runs[n-1]
		if r.last+1 == id && id-r.first < maxRun &&
			r.QoS == options.QoS && r.Retain == options.Retain && slices.Equal(r.SubIDs, options.SubIDs) {
			r.last = id
			return runs
		}
	}
	return append(runs, run{id, id, options})
}

// storedMessage is a message record.
type storedMessage struct {
	seq  Seq
	runs []run
	Content
}

func (m *storedMessage) optionsFor(id queueID) (DeliveryOptions, bool) {
	for i := range m.runs {
		if r := &m.runs[i]; r.first <= id && id <= r.last {
			return r.DeliveryOptions, true
		}
	}
	return DeliveryOptions{}, false
}

func (e *encoder) message(seq Seq, runs []run, c *Content) {
	received := toMillis(int64(c.Received))
	e.begin(recordMessage)
	e.uint(uint64(seq - e.lastSeq))
	e.int(received - e.lastMillis)
	e.lastSeq, e.lastMillis = seq, received
	if c.Expires == Forever {
		e.time(Forever)
	} else {
		e.duration(c.Expires.Sub(c.Received))
	}
	e.count(len(runs))
	var previous queueID
	for i := range runs {
		r := &runs[i]
		e.uint(uint64(r.first - previous))
		e.uint(uint64(r.last - r.first))
		previous = r.last
		e.byte(r.QoS)
		e.flags(r.Retain)
		e.count(len(r.SubIDs))
		for _, id := range r.SubIDs {
			e.uint(uint64(id))
		}
	}
	e.content(c)
	if c.Waited != 0 || c.Stamped {
		e.duration(c.Waited)
		e.flags(c.Stamped)
	}
	e.end()
}

// message overwrites m. It reuses m.runs, but never a list of SubIDs.
func (d *decoder) message(m *storedMessage) {
	d.lastSeq += Seq(d.uint())
	d.lastMillis += d.int()
	m.seq, m.Received = d.lastSeq, Time(fromMillis(d.lastMillis))
	m.Expires = m.Received.Add(d.duration())
	m.runs = m.runs[:0]
	var previous queueID
	for range d.count() {
		r := run{first: previous + queueID(d.upTo(math.MaxInt64-uint64(min(previous, math.MaxInt64))))}
		r.last = r.first + queueID(d.upTo(maxRun))
		previous = r.last
		r.QoS = d.qos()
		d.flags(&r.Retain)
		for range d.count() {
			r.SubIDs = append(r.SubIDs, uint32(d.upTo(math.MaxUint32)))
		}
		m.runs = append(m.runs, r)
	}
	d.content(&m.Content)
	m.Waited, m.Stamped = 0, false
	if d.more() {
		m.Waited = d.duration()
		d.flags(&m.Stamped)
	}
}

// progress writes q as it stands once all messages below mark are on disk and
// none of the others.
func (e *encoder) progress(q *Queue, mark Seq) {
	e.beginFor(recordProgress, q.id)
	e.uint(uint64(min(q.next, mark)))
	e.uint(uint64(min(q.end, mark)))
	e.uint(uint64(max(0, q.durable.Count-q.pending.Count)))
	e.uint(uint64(max(0, q.durable.Bytes-q.pending.Bytes)))
	var previous Seq
	for i := range q.flight.Len() {
		entry := q.flight.At(i)
		stored := entry.durable && entry.seq < mark
		if !stored && entry.QoS != 2 {
			continue
		}
		// Of any other QoS 2 entry only the packet id is kept. After a restart
		// it is released, so that the client does not hold it for ever.
		e.byte(entry.QoS)
		e.flags(stored)
		e.uint(uint64(entry.PacketID))
		if stored {
			e.uint(uint64(entry.seq - previous))
			e.uint(uint64(entry.size))
			previous = entry.seq
		}
	}
	e.end()
}

func (d *decoder) progress(q *Queue) {
	q.next, q.end = Seq(d.uint()), Seq(d.uint())
	q.durable = Load{Count: d.size(), Bytes: d.size()}
	for q.flight.Len() > 0 {
		q.flight.Pop()
	}
	var previous Seq
	for d.more() {
		entry := Entry{DeliveryOptions: DeliveryOptions{QoS: d.qos()}, Dup: true}
		d.flags(&entry.durable)
		entry.PacketID, entry.Released = d.uint16(), !entry.durable
		if entry.durable {
			previous += Seq(d.uint())
			entry.size = int32(d.upTo(math.MaxInt32))
		}
		entry.seq = previous // Also for a released one, so that flight stays sorted.
		q.flight.Push(entry)
	}
}

func (e *encoder) segmentID(id segmentID) {
	e.uint(id.index)
	e.uint(id.generation)
}

func (d *decoder) segmentID() segmentID { return segmentID{index: d.uint(), generation: d.uint()} }

func (e *encoder) segment(s *segment) {
	e.begin(recordSegment)
	e.segmentID(s.id)
	e.uint(uint64(s.fileBytes))
	e.uint(uint64(s.recordBytes))
	e.uint(uint64(s.first))
	e.uint(uint64(s.end - s.first))
	e.count(len(s.spans))
	for _, span := range s.spans {
		e.uint(uint64(span.first))
		e.uint(uint64(span.last - span.first))
		e.uint(uint64(span.bytes))
	}
	e.end()
}

func (d *decoder) segment() *segment {
	s := &segment{id: d.segmentID(), fileBytes: d.size()}
	s.recordBytes, s.first = d.size(), Seq(d.uint())
	s.end = s.first + Seq(d.uint())
	for range d.count() {
		first := queueID(d.uint())
		s.spans = append(s.spans, span{first: first, last: first + queueID(d.uint()), bytes: d.size()})
	}
	return s
}
