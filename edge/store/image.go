package store

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// image is the state that a run of records adds up to.
type image struct {
	sessions map[queueID]*Session
	retained map[string]*Retained
	segments segments
	stamp    stamp
	ledger   ledger
	nextSeq  Seq
	// knownBelow says that a queue with a lower id and no session was removed.
	// For any other, the records that made it were lost.
	knownBelow queueID
	// ignoreSegments is set when the files themselves are read for their summaries.
	ignoreSegments bool
	ended          bool // a checkpoint's last record was seen
	message        storedMessage
}

func newImage() *image {
	return &image{
		sessions: make(map[queueID]*Session), retained: make(map[string]*Retained),
		stamp: stamp{nextQueue: 1}, nextSeq: 1, knownBelow: 1,
		ledger: ledger{wills: make(map[string]*Identity), changedWills: make(map[string]bool)},
	}
}

func (im *image) stateBytes() int64 {
	bytes := int64(len(im.sessions)) * sessionStateBytes
	for _, r := range im.retained {
		bytes += r.stateBytes()
	}
	for _, who := range im.ledger.wills {
		bytes += who.willBytes()
	}
	return bytes
}

// session returns nil for one that was removed.
func (im *image) session(id queueID) *Session {
	s := im.sessions[id]
	if s == nil && id >= im.knownBelow {
		s = &Session{Queue: &Queue{id: id}}
		im.sessions[id] = s
		im.stamp.nextQueue = max(im.stamp.nextQueue, id+1)
	}
	return s
}

// apply adds the records of one frame, whose messages go into the summary of in.
func (im *image) apply(data []byte, mark Seq, in *summary) error {
	im.nextSeq = max(im.nextSeq, mark)
	in.recordBytes += int64(len(data))
	c := newDecoder(data)
	for c.next() {
		switch c.kind {
		case recordStamp:
			in.recordBytes -= int64(len(c.record))
			next := im.stamp.nextQueue
			im.stamp.fields(c)
			im.stamp.nextQueue = max(im.stamp.nextQueue, next)
		case recordMessage:
			if m := &im.message; c.readMessage(m) {
				im.applyMessage(m)
				in.addMessage(m.seq, m.ranges, len(c.record))
			}
		case recordRetain:
			r := new(Retained)
			r.fields(c)
			im.retained[string(r.Topic)] = r
		case recordUnretain:
			delete(im.retained, c.getString())
		case recordSegment:
			var seg segment
			if seg.fields(c); !im.ignoreSegments {
				*im.segments.get(seg.id) = seg
			}
		case recordDropSegment:
			var id segmentID
			id.fields(c)
			im.segments.remove(id)
		case recordTotals:
			im.ledger.totals.fields(c)
		case recordEras:
			im.ledger.eraFields(c)
		case recordAlarms:
			im.ledger.alarmFields(c)
		case recordWill:
			who := new(Identity)
			if who.fields(c); who.Will != nil {
				im.ledger.wills[who.ClientID] = who
			} else {
				delete(im.ledger.wills, who.ClientID)
			}
		case recordEnd:
			im.ended = true
		default:
			im.applyToSession(c)
		}
	}
	return c.err
}

func (im *image) applyMessage(m *storedMessage) {
	im.nextSeq = max(im.nextSeq, m.seq+1)
	for _, r := range m.ranges {
		for id := r.first; id <= r.last; id++ {
			s := im.session(id)
			if s == nil || m.seq < s.Queue.end {
				continue
			}
			q := s.Queue
			if q.durable.Count == 0 {
				q.nextToSend = m.seq
			}
			q.durable.add(int32(m.Size()))
			q.end = m.seq + 1
		}
	}
}

func (im *image) applyToSession(c *codec) {
	id := c.getID()
	s := im.session(id)
	if s == nil {
		return
	}
	switch c.kind {
	case recordIdentity:
		s.Identity = Identity{}
		s.Identity.fields(c)
	case recordPresence:
		s.Presence = Presence{}
		s.Presence.fields(c)
	case recordProgress:
		s.Queue.readProgress(c)
	case recordDrops:
		made(&s.Queue.drops).fields(c)
	case recordRemove:
		delete(im.sessions, id)
	case recordSubscribe:
		var sub Subscription
		sub.fields(c)
		set(&s.Subscriptions, sub.Filter, sub)
	case recordUnsubscribe:
		delete(s.Subscriptions, c.getString())
	case recordReceive:
		set(&s.Unreleased, uint16(c.get(math.MaxUint16)), struct{}{})
	case recordRelease:
		delete(s.Unreleased, uint16(c.get(math.MaxUint16)))
	default:
		c.fail()
	}
}

// set puts a value in a map, which it first makes if it is nil.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = make(map[K]V)
	}
	(*m)[key] = value
}

// sortedValues returns a map's values in the order of their keys.
func sortedValues[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
