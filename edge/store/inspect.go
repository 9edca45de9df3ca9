package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/wal"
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
	lock, err := d.lockShared()
	if err != nil {
		return nil, err
	}
	r, err := recoverFrom(d.effective(), found)
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("cannot read the store in %s: %w", d, err)
	}
	in := &Inspection{
		Sessions: sortedValues(r.sessions), Retained: r.retained, Clean: r.stamp.clean,
		Damage: r.Damage, UnfinishedBytes: r.unfinishedBytes, recovery: r, lock: lock,
	}
	in.Files = len(r.checkpointFiles) + len(r.segmentFiles) + int(bit(r.journal.Exists))
	for _, f := range r.files() {
		in.Bytes += f.bytes
	}
	return in, nil
}

// files lists all that recovery found in the log's folder, but for empty segments.
func (r *recovery) files() []storedFile {
	files := storedFiles(r.checkpointFiles, r.segmentFiles, anySegment)
	if r.journal.Exists {
		files = append(files, storedFile{wal.JournalName, r.journal.Bytes, true})
	}
	return files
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
func (in *Inspection) Close() { _ = in.lock.Close() } // It was only read, and may be nil.

// Age returns how long before the store's last write t was.
func (in *Inspection) Age(t Time) time.Duration { return in.recovery.stamp.now.Sub(t) }

// Date returns the date of t, if the clock was set when the store was last written.
func (in *Inspection) Date(t Time) (time.Time, bool) {
	wall := in.recovery.stamp.clocks.Wall
	return time.Unix(0, int64(wall-in.Age(t))).UTC(), wall != 0
}

// Messages checks every byte of the store, and visits the queued messages in
// order. What visit gets lasts until it returns. progress gets the bytes read.
func (in *Inspection) Messages(visit func(Queued) error, progress func(bytes int64)) (err error) {
	r := in.recovery
	var queues positions
	for _, s := range in.Sessions {
		queues = append(queues, s.Queue.position())
	}
	var to []Addressee
	var next Seq
	step := func(m *storedMessage) bool {
		to = to[:0]
		for i, options := range queues.needing(m) {
			to = append(to, Addressee{in.Sessions[i], options})
		}
		if len(to) > 0 && m.seq >= next {
			next, err = m.seq+1, visit(Queued{&m.Content, m.seq, to})
		}
		return err == nil
	}
	var read int64
	for _, f := range storedFiles(r.checkpoints, r.segments, anySegment) {
		damage, scanErr := r.scan(source{path: r.dir.logFile(f.name), fileBytes: f.bytes}, 0, step)
		if id, ok := parseSegmentID(f.name); ok && (len(damage) > 0 || scanErr != nil) {
			f.needed = r.isNeeded(r.segments.get(id)) // Only now, as it goes through all sessions.
		}
		in.addFile(f, damage, scanErr)
		read += f.bytes
		if progress(read); err != nil {
			return err
		}
	}
	r.scanFrame(r.journal.Unpacked, 0, 0, step)
	return err
}
