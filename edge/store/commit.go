package store

import (
	"errors"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

const (
	commitRetryInterval = 500 * time.Millisecond
	keptBufferBytes     = 512 << 10
)

// Commit numbers the commits of one run, from 1. Zero is always durable.
type Commit uint64

// commitJob is the commit that is being written, or that failed and waits to be
// written again. Because a failed one is retried as it is, a broken disk looks
// like a slow one to the rest of the broker.
type commitJob struct {
	active  bool
	running bool
	failure error
	retryAt Time

	id      Commit
	mark    Seq
	frame   codec
	summary summary
	ranges  []recipientRange
	pack    bool // it goes to the log with all of the journal, however small it is
	cutAt   Time // also of the last one, when none is active

	position wal.Position
	took     time.Duration
	err      error

	// These outlast one commit.
	packer       packer
	formatted    bool // the directory is in today's format
	journalBytes int
	nextIndex    uint64 // of the next frame in the log
}

// CommitBy asks for a commit by due, and returns it. It will hold every change so
// far, apart from messages that are not pinned.
func (s *Store) CommitBy(due Time) Commit {
	s.due = min(s.due, due)
	return s.openCommit
}

// Flush asks for a commit now of everything, and returns it.
func (s *Store) Flush() Commit {
	s.pinnedBelow = s.nextSeq
	return s.CommitBy(s.now)
}

// Durable returns the latest commit that is on disk.
func (s *Store) Durable() Commit { return s.durable }

// OpenCommit returns the commit that changes now go into.
func (s *Store) OpenCommit() Commit { return s.openCommit }

// FlushDue is the deadline for a change that nobody waits for.
func (s *Store) FlushDue() Time { return s.now.Add(s.config.FlushInterval) }

// SharedDue is the deadline for a change that may wait to share a sync: now on
// a quiet broker, and otherwise one commit delay after the last commit.
func (s *Store) SharedDue() Time { return max(s.now, s.commit.cutAt.Add(s.config.CommitDelay)) }

// LastSync returns how long the last commit took.
func (s *Store) LastSync() time.Duration { return s.stats.LastSync }

// uncommittedWeight is the memory that waits for the disk.
func (s *Store) uncommittedWeight() int64 {
	return s.uncommitted.weight + s.retained.weight + s.sessionWeight()
}

// sessionWeight is the part of that for changes to sessions.
func (s *Store) sessionWeight() int64 { return int64(len(s.records.buf)) + s.identityBytes }

// startCommit starts a commit if one is due, but not before notBefore, and
// returns when to ask again.
func (s *Store) startCommit(notBefore Time) Time {
	job := &s.commit
	if s.now >= s.messagesDue {
		s.reviewPending()
	}
	switch {
	case job.running:
		return s.messagesDue
	case job.active && s.now < job.retryAt:
		return min(s.messagesDue, job.retryAt)
	case job.active:
		s.write()
		return s.messagesDue
	case s.uncommittedWeight() >= s.space.uncommittedMax/2:
		s.Flush()
	}
	if due := max(s.due, notBefore); s.now < due {
		return min(due, s.messagesDue)
	}
	if s.cut(); !job.active {
		return s.now // It was empty, and what waited for it can go on.
	}
	return min(s.due, s.messagesDue)
}

// reviewPending pins the messages that are due. messagesDue is only a lower
// bound, because messages are left out all the time.
func (s *Store) reviewPending() {
	s.messagesDue = Forever
	for m := s.uncommitted.newest; m != nil && m.pending; m = m.older {
		if m.due > s.now {
			s.messagesDue = min(s.messagesDue, m.due)
			continue
		}
		s.pin(m)
		s.CommitBy(s.now)
	}
}

// cut closes the open commit and starts writing it.
func (s *Store) cut() {
	job := &s.commit
	job.frame.reset()
	s.writeStamp(&job.frame, false)
	stampBytes := len(job.frame.buf)
	job.frame.buf = append(job.frame.buf, s.records.buf...)
	if s.records.reset(); cap(s.records.buf) > keptBufferBytes {
		s.records.buf = nil
	}
	s.retained.drainTo(&job.frame)
	s.takeMessages()
	for _, q := range s.changed {
		q.writeChanges(&job.frame, q.changed)
		q.changed = 0
	}
	clear(s.changed)
	s.changed, s.identityBytes = s.changed[:0], 0
	if len(job.frame.buf) > stampBytes || s.closing != nil {
		s.writeLedger(&job.frame, s.closing != nil)
	}
	job.summary.recordBytes = int64(len(job.frame.buf) - stampBytes)

	job.id, job.mark, job.active = s.openCommit, s.takenBelow, true
	s.openCommit++
	s.due = Forever
	job.pack = s.checkpointDue()
	// If Open could not write a frame, the first commit stands in even when empty.
	if job.summary.recordBytes == 0 && !job.pack && (s.begun || job.id > 1) {
		s.committed()
		return
	}
	s.write()
}

// takeMessages encodes the pending messages up to the newest that is pinned or
// that will have to be stored anyway. Younger ones may still be left out.
func (s *Store) takeMessages() {
	job := &s.commit
	job.summary = summary{spans: job.summary.spans[:0]}
	for m := s.uncommitted.newest; m != nil && m.seq >= s.pinnedBelow; m = m.older {
		if m.mustBeWritten {
			s.pin(m)
		}
	}
	m := s.uncommitted.oldest
	for ; m != nil && m.seq < s.pinnedBelow; m = m.newer {
		s.take(m)
	}
	if s.takenBelow = s.nextSeq; m != nil {
		s.takenBelow = m.seq
	}
}

func (s *Store) take(m *message) {
	job := &s.commit
	m.pending, m.safeAt = false, s.openCommit
	clear(job.ranges)
	job.ranges = job.ranges[:0]
	for i := range m.recipients {
		if r := &m.recipients[i]; !r.consumed {
			job.ranges = extendRanges(job.ranges, r.id, r.DeliveryOptions)
			r.queue.pending.remove(int32(m.Size()))
		}
	}
	if len(job.ranges) == 0 {
		s.stats.LeftOut++
		return
	}
	job.frame.writeMessage(m.seq, job.ranges, &m.Content, &job.summary)
	s.stats.Stored++
	s.maintenance.replayCost += int64(m.unconsumed) / recipientsPerByte
}

func (s *Store) writeStamp(c *codec, clean bool) {
	now := stamp{nextQueue: s.nextQueue, now: s.now, clocks: s.readClocks(), clean: clean}
	c.write(recordStamp, 0, now.fields)
}

func (s *Store) write() {
	job := &s.commit
	job.running, job.cutAt = true, s.now
	job.journalBytes = s.affordableJournalBytes()
	s.run(func() {
		start := s.env.Elapsed()
		job.position, job.err = s.writeCommit(job.mark, job.frame.buf, job.pack)
		job.took = s.env.Elapsed() - start
	}, s.finishWrite)
}

func (s *Store) finishWrite() {
	job := &s.commit
	job.running = false
	if job.failure = job.err; job.err != nil {
		s.stats.Failures++
		job.retryAt = s.now.Add(commitRetryInterval)
		if errors.Is(job.err, syscall.ENOSPC) || errors.Is(job.err, syscall.EDQUOT) {
			s.spendReserve()
		}
		return
	}
	s.stats.noteCommit(s.noteWritten(job.position, &job.summary), job.took)
	s.committed()
}

// committed releases all that waited for the commit.
func (s *Store) committed() {
	job := &s.commit
	job.active, s.durable = false, job.id
	for m := s.uncommitted.oldest; m != nil && !m.pending; m = s.uncommitted.oldest {
		s.leaveUncommitted(m)
	}
	for s.waiting[forGate].Len() > 0 {
		s.dequeue(forGate).owner.Wake()
	}
}
