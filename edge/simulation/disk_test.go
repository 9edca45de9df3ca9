package simulation

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/wal"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// disk is the gateway's card, and the jobs that the broker runs on it.
type disk struct {
	*world
	root  string
	cuts  int
	files *waltest.Disk

	syncTime     time.Duration // the longest that a sound sync takes
	jobTime      time.Duration // and a job to start, or to report back
	stalledUntil time.Duration
	fault        error
	othersUse    int64                   // of capacity
	lies         func(waltest.Sync) bool // picks syncs that do nothing
	cutAtSync    func(waltest.Sync) bool
	watchSize    bool

	jobs           []*job
	current        *job
	syncs, started int
}

const capacity = 1 << 40

// mount makes the disk in memory if it can, because real syncs would prove nothing.
func (d *disk) mount() {
	var err error
	if d.root, err = os.MkdirTemp("/dev/shm", "limpet-simulation-"); err != nil {
		d.root, err = os.MkdirTemp("", "limpet-simulation-")
	}
	d.must(err)
	d.must(os.Mkdir(d.top(), 0o700))
	d.watch()
}

func (d *disk) unmount() {
	d.abortJobs()
	d.files.Close()
	_ = os.RemoveAll(d.root)
}

func (d *disk) top() string     { return filepath.Join(d.root, strconv.Itoa(d.cuts)) }
func (d *disk) dataDir() string { return filepath.Join(d.top(), "data") }

func (d *disk) watch() {
	var err error
	d.files, err = waltest.New(d.top())
	d.must(err)
	d.files.BeforeSync(d.sync)
}

func (d *disk) losePower() {
	old := d.top()
	d.cuts++
	d.must(d.files.Crash(d.top(), d.random.Uint64()))
	d.files.Close()
	d.must(os.RemoveAll(old))
	d.watch()
}

// outlive frees the lock of a process that has died.
func (d *disk) outlive() { d.must(os.Remove(filepath.Join(d.dataDir(), "lock"))) }

func (d *disk) unlocked() bool {
	lock, err := os.Open(filepath.Join(d.dataDir(), "lock"))
	d.must(err)
	defer func() { d.must(lock.Close()) }()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

func (d *disk) freeBytes(string) int64 {
	if d.othersUse == 0 {
		return capacity // Spares the count.
	}
	return capacity - d.othersUse - d.used()
}

// used returns the size of all the files in the data directory.
func (d *disk) used() (bytes int64) {
	d.must(filepath.WalkDir(d.dataDir(), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

func (d *disk) traceFiles() {
	entries, _ := os.ReadDir(filepath.Join(d.dataDir(), "log"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			d.trace("file %s: %d bytes", entry.Name(), info.Size())
		}
	}
}

// errHalted unwinds code that was in a sync when its process ended.
var errHalted = errors.New("halted")

// survives runs work, and reports whether the process lived to see it end.
func survives(work func()) (survived bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != any(errHalted) {
			panic(cause)
		}
	}()
	work()
	return true
}

// sync lets the rest of the world go on while a job waits for the card.
func (d *disk) sync(s waltest.Sync) error {
	d.syncs++
	d.trace("sync %s", filepath.Base(s.Path))
	j, cut := d.current, d.cutAtSync != nil && d.cutAtSync(s)
	if j == nil && cut {
		d.trace("POWER CUT during recovery")
		panic(errHalted)
	} else if j == nil {
		return nil
	}
	if limit := d.settings.Storage.MaxSize; d.watchSize && limit != store.Auto && d.used() > limit {
		d.traceFiles()
		d.failf("the store takes %d bytes, and max_size is %d", d.used(), limit)
	}
	if cut {
		d.cutPowerNext()
	}
	if !j.wait(max(d.stalledUntil-d.now, 0) + d.syncTime/2 + d.upTo(d.syncTime/2)) {
		panic(errHalted)
	}
	if d.lies != nil && d.lies(s) {
		return waltest.ErrSkip
	}
	return d.fault
}

// job is work beside the core, as a coroutine that pauses in each sync.
type job struct {
	wait   func(time.Duration) bool
	resume func() (time.Duration, bool)
	abort  func()
	done   func()
}

func (d *disk) startJob(work, done func()) {
	j := &job{done: done}
	j.resume, j.abort = iter.Pull(func(wait func(time.Duration) bool) {
		j.wait = wait
		if survives(work) {
			wait(d.upTo(d.jobTime))
		}
	})
	d.jobs = append(d.jobs, j)
	d.started++
	d.after(d.upTo(d.jobTime), func() { d.advance(j) })
}

func (d *disk) advance(j *job) {
	if !slices.Contains(d.jobs, j) {
		return
	}
	d.current = j
	delay, paused := j.resume()
	if d.current = nil; paused {
		d.after(delay, func() { d.advance(j) })
		return
	}
	d.jobs = slices.DeleteFunc(d.jobs, func(other *job) bool { return other == j })
	d.broker.Post(j.done)
}

func (d *disk) abortJobs() {
	for _, j := range d.jobs {
		j.abort()
	}
	d.jobs = nil
}

// isCommit reports whether s is of the journal or of a segment of the log.
func isCommit(s waltest.Sync) bool {
	_, isSegment := wal.ParseSegmentName(filepath.Base(s.Path))
	return isSegment || filepath.Base(s.Path) == wal.JournalName
}
