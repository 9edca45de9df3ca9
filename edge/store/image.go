package store

import (
	"maps"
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

func (im *image) state() *State {
	state := &State{Retained: im.retained, Alarms: im.ledger.alarms, Clean: im.stamp.clean}
	for _, clientID := range slices.Sorted(maps.Keys(im.ledger.wills)) {
		state.Wills = append(state.Wills, im.ledger.wills[clientID])
	}
	for _, id := range slices.Sorted(maps.Keys(im.sessions)) {
		state.Sessions = append(state.Sessions, im.sessions[id])
	}
	return state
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
	d := decoder{rest: data}
	for before := len(d.rest); ; before = len(d.rest) {
		t, ok := d.next()
		if !ok {
			return d.err
		}
		switch size := before - len(d.rest); t {
		case recordStamp:
			in.recordBytes -= int64(size)
			next := im.stamp.nextQueue
			im.stamp = d.stamp()
			im.stamp.nextQueue = max(im.stamp.nextQueue, next)
		case recordMessage:
			if d.message(&im.message); d.err == nil {
				im.applyMessage(&im.message)
				in.addMessage(im.message.seq, im.message.runs, size)
			}
		case recordRetain:
			r := d.retained()
			im.retained[string(r.Topic)] = r
		case recordUnretain:
			delete(im.retained, d.string())
		case recordSegment:
			if seg := d.segment(); !im.ignoreSegments {
				*im.segments.get(seg.id) = *seg
			}
		case recordDropSegment:
			im.segments.remove(d.segmentID())
		case recordTotals, recordEras, recordAlarms, recordWill:
			im.ledger.apply(t, &d)
		case recordEnd:
			im.ended = true
		default:
			im.applyToSession(t, &d)
		}
	}
}

func (im *image) applyMessage(m *storedMessage) {
	im.nextSeq = max(im.nextSeq, m.seq+1)
	for _, r := range m.runs {
		for id := r.first; id <= r.last; id++ {
			s := im.session(id)
			if s == nil || m.seq < s.Queue.end {
				continue
			}
			q := s.Queue
			if q.durable.Count == 0 {
				q.next = m.seq
			}
			q.durable.add(int32(m.Size()))
			q.end = m.seq + 1
		}
	}
}

func (im *image) applyToSession(t recordType, d *decoder) {
	id := queueID(d.uint())
	s := im.session(id)
	if s == nil {
		return
	}
	switch t {
	case recordIdentity:
		s.Identity = d.identityFields()
	case recordPresence:
		s.Presence = d.presence()
	case recordProgress:
		d.progress(s.Queue)
	case recordDrops:
		s.Queue.drops = &queueDrops{Drops: d.drops()}
	case recordRemove:
		delete(im.sessions, id)
	case recordSubscribe:
		if s.Subscriptions == nil {
			s.Subscriptions = make(map[string]Subscription)
		}
		sub := d.subscription()
		s.Subscriptions[sub.Filter] = sub
	case recordUnsubscribe:
		delete(s.Subscriptions, d.string())
	case recordReceive:
		if s.Unreleased == nil {
			s.Unreleased = make(map[uint16]struct{})
		}
		s.Unreleased[d.uint16()] = struct{}{}
	case recordRelease:
		delete(s.Unreleased, d.uint16())
	default:
		d.fail()
	}
}
