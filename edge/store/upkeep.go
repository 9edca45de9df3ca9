package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

const upkeepRetryInterval = 5 * time.Second

// upkeep is the work that keeps the store small and quick to open. It runs one
// job at a time, beside commits and never in their way.
type upkeep struct {
	busy    bool
	retryAt Time
	holds   int // readers who need every file to stay

	checkpoints     []checkpointFile // at most two, the older first
	checkpointsOwed int
	snapshot        *snapshot // of the next checkpoint, unless a job has it
	replayCost      int64     // of the log since the last checkpoint, in bytes
	stateBytes      int64     // of sessions and retained values, roughly, before compression
	doomed          []doomedFile
	damage          []wal.Damage // to be set aside
	garbage         bool         // something may have become reclaimable
	survey          survey
}

// doomedFile can be deleted once a commit says that the store does without it.
type doomedFile struct {
	name  string
	bytes int64
	after Commit
}

// startUpkeep starts the most pressing job, and returns when to ask again.
func (s *Store) startUpkeep() Time {
	u := &s.upkeep
	switch {
	case u.busy:
	case len(u.damage) > 0:
		s.setDamageAside()
	case u.holds == 0 && len(u.doomed) > 0 && u.doomed[0].after <= s.durable:
		s.deleteDoomed()
	case s.now < u.retryAt:
		return u.retryAt
	case s.continueCheckpoint():
	case !s.space.reserved && s.space.free > s.config.MinFree+4*s.space.reserveBytes():
		s.makeReserve()
	default:
		return s.continueSurvey()
	}
	return Forever
}

// upkeepDue is the deadline for a commit that only upkeep waits for.
func (s *Store) upkeepDue() Time {
	if s.closing != nil || s.pressed() || s.lowDisk() {
		return s.now
	}
	return s.FlushDue()
}

// runUpkeep runs a job. If it fails, done is not called and upkeep rests a while.
func (s *Store) runUpkeep(what string, work func() error, done func()) {
	var err error
	s.upkeep.busy = true
	s.run(func() { err = work() }, func() {
		s.upkeep.busy, s.space.copying = false, 0
		if err != nil {
			s.options.Warn("cannot "+what+"; will try again", err)
			s.upkeep.retryAt, s.upkeep.garbage = s.now.Add(upkeepRetryInterval), true
			return
		}
		done()
		s.measure()
	})
}

// dropSegment takes a segment out of the store. Its file stays until the commit
// with this news, and with the progress that justifies it, is on disk.
func (s *Store) dropSegment(seg *segment) {
	s.segments.remove(seg.id)
	s.journal.begin(recordDropSegment)
	s.journal.segmentID(seg.id)
	s.journal.end()
	s.upkeep.doomed = append(s.upkeep.doomed, doomedFile{seg.id.name(), seg.fileBytes, s.Need(s.upkeepDue())})
}

func (s *Store) deleteDoomed() {
	u, n := &s.upkeep, 0
	for n < len(u.doomed) && u.doomed[n].after <= s.durable {
		n++
	}
	files := slices.Clone(u.doomed[:n])
	var failed error
	s.runUpkeep("delete files", func() error {
		for _, f := range files {
			if err := os.Remove(s.dir.logFile(f.name)); !errors.Is(err, fs.ErrNotExist) && err != nil {
				failed = err
			}
		}
		return nil
	}, func() {
		if failed != nil {
			s.options.Warn("cannot delete a file; the next start will", failed)
		}
		u.doomed = slices.Delete(u.doomed, 0, n)
		s.surveyAgain()
	})
}

func (s *Store) makeReserve() {
	size := s.space.reserveBytes()
	s.runUpkeep("reserve disk space", func() error { return s.dir.reserve(size) }, func() { s.space.reserved = true })
}
