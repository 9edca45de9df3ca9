package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

const maintenanceRetryInterval = 5 * time.Second

// maintenance is the work that keeps the store small and quick to open. It runs one
// job at a time, beside commits and never in their way.
type maintenance struct {
	busy    bool
	retryAt Time
	holds   int // readers who need every file to stay

	checkpoints     []checkpointFile // at most two, the older first
	checkpointsOwed int
	snapshot        *snapshot // of the next checkpoint, unless a job has it
	replayCost      int64     // of the log since the last checkpoint, in bytes
	stateBytes      int64     // of sessions and retained values, roughly, before compression
	obsolete        []obsoleteFile
	damage          []wal.Damage // to be set aside
	garbage         bool         // something may have become reclaimable
	scan            garbageScan
}

// obsoleteFile can be deleted once a commit says that the store does without it.
type obsoleteFile struct {
	name  string
	bytes int64
	after Commit
}

// startMaintenance starts the most pressing job, and returns when to ask again.
func (s *Store) startMaintenance() Time {
	m := &s.maintenance
	switch {
	case m.busy:
	case len(m.damage) > 0:
		s.setDamageAside()
	case m.holds == 0 && len(m.obsolete) > 0 && m.obsolete[0].after <= s.durable:
		s.deleteObsolete()
	case s.now < m.retryAt:
		return m.retryAt
	case s.continueCheckpoint():
	case !s.space.reserved && s.space.free > s.config.MinFree+4*s.space.reserveBytes():
		s.makeReserve()
	default:
		return s.continueGarbageScan()
	}
	return Forever
}

// maintenanceDue is the deadline for a commit that only maintenance waits for.
func (s *Store) maintenanceDue() Time {
	if s.closing != nil || s.overSoftLimit() || s.lowDisk() {
		return s.now
	}
	return s.FlushDue()
}

// runMaintenance runs a job. If it fails, done is not called and maintenance rests a while.
func (s *Store) runMaintenance(what string, work func() error, done func()) {
	var err error
	s.maintenance.busy = true
	s.run(func() { err = work() }, func() {
		s.maintenance.busy, s.space.copying = false, 0
		if err != nil {
			s.options.Warn("cannot "+what+"; will try again", err)
			s.maintenance.retryAt, s.maintenance.garbage = s.now.Add(maintenanceRetryInterval), true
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
	s.records.write(recordDropSegment, 0, seg.id.fields)
	m := &s.maintenance
	m.obsolete = append(m.obsolete, obsoleteFile{seg.id.name(), seg.fileBytes, s.CommitBy(s.maintenanceDue())})
}

func (s *Store) deleteObsolete() {
	m, n := &s.maintenance, 0
	for n < len(m.obsolete) && m.obsolete[n].after <= s.durable {
		n++
	}
	files := slices.Clone(m.obsolete[:n])
	var failed error
	s.runMaintenance("delete files", func() error {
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
		m.obsolete = slices.Delete(m.obsolete, 0, n)
		s.rescan()
	})
}

func (s *Store) makeReserve() {
	fill := func(file *os.File) error { return allocate(file, s.space.reserveBytes()) }
	s.runMaintenance("reserve disk space", func() error {
		return writeFile(s.dir.file(reserveFile), fill)
	}, func() { s.space.reserved = true })
}
