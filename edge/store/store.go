package store

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/wal"
)

// Auto stands for a size that follows the machine.
const Auto = -1

// Config is the settings that may change while a Store is open.
type Config struct {
	CommitDelay   time.Duration
	FlushInterval time.Duration
	// MaxSize is Auto for half of the file system.
	MaxSize int64
	MinFree int64
}

// Options is what Open needs. Its functions are called on the core.
type Options struct {
	Dir         string
	Config      Config
	Environment Environment
	Budget      *memory.Budget
	// Retained lists the retained values for a checkpoint.
	Retained iter.Seq[*Retained]
	Lost     func(Loss)
	// Warn tells of trouble that costs no data.
	Warn func(message string, cause error)
}

// Store is the durable state of one broker.
type Store struct {
	options Options
	config  Config
	env     Environment
	budget  *memory.Budget
	dir     directory
	lock    *os.File
	log     *wal.Log // the commit job's
	jobs    int
	begun   bool // this run has a frame in the log
	closing *closing

	epoch, now Time
	nextSeq    Seq
	nextQueue  queueID
	queues     []*Queue // the stored ones, by id
	segments   segments

	// The open commit.
	openCommit    Commit
	due           Time
	records       codec
	retained      retainedChanges
	changed       []*Queue
	identityBytes int64 // that changed will write
	uncommitted   messageList
	messagesDue   Time
	pinnedBelow   Seq // it takes the messages below this

	takenBelow Seq // messages below it are with a commit, on disk or left out
	durable    Commit
	commit     commitJob

	read                 readJob
	waiting              [waitLists]memory.Ring[*Queue]
	expiryDue, lastSweep Time

	ledger       ledger
	clocksReadAt Time

	space         space
	maintenance   maintenance
	stats         Stats
	spareReceipts []*receiptState // spare ones
}

// Tick reads the clock at the start of a turn, and returns the time.
func (s *Store) Tick() Time {
	s.now = s.epoch.Add(s.env.Elapsed())
	return s.now
}

// Turn starts the work that is due, though no commit before notBefore, and
// returns when it wants its next turn.
func (s *Store) Turn(notBefore Time) Time {
	if s.closing != nil {
		if s.continueClose(); s.closing.final {
			return Forever
		}
		return min(s.startCommit(0), s.now.Add(commitRetryInterval))
	}
	s.evictSurplus()
	next := min(s.sweepExpired(), s.startRead(), s.startMaintenance())
	if s.lowDisk() {
		next = min(next, s.now.Add(lowDiskPoll))
	}
	return min(next, s.startCommit(notBefore))
}

// Configure applies new settings.
func (s *Store) Configure(c Config) {
	c = s.resolve(c)
	// The size of a segment was fixed by Open, and a store needs room for several.
	if least := segmentsMin * s.space.segmentBytes; c.MaxSize < least {
		s.options.Warn("so small a max_size applies from the next start", fmt.Errorf("until then it is %d KiB", least>>10))
		c.MaxSize = least
	}
	s.config, s.maintenance.garbage = c, true
	s.measure()
}

// resolve fills in what is Auto.
func (s *Store) resolve(c Config) Config {
	if c.MaxSize == Auto {
		c.MaxSize = max(s.env.TotalBytes(string(s.dir))/2, 1<<20)
	}
	return c
}

// Shrink gives back the buffers that a past burst needed.
func (s *Store) Shrink() {
	if !s.read.running {
		s.read = readJob{retryAt: s.read.retryAt, failures: s.read.failures}
	}
	if !s.commit.active {
		s.commit.frame.buf, s.commit.packer.frame.buf = nil, nil
	}
	if s.spareReceipts = nil; len(s.changed) == 0 {
		s.changed = nil
	}
}

// run starts a job beside the core.
func (s *Store) run(work, done func()) {
	s.jobs++
	s.env.Go(work, func() {
		s.jobs--
		done()
	})
}

// queueIndex returns the place in queues of the first whose id is at least id.
func (s *Store) queueIndex(id queueID) int {
	i, _ := slices.BinarySearchFunc(s.queues, id, func(q *Queue, id queueID) int { return cmp.Compare(q.id, id) })
	return i
}

// waitList names a line of queues that wait for the same thing.
type waitList uint8

const (
	forRead     waitList = iota // online
	forProbe                    // offline, and so read after those
	forEviction                 // of bodies that must go at the end of the turn
	forGate                     // a commit that lets QoS 2 go out
	forSweep                    // of what has expired
	forCounts                   // a commit that has room for their drops
	waitLists
)

// enlist puts q in a line, unless it is there.
func (q *Queue) enlist(l waitList) {
	if q.listed&(1<<l) == 0 {
		q.listed |= 1 << l
		q.store.waiting[l].Push(q)
	}
}

// dequeue takes the first queue out of a line that is not empty.
func (s *Store) dequeue(l waitList) *Queue {
	q := s.waiting[l].Pop()
	q.listed &^= 1 << l
	return q
}

// delist takes q out of a line, if it is there.
func (q *Queue) delist(l waitList) {
	for line, i := &q.store.waiting[l], 0; q.listed&(1<<l) != 0; i++ {
		if *line.At(i) == q {
			line.Remove(i)
			q.listed &^= 1 << l
		}
	}
}
