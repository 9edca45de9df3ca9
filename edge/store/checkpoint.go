package store

import (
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

// checkpointFile stands for all frames before index.
type checkpointFile struct {
	index uint64
	bytes int64
	state int64 // maintenance.stateBytes at the time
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

// growState notes a change in what a checkpoint has to hold.
func (s *Store) growState(bytes int64) {
	s.maintenance.stateBytes += bytes
	s.setLimits()
}

// nextCheckpointBytes expects no compression of what the state has gained.
func (m *maintenance) nextCheckpointBytes() int64 {
	last := m.lastCheckpoint()
	return scale(last.bytes, m.stateBytes, last.state) + max(0, m.stateBytes-last.state)
}

// checkpointSurplus is how much more the two checkpoints take than two new ones
// would. It is negative while the state grows.
func (m *maintenance) checkpointSurplus() int64 {
	surplus := -2 * m.nextCheckpointBytes()
	for _, c := range m.checkpoints {
		surplus += c.bytes
	}
	return surplus
}

// checkpointPays reports whether a checkpoint would free more than it writes,
// given the garbage in the log that waits for one.
func (m *maintenance) checkpointPays(heldBack int64) bool {
	return heldBack+max(0, m.checkpointSurplus()-wal.BlockBytes) > min(m.lastCheckpoint().bytes, m.nextCheckpointBytes())
}

// lastCheckpoint is zero if there is none.
func (m *maintenance) lastCheckpoint() checkpointFile {
	if len(m.checkpoints) == 0 {
		return checkpointFile{}
	}
	return m.checkpoints[len(m.checkpoints)-1]
}

// checkpointDue reports whether a checkpoint should begin.
func (s *Store) checkpointDue() bool {
	m := &s.maintenance
	if m.busy || m.snapshot != nil || s.now < m.retryAt {
		return false
	}
	return m.checkpointsOwed > 0 || m.replayCost >= checkpointSpacing*max(s.space.segmentBytes, m.lastCheckpoint().bytes)
}

// snapshot is a checkpoint in the making. Sessions go in a frame's worth at a
// turn, so that no client waits for them all. Some are then newer than the
// checkpoint's index, which is harmless once their changes are in the log: replay
// sets each of them again, in order.
type snapshot struct {
	checkpointFile
	mark       Seq
	replayCost int64 // that it saves

	next, end queueID     // the sessions still to go in
	retained  []*Retained // by reference: they can be large, and never change
	after     Commit      // has all that went in; zero until that is known

	open   codec
	frames [][]byte
	file   *wal.File
}

// continueCheckpoint takes the next step, and reports whether a checkpoint is due
// or under way.
func (s *Store) continueCheckpoint() bool {
	m := &s.maintenance
	if s.checkpointDue() {
		if s.unpacked() != nil || m.lastCheckpoint().index >= s.commit.nextIndex {
			s.CommitBy(s.maintenanceDue()) // That commit ends the log with a new frame.
			return true
		}
		m.snapshot = s.beginSnapshot()
	}
	snap := m.snapshot
	if snap == nil {
		return false
	}
	switch {
	case snap.after == 0 && !s.addSessions(snap):
		s.writeSnapshot(snap.flush, func() { m.snapshot = snap })
	case snap.after == 0, snap.after == s.openCommit:
		snap.after = s.CommitBy(s.maintenanceDue())
	case snap.after <= s.durable:
		s.writeSnapshot(snap.finish, func() { s.addCheckpoint(snap) })
	}
	return true
}

func (s *Store) beginSnapshot() *snapshot {
	snap := &snapshot{
		checkpointFile: checkpointFile{index: s.commit.nextIndex, state: s.maintenance.stateBytes},
		mark:           s.takenBelow, replayCost: s.maintenance.replayCost, end: s.nextQueue,
	}
	s.writeStamp(&snap.open, false)
	s.writeLedger(&s.records, false)
	l := &s.ledger
	snap.open.write(recordTotals, 0, l.totals.fields)
	snap.open.write(recordEras, 0, l.eraFields)
	snap.open.write(recordAlarms, 0, l.alarmFields)
	for _, who := range sortedValues(l.wills) {
		snap.write(recordWill, 0, who.fields)
	}
	for _, seg := range s.segments {
		snap.write(recordSegment, 0, seg.fields)
	}
	for r := range s.options.Retained {
		if !r.Transient {
			snap.retained = append(snap.retained, r)
		}
	}
	return snap
}

// addSessions fills a frame, and reports whether all sessions are in.
func (s *Store) addSessions(snap *snapshot) bool {
	for _, q := range s.queues[s.queueIndex(snap.next):s.queueIndex(snap.end)] {
		if len(snap.frames) > 0 {
			snap.next = q.id
			return false
		}
		q.writeChanges(&snap.open, changedAll)
		snap.split()
		q.writeDetails(snap.write)
	}
	return true
}

func (snap *snapshot) write(t recordType, id queueID, fields func(*codec)) {
	snap.open.write(t, id, fields)
	snap.split()
}

// split ends the open frame if it is full. Frames stand alone, so that damage
// to one costs only its own records.
func (snap *snapshot) split() {
	if len(snap.open.buf) >= frameBytes {
		snap.frames = append(snap.frames, slices.Clone(snap.open.buf))
		snap.open.reset()
	}
}

// writeSnapshot lends the snapshot to a job. If that fails, the snapshot is given up.
func (s *Store) writeSnapshot(write func() error, done func()) {
	snap := s.maintenance.snapshot
	s.maintenance.snapshot = nil
	s.runMaintenance("write a checkpoint", func() (err error) {
		if snap.file == nil {
			if snap.file, err = wal.Create(s.dir.logFile(snap.name()), s.env.Disk); err != nil {
				return err
			}
		}
		if err = write(); err != nil {
			snap.file.Abort()
		}
		return err
	}, done)
}

func (snap *snapshot) flush() (err error) {
	for _, frame := range snap.frames {
		err = snap.file.Append(uint64(snap.mark), frame) // After a failure, all fail.
	}
	snap.frames = nil
	return err
}

func (snap *snapshot) finish() (err error) {
	for _, r := range snap.retained {
		snap.write(recordRetain, 0, r.fields)
		if err := snap.flush(); err != nil {
			return err
		}
	}
	snap.open.write(recordEnd, 0, noFields)
	snap.frames = append(snap.frames, snap.open.buf)
	if err := snap.flush(); err != nil {
		return err
	}
	snap.bytes, err = snap.file.Commit()
	return err
}

func (s *Store) addCheckpoint(snap *snapshot) {
	m := &s.maintenance
	m.checkpoints = append(m.checkpoints, snap.checkpointFile)
	if old := m.checkpoints[0]; len(m.checkpoints) > 2 {
		m.obsolete = slices.Insert(m.obsolete, 0, obsoleteFile{name: old.name(), bytes: old.bytes})
		m.checkpoints = m.checkpoints[1:]
	}
	m.replayCost -= snap.replayCost
	m.checkpointsOwed, m.garbage = max(0, m.checkpointsOwed-1), true
	s.stats.Checkpoints++
	s.stats.BytesWritten += snap.bytes
}
