package mosquittodb

import (
	"errors"
	"fmt"
)

// contents is what a first look at a file shows.
type contents struct {
	// clean says that Mosquitto saved it while shutting down.
	clean  bool
	chunks [clientChunk + 1]int64 // by type
}

// survey checks that the file is whole records, and counts them.
func (f *File) survey() (c contents, err error) {
	err = f.scan(anyChunk, func(found chunk) error {
		if found.kind <= clientChunk {
			c.chunks[found.kind]++
		}
		return nil
	})
	if err != nil {
		return c, err
	} else if c.chunks[configChunk] == 0 {
		return c, f.cut()
	}
	err = each(f, configChunk, (*fields).cleanShutdown, func(clean bool) error {
		c.clean = clean
		return nil
	})
	return c, err
}

// indexMessages returns the messages' offsets, in a file in dir, and the number of
// messages that nothing refers to.
func (f *File) indexMessages(dir string, c contents) (x *index, unused int64, err error) {
	if x, err = newIndex(dir, c.chunks[messageChunk]+c.chunks[retainedChunk]); err != nil {
		return nil, 0, err
	}
	err = f.messageHeads(func(offset int64, head messageHead) error {
		old, err := x.set(head.id, uint64(offset))
		if old != 0 {
			return f.damaged(offset, errors.New("two messages have one id"))
		}
		return err
	})
	if err == nil {
		err = f.markUsed(x)
	}
	if err == nil {
		unused, err = f.countUnused(x, c)
	}
	if err != nil {
		x.close()
		return nil, 0, err
	}
	return x, unused, nil
}

func (f *File) messageHeads(visit func(offset int64, head messageHead) error) error {
	return f.scan(messageChunk, func(c chunk) error {
		in := fields{rest: c.body}
		head := in.messageHead()
		if in.err != nil {
			return f.damaged(c.offset, in.err)
		}
		return visit(c.offset, head)
	})
}

// markUsed also enters the topics that have a retained value.
func (f *File) markUsed(x *index) error {
	err := each(f, entryChunk, (*fields).entry, func(e entry) error {
		_, err := x.use(e.message)
		return err
	})
	if err != nil {
		return err
	}
	return each(f, retainedChunk, (*fields).uint64, func(id uint64) error {
		offset, err := x.use(id)
		if err != nil || offset == 0 {
			return err
		}
		m, err := f.message(offset, 0)
		if err == nil {
			_, err = x.set(x.keyOf(m.topic), uint64(offset))
		}
		return err
	})
}

// countUnused tells a file that was cut between two records, as there is no mark
// at its end. Mosquitto saves only messages that are in use, so a few that nothing
// refers to were on their way to clean sessions. But a retained one whose topic has
// no value, or any in a file that lacks its last parts, has lost its reference.
func (f *File) countUnused(x *index, c contents) (unused int64, err error) {
	cut := fmt.Errorf("%s seems cut short, as it has messages that nothing refers to; stop Mosquitto, and copy the file again, "+
		"or if this is Mosquitto's own, start and stop Mosquitto, which then drops them", f.name)
	err = f.messageHeads(func(offset int64, head messageHead) error {
		if value, err := x.get(head.id); err != nil || value&usedBit != 0 {
			return err
		}
		m, err := f.message(offset, 0)
		if err != nil || m.isStatus() {
			return err
		}
		unused++
		value, err := x.get(x.keyOf(m.topic))
		if err == nil && (head.retain && head.payloadBytes > 0 && value == 0 || c.chunks[subscriptionChunk]+c.chunks[retainedChunk] == 0) {
			return cut
		}
		return err
	})
	return unused, err
}
