package store

import (
	"os"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/wal"
)

const (
	checkpointPrefix = "checkpoint-"
	// checkpointSpacing is how many checkpoints' or segments' worth of log, the
	// larger, lies between two checkpoints. It bounds both their share of the
	// writes and the time to start.
	checkpointSpacing = 4
	// recipientsPerByte prices the replay of a broadcast, which is small on disk.
	recipientsPerByte = 8
	// sessionStateBytes is a guess at a session's share of a checkpoint.
	sessionStateBytes = 64
)

// checkpointFile holds the state as of all frames before index.
type checkpointFile struct {
	index uint64
	bytes int64
	state int64 // upkeep.stateBytes at the time
}

func (c checkpointFile) name() string { return checkpointPrefix + wal.SegmentName(c.index) }

func parseCheckpointName(name string) (uint64, bool) {
	rest, found := strings.CutPrefix(name, checkpointPrefix)
	index, ok := wal.ParseSegmentName(rest)
	return index, found && ok
}

func (r *Retained) stateBytes() int64 {
	bytes := r.Size() + len(r.Publisher) + messageRecordSize
	if r.Author != nil {
		bytes += len(r.Author.Listener) + len(r.Author.User)
	}
	return int64(bytes)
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

// growState notes a change in what a checkpoint has to hold.
func (s *Store) growState(bytes int64) {
	s.upkeep.stateBytes += bytes
	s.setLimits()
}

// nextCheckpointBytes expects no compression of what the state has gained.
func (u *upkeep) nextCheckpointBytes() int64 {
	if len(u.checkpoints) == 0 {
		return u.stateBytes
	}
	last := u.checkpoints[len(u.checkpoints)-1]
	return scale(last.bytes, u.stateBytes, last.state) + max(0, u.stateBytes-last.state)
}

// checkpointSurplus is how much more the two checkpoints take than two new ones
// would. It is negative while the state grows.
func (u *upkeep) checkpointSurplus() int64 {
	surplus := -2 * u.nextCheckpointBytes()
	for _, c := range u.checkpoints {
		surplus += c.bytes
	}
	return surplus
}

// checkpointPays reports whether a checkpoint would free more than it writes,
// given the garbage in the log that waits for one.
func (u *upkeep) checkpointPays(heldBack int64) bool {
	return heldBack+max(0, u.checkpointSurplus()-blockBytes) > min(u.checkpointBytes(), u.nextCheckpointBytes())
}

// checkpointBytes is the size of the last checkpoint.
func (u *upkeep) checkpointBytes() int64 {
	if len(u.checkpoints) == 0 {
		return 0
	}
	return u.checkpoints[len(u.checkpoints)-1].bytes
}

func (s *Store) checkpointDue() bool {
	u := &s.upkeep
	return u.checkpointsOwed > 0 || u.replayCost >= checkpointSpacing*max(s.space.segmentBytes, u.checkpointBytes())
}

// snapshot is the state as of one commit, ready to be written beside the core.
type snapshot struct {
	mark     Seq
	state    int64
	frames   [][]byte
	open     encoder
	retained []*Retained // by reference: they can be large, and never change
}

// snapshotIfDue is called as a commit is cut, when memory and that commit agree.
func (s *Store) snapshotIfDue() *snapshot {
	if s.upkeep.busy || s.now < s.upkeep.retryAt || !s.checkpointDue() {
		return nil
	}
	s.upkeep.busy = true // No segment may go until it is written.
	snap := &snapshot{mark: s.mark, state: s.upkeep.stateBytes}
	snap.open.stamp(s.stamp())
	s.ledger.writeAll(snap)
	for _, q := range s.queues {
		snap.open.changes(q, changedAll, s.mark)
		snap.open.details(q)
		snap.split()
	}
	for r := range s.options.Retained {
		if !r.Transient {
			snap.retained = append(snap.retained, r)
		}
	}
	return snap
}

// split ends the open frame if it is full. Frames stand alone, so that damage
// to one costs only its own records.
func (snap *snapshot) split() {
	if len(snap.open.buf) >= frameBytes {
		snap.frames = append(snap.frames, slices.Clone(snap.open.buf))
		snap.open.reset()
	}
}

// writeCheckpoint is called once the snapshot's commit is on disk, at last.
func (s *Store) writeCheckpoint(snap *snapshot, last wal.Position) {
	for _, seg := range s.segments {
		snap.open.segment(seg)
		snap.split()
	}
	u := &s.upkeep
	file, covered := checkpointFile{index: last.Index + 1, state: snap.state}, u.replayCost
	s.runUpkeep("write a checkpoint", func() (err error) {
		file.bytes, err = snap.writeTo(s.dir.logFile(file.name()), s.machine.Disk)
		return err
	}, func() {
		u.checkpoints = append(u.checkpoints, file)
		if old := u.checkpoints[0]; len(u.checkpoints) > 2 {
			u.doomed = slices.Insert(u.doomed, 0, doomedFile{name: old.name(), bytes: old.bytes})
			u.checkpoints = u.checkpoints[1:]
		}
		u.replayCost -= covered
		u.checkpointsOwed, u.garbage = max(0, u.checkpointsOwed-1), true
		s.stats.Checkpoints++
		s.stats.BytesWritten += file.bytes
	})
}

func (snap *snapshot) writeTo(path string, disk wal.Disk) (int64, error) {
	file, err := wal.Create(path, disk)
	if err != nil {
		return 0, err
	}
	flush := func() {
		for _, frame := range snap.frames {
			if err == nil {
				err = file.Append(uint64(snap.mark), frame)
			}
		}
		snap.frames = nil
	}
	for _, r := range snap.retained {
		snap.open.retained(r)
		snap.split()
		flush()
	}
	snap.open.begin(recordEnd)
	snap.open.end()
	snap.frames = append(snap.frames, snap.open.buf)
	if flush(); err != nil {
		file.Abort()
		return 0, err
	}
	return commitNew(file, path)
}

// commitNew commits a file with a new name. One that fails after its rename is
// removed, since nothing would count or delete it.
func commitNew(file *wal.File, path string) (int64, error) {
	size, err := file.Commit()
	if err != nil {
		_ = os.Remove(path) // Failing that, a later start does.
	}
	return size, err
}
