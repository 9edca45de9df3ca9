package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Inspection reads a store that no broker is using, damaged or not, as a broker
// that started now would see it. It changes nothing.
type Inspection struct {
	Sessions []*Session
	Retained map[string]*Retained
	// Clean says that the last run shut down in order.
	Clean bool
	// Damage is complete only after Messages.
	Damage
	// UnfinishedBytes is the size of a last commit that a power cut tore, and
	// that was therefore never acknowledged.
	UnfinishedBytes int64
	Files           int
	Bytes           int64

	format   format
	recovery *recovery
	lock     *os.File
}

// Queued is a message with the sessions that have yet to acknowledge it.
type Queued struct {
	*Content
	Seq Seq
	To  []Addressee
}

// Addressee is one session's claim on a message.
type Addressee struct {
	Session *Session
	DeliveryOptions
}

// Inspect opens the store in dir, and keeps brokers out until Close.
func Inspect(dir string) (*Inspection, error) {
	d := directory(dir)
	found, err := d.effective().readFormat()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(d.effective().file(logFolder)); err != nil {
		return nil, fmt.Errorf("no store in %s: %w: name the data directory with --data or --config", d, err)
	}
	in := &Inspection{format: found}
	if in.lock, err = d.lockShared(); err != nil {
		return nil, err
	}
	r, err := recoverFrom(d.effective(), found)
	if err != nil {
		in.Close()
		return nil, fmt.Errorf("cannot read the store in %s: %w", d, err)
	}
	state := r.state()
	in.Sessions, in.Retained, in.Clean = state.Sessions, state.Retained, state.Clean
	in.recovery, in.Damage, in.UnfinishedBytes = r, r.Damage, r.unfinishedBytes
	if r.journal.Exists {
		in.Files, in.Bytes = 1, r.journal.Bytes
	}
	for _, file := range r.files.segments {
		in.Files, in.Bytes = in.Files+1, in.Bytes+file.fileBytes
	}
	for _, file := range r.files.checkpoints {
		in.Files, in.Bytes = in.Files+1, in.Bytes+file.bytes
	}
	return in, nil
}

// lockShared returns nil for a copy that has no lock file.
func (d directory) lockShared() (*os.File, error) {
	file, err := os.Open(d.file(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the store in %s: %w", d, err)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		_ = file.Close()
		return nil, fmt.Errorf("data directory %s is %w: stop it first, or work on a restored backup", d, ErrLocked)
	}
	return file, nil
}

// Close lets brokers in again.
func (in *Inspection) Close() {
	if in.lock != nil {
		_ = in.lock.Close() // It was only read.
	}
}

// Age returns how long before the store's last write t was.
func (in *Inspection) Age(t Time) time.Duration { return in.recovery.stamp.now.Sub(t) }

// Date returns the date of t, if the clock was set when the store was last written.
func (in *Inspection) Date(t Time) (time.Time, bool) {
	wall := in.recovery.stamp.clocks.Wall
	return time.Unix(0, int64(wall-in.Age(t))).UTC(), wall != 0
}

// Messages checks every byte of the store, and visits the queued messages in
// order. What visit gets lasts until it returns. progress gets the bytes read.
func (in *Inspection) Messages(visit func(Queued) error, progress func(bytes int64)) error {
	r, walk := in.recovery, messageWalk{visit: visit}
	for _, s := range in.Sessions {
		walk.sessions, walk.positions = append(walk.sessions, s), append(walk.positions, s.Queue.position())
	}
	var read int64
	check := func(f storedFile, seg *segment) error {
		damage, err := walk.scan(source{path: r.dir.logFile(f.name), fileBytes: f.bytes}, 0, 0, walk.step)
		if len(damage) > 0 || err != nil {
			f.needed = seg != nil && r.isNeeded(seg)
			in.addFile(f, damage, err)
		}
		read += f.bytes
		progress(read)
		return walk.err
	}
	for _, c := range r.checkpoints {
		if err := check(storedFile{name: c.name(), bytes: c.bytes}, nil); err != nil {
			return err
		}
	}
	for _, seg := range r.segments {
		if err := check(storedFile{name: seg.id.name(), bytes: seg.fileBytes}, seg); err != nil {
			return err
		}
	}
	walk.scanFrame(r.journal.Unpacked, 0, 0, walk.step)
	return walk.err
}

// check completes Damage.
func (in *Inspection) check() {
	_ = in.Messages(func(Queued) error { return nil }, func(int64) {}) // Only visit can fail it.
}

type messageWalk struct {
	scanner
	sessions  []*Session
	positions positions
	visit     func(Queued) error
	from      Seq
	to        []Addressee
	err       error
}

func (w *messageWalk) step(m *storedMessage, _ int64) bool {
	w.to = w.to[:0]
	for i, options := range w.positions.needing(m) {
		w.to = append(w.to, Addressee{w.sessions[i], options})
	}
	if len(w.to) > 0 && m.seq >= w.from {
		w.from, w.err = m.seq+1, w.visit(Queued{&m.Content, m.seq, w.to})
	}
	return w.err == nil
}
