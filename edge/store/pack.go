package store

// packer rewrites the journal's commits as one frame that recovery takes in the
// same way. It leaves out each record that a later one replaces, and each message
// that all its queues have consumed by the end.
type packer struct {
	frame   encoder
	summary summary // of the frame

	latest    map[recordKey]int // the place of the record that counts
	positions map[queueID]position
	message   storedMessage
}

// recordKey is what a record sets, if it sets it whole.
type recordKey struct {
	recordType
	id    queueID
	topic string
}

func (d *decoder) key(t recordType) (key recordKey, replaces bool) {
	switch t {
	case recordIdentity, recordPresence, recordProgress, recordDrops:
		return recordKey{recordType: t, id: queueID(d.uint())}, true
	case recordRetain:
		return recordKey{recordType: recordRetain, topic: string(d.retained().Topic)}, true
	case recordUnretain:
		return recordKey{recordType: recordRetain, topic: d.string()}, true
	case recordTotals:
		return recordKey{recordType: t}, true
	default:
		return recordKey{}, false
	}
}

// eachRecord visits the records of the journal and then of a commit, each with
// its place among all and its bytes.
func eachRecord(unpacked, commit []byte, visit func(place int, t recordType, d *decoder, record []byte)) {
	place := 0
	for _, records := range [...][]byte{unpacked, commit} {
		d := decoder{rest: records}
		for t, ok := d.next(); ok; t, ok = d.next() {
			visit(place, t, &d, records[:len(records)-len(d.rest)])
			records = d.rest
			place++
		}
	}
}

// pack returns the frame's data, which is valid until the next call.
func (p *packer) pack(unpacked, commit []byte) []byte {
	p.frame.reset()
	p.summary = summary{spans: p.summary.spans[:0]}
	p.latest, p.positions = make(map[recordKey]int), make(map[queueID]position)
	eachRecord(unpacked, commit, p.note)
	stampBytes := len(p.frame.buf)
	eachRecord(unpacked, commit, p.keep)
	p.summary.recordBytes = int64(len(p.frame.buf) - stampBytes)
	p.latest, p.positions, p.message = nil, nil, storedMessage{}
	return p.frame.buf
}

// note is the first pass, which finds the state at the end and writes its stamp.
func (p *packer) note(place int, t recordType, d *decoder, record []byte) {
	key, replaces := d.key(t)
	if replaces {
		p.latest[key] = place
	}
	switch t {
	case recordStamp:
		p.frame.buf = append(p.frame.buf[:0], record...)
	case recordProgress:
		q := Queue{id: key.id}
		d.progress(&q)
		p.positions[q.id] = q.position()
	case recordRemove:
		p.positions[queueID(d.uint())] = position{next: ^Seq(0)}
	default:
	}
}

// keep is the second pass, which writes what still matters.
func (p *packer) keep(place int, t recordType, d *decoder, record []byte) {
	switch t {
	case recordStamp:
	case recordMessage:
		m, start := &p.message, len(p.frame.buf)
		d.message(m)
		if d.err == nil && p.needed(m) {
			p.frame.message(m.seq, m.runs, &m.Content)
			p.summary.addMessage(m.seq, m.runs, len(p.frame.buf)-start)
		}
	default:
		if key, replaces := d.key(t); !replaces || p.latest[key] == place {
			p.frame.buf = append(p.frame.buf, record...)
		}
	}
}

func (p *packer) needed(m *storedMessage) bool {
	for _, r := range m.runs {
		for id := r.first; id <= r.last; id++ {
			if at, moved := p.positions[id]; !moved || at.needs(m.seq) {
				return true
			}
		}
	}
	return false
}
