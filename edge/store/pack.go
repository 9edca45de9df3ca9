package store

import "math"

// packer rewrites the journal's commits as one frame that recovery takes in the
// same way. It leaves out each record that a later one replaces, and each message
// that all its queues have consumed by the end.
type packer struct {
	frame   codec
	summary summary // of the frame
}

// pack returns the frame's data, which is valid until the next call.
func (p *packer) pack(unpacked, commit []byte) []byte {
	end := endState{latest: map[recordKey]int{}, positions: map[queueID]position{}}
	eachRecord(unpacked, commit, end.note)
	p.frame.reset()
	p.frame.buf = append(p.frame.buf, end.stamp...)
	p.summary = summary{spans: p.summary.spans[:0]}
	var m storedMessage
	eachRecord(unpacked, commit, func(place int, c *codec) {
		switch {
		case c.kind == recordStamp, end.replaced[place]:
		case c.kind != recordMessage:
			p.frame.buf = append(p.frame.buf, c.record...)
		case c.readMessage(&m) && end.needs(&m):
			p.frame.writeMessage(m.seq, m.ranges, &m.Content, &p.summary)
		}
	})
	p.summary.recordBytes = int64(len(p.frame.buf) - len(end.stamp))
	return p.frame.buf
}

// eachRecord visits the records of the journal and then of a commit, each with
// its place among all.
func eachRecord(unpacked, commit []byte, visit func(place int, c *codec)) {
	place := 0
	for _, records := range [...][]byte{unpacked, commit} {
		for c := newDecoder(records); c.next(); place++ {
			visit(place, c)
		}
	}
}

// endState is what holds after the last of the records that are being packed.
type endState struct {
	stamp     []byte
	latest    map[recordKey]int // the place of the record that counts
	replaced  map[int]bool      // the places of those that do not
	positions map[queueID]position
}

// recordKey is what a record sets, if it sets it whole.
type recordKey struct {
	kind  recordType
	id    queueID
	topic string
}

func (end *endState) note(place int, c *codec) {
	key := recordKey{kind: c.kind}
	switch c.kind {
	case recordIdentity, recordPresence, recordDrops:
		key.id = c.getID()
	case recordProgress:
		q := Queue{id: c.getID()}
		q.readProgress(c)
		key.id, end.positions[q.id] = q.id, q.position()
	case recordRetain:
		key.topic = string(c.retainedTopic())
	case recordUnretain:
		key = recordKey{kind: recordRetain, topic: c.getString()}
	case recordTotals:
	case recordStamp:
		end.stamp = c.record
		return
	case recordRemove:
		end.positions[c.getID()] = position{next: math.MaxUint64}
		return
	default:
		return
	}
	if earlier, found := end.latest[key]; found {
		set(&end.replaced, earlier, true)
	}
	end.latest[key] = place
}

func (end *endState) needs(m *storedMessage) bool {
	for _, r := range m.ranges {
		for id := r.first; id <= r.last; id++ {
			if at, moved := end.positions[id]; !moved || at.needs(m.seq) {
				return true
			}
		}
	}
	return false
}
