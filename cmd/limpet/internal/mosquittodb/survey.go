package mosquittodb

import "errors"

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
	if x, err = newIndex(dir, c.chunks[messageChunk]); err != nil {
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
		unused, err = f.countUnused(x)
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

func (f *File) markUsed(x *index) error {
	if err := each(f, entryChunk, (*fields).entry, func(e entry) error { return x.use(e.message) }); err != nil {
		return err
	}
	return each(f, retainedChunk, (*fields).uint64, x.use)
}

// countUnused proves nothing: a file that was cut between two records has such
// messages, but so has a whole one, of those on their way to clean sessions.
func (f *File) countUnused(x *index) (unused int64, err error) {
	err = f.messageHeads(func(offset int64, head messageHead) error {
		if value, err := x.get(head.id); err != nil || value&usedBit != 0 {
			return err
		}
		m, err := f.message(offset, 0)
		if !m.isStatus() {
			unused++
		}
		return err
	})
	return unused, err
}
