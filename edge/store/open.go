package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/limpet-mqtt/limpet/wal"
)

// Open locks a data directory and recovers its store, or makes a new one. The
// caller must Adopt or Remove the queue of each session before the first Turn.
func Open(o Options) (*Store, *State, error) {
	dir := directory(o.Dir)
	if _, err := dir.effective().readFormat(); err != nil { // Before anything is touched.
		return nil, nil, err
	}
	lock, err := dir.lock(o.Environment.Disk)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{
		options: o, env: o.Environment, budget: o.Budget, dir: dir, lock: lock,
		openCommit: 1, messagesDue: Forever, expiryDue: Forever,
	}
	s.config = s.resolve(o.Config)
	s.space.segmentBytes = segmentBytesFor(s.config.MaxSize)
	state, err := s.load()
	if err != nil {
		if s.log != nil {
			_ = s.log.Close()
		}
		_ = lock.Close()
		return nil, nil, err
	}
	return s, state, nil
}

func (s *Store) load() (*State, error) {
	found, err := s.dir.readFormat()
	if err != nil {
		return nil, err
	}
	r, err := recoverFrom(s.dir, found)
	if err != nil {
		return nil, s.dir.unusable(err)
	}
	sessions := sortedValues(r.sessions)
	s.resume(r, sessions)
	s.commit.formatted = found.current()
	s.space.setAside = s.setAside(r.damage...)
	s.space.reserved = s.dir.hasReserve(s.space.reserveBytes())
	if err := s.openLog(r); err != nil {
		return nil, s.dir.unusable(err)
	}
	// A store that exists starts even on a full disk.
	if err := s.beginRun(); err != nil && found.missing {
		return nil, s.dir.unusable(err)
	}
	s.cleanUp(r)
	return &State{
		Sessions: sessions, Retained: r.retained, Wills: sortedValues(r.ledger.wills), Alarms: r.ledger.alarms,
		Losses: r.Losses, Clean: r.stamp.clean, RecordsLost: r.recordsLost,
	}, nil
}

// resume takes over the recovered state.
func (s *Store) resume(r *recovery, sessions []*Session) {
	downtime, proved := s.env.Clocks().since(r.stamp.clocks)
	s.epoch = r.stamp.now.Add(downtime).Add(1 - s.env.Elapsed())
	s.Tick()
	s.ledger = r.ledger
	if !proved || len(s.ledger.eras) == 0 {
		s.ledger.beginEra(s.now)
	}
	s.commit.cutAt = math.MinInt64 / 2
	s.nextQueue, s.nextSeq, s.segments = r.stamp.nextQueue, r.nextSeq, r.segments
	s.maintenance = maintenance{checkpoints: r.checkpoints, replayCost: r.replayBytes, stateBytes: r.stateBytes(), garbage: true}
	for _, session := range sessions {
		q := session.Queue
		q.store, q.policy, q.idsWrapped = s, Policy{MaxBytes: math.MaxInt64}, true
		s.nextSeq = max(s.nextSeq, q.end)
		q.rewind()
		q.read()
		s.queues = append(s.queues, q)
	}
	s.takenBelow = s.nextSeq
}

func (s *Store) openLog(r *recovery) (err error) {
	s.log, err = wal.Open(s.dir.file(logFolder), wal.Options{
		SegmentBytes: int(s.space.segmentBytes),
		MinIndex:     r.nextIndex,
		Journal:      r.journal,
		Pack:         s.commit.packer.pack,
		Disk:         s.env.Disk,
		SetAside: func(d wal.Damage) {
			s.space.setAside = s.setAside(d)
			// A checkpoint may know that these bytes had been synced.
			id, _ := parseSegmentID(filepath.Base(d.Path))
			if i, found := s.segments.find(id); found && d.Offset < s.segments[i].fileBytes {
				s.segments[i].fileBytes = d.Offset
				r.add(r.isNeeded(s.segments[i]), lossesOf([]wal.Damage{d})...)
			}
		},
	})
	if err != nil {
		return err
	}
	var tail segmentID
	tail.index, s.commit.nextIndex = s.log.Tail()
	if len(r.journal.Unpacked) > 0 {
		s.segments.get(tail).addUnpacked(r.journal.Unpacked, &r.unpacked)
	}
	return nil
}

// beginRun ends a clean shutdown before any client is served. Otherwise a crash
// could hide that one had come back, and its session would get no grace.
func (s *Store) beginRun() error {
	var first codec
	s.writeStamp(&first, false)
	s.commit.journalBytes = s.affordableJournalBytes()
	at, err := s.writeCommit(s.takenBelow, first.buf, false)
	if err != nil {
		return err
	}
	s.begun = true
	s.noteWritten(at, new(summary))
	return nil
}

// cleanUp reports what recovery found wrong, and arranges not to find it again.
func (s *Store) cleanUp(r *recovery) {
	s.stats.Losses += int64(len(r.Losses))
	for _, flaw := range r.Harmless {
		s.options.Warn("repaired damage that cost no data", errors.New(flaw.String()))
	}
	if r.unfinishedBytes > 0 {
		s.options.Warn("cut off an unfinished commit", fmt.Errorf("%d bytes at the end of the log", r.unfinishedBytes))
	}
	if r.Found() {
		s.maintenance.checkpointsOwed = 2
	}
	if len(r.checkpoints) == 0 {
		// What was salvaged from these is nowhere else, so they go in their turn.
		s.maintenance.checkpoints = r.checkpointFiles
	}
	for _, name := range r.strays {
		_ = os.Remove(s.dir.logFile(name)) // If it stays, the next start tries again.
	}
	s.measure()
	s.lowDisk()
}

// Close commits everything, marks the shutdown as clean and unlocks the
// directory, over the next turns. It then calls done, on the core. If the disk
// does not work, it gives up with the error.
func (s *Store) Close(done func(error)) {
	s.closing = &closing{done: done, last: s.Flush(), failures: s.stats.Failures}
	if m := &s.maintenance; m.replayCost >= m.lastCheckpoint().bytes {
		m.checkpointsOwed = max(1, m.checkpointsOwed)
	}
}

type closing struct {
	done     func(error)
	last     Commit
	failures int64
	final    bool
}

// continueClose stands in for maintenance and reads while the store closes.
func (s *Store) continueClose() {
	c := s.closing
	failed := s.commit.failure != nil && s.stats.Failures > c.failures
	if c.final || s.jobs > 0 || !failed && (s.durable < c.last || s.continueCheckpoint()) {
		return
	}
	c.final = true
	var last codec
	s.writeStamp(&last, true)
	err, mark := s.commit.failure, s.takenBelow
	s.run(func() {
		if snap := s.maintenance.snapshot; snap != nil && snap.file != nil {
			snap.file.Abort()
		}
		// A commit of its own, so that damage to the last data is not taken for
		// an unfinished commit.
		if err == nil {
			_, err = s.writeCommit(mark, last.buf, false)
		}
		err = errors.Join(err, s.log.Close(), s.lock.Close())
	}, func() { c.done(err) })
}
