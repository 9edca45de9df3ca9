package store

import (
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

const (
	readBytesMax      = 256 << 10
	readRetryInterval = 500 * time.Millisecond
	// unreadableAfter is how many reads in a row must fail with EIO, while commits
	// work, before the rest of a file is given up.
	unreadableAfter = 120
)

// readJob reads one queue's next messages from one segment. There is only one,
// so that its buffers are reused and backlog costs the same for any number of
// queues.
type readJob struct {
	scanner
	running  bool
	retryAt  Time
	failures int

	queue     *Queue
	backlog   *backlog
	id        queueID
	segment   *segment
	source    source
	from, end Seq
	want      int64

	found  []foundMessage
	damage []wal.Damage
	err    error
}

type foundMessage struct {
	message *message
	options DeliveryOptions
	frame   int64
}

// startRead serves the queues that wait for backlog, those with a client first.
func (s *Store) startRead() Time {
	if s.now < s.read.retryAt {
		return s.read.retryAt
	}
	for !s.read.running && s.waiting[forRead].Len()+s.waiting[forProbe].Len() > 0 {
		line := forRead
		if s.waiting[line].Len() == 0 {
			line = forProbe
		}
		q := s.dequeue(line)
		if want := q.bytesWanted(); want > 0 {
			s.readFor(q, want)
		}
	}
	return Forever
}

func (s *Store) readFor(q *Queue, want int64) {
	first, found := s.segments.find(q.backlog.segment)
	if !found {
		first = 0
	}
	for _, seg := range s.segments[first:] {
		if !seg.mayHold(q.id, q.nextToRead) || seg.first >= q.end {
			continue
		}
		job := &s.read
		job.queue, job.backlog, job.id, job.want = q, q.backlog, q.id, want
		job.segment, job.source = seg, s.dir.source(seg)
		job.from, job.end = q.nextToRead, min(seg.end, q.end)
		if q.backlog.segment == seg.id {
			job.source.offset = q.backlog.offset
		}
		job.running = true
		s.run(job.run, s.finishRead)
		return
	}
	q.loadUncommitted()
	q.afterRead()
}

func (job *readJob) run() {
	var taken int64
	job.damage, job.err = job.scan(job.source, job.from, func(m *storedMessage) bool {
		if m.seq >= job.end {
			job.enough = false
			return false
		}
		if options, ok := m.optionsFor(job.id); ok {
			job.found = append(job.found, foundMessage{newMessage(m.seq, &m.Content), options, job.frame})
			taken += int64(m.Size()+entryOverhead) + options.idBytes()
		}
		// Stopping within a frame means decompressing it again next time.
		job.enough = taken > job.want/2
		return taken < job.want
	})
}

func (s *Store) finishRead() {
	job := &s.read
	q, seg := job.queue, job.segment
	job.running = false
	s.stats.Reads++
	if _, listed := s.segments.find(seg.id); !listed || q.backlog != job.backlog {
		job.releaseFound()
		q.read() // Compaction or the queue moved on meanwhile.
		return
	}
	complete := s.judgeRead() && !job.enough
	for i := range job.found {
		found := &job.found[i]
		job.backlog.segment, job.backlog.offset = seg.id, found.frame
		if !q.loadEntry(found.message, found.options, true) {
			complete = false
			break
		}
	}
	if complete {
		q.nextToRead = max(q.nextToRead, job.end)
	}
	job.releaseFound()
	q.afterRead()
	if s.closing == nil {
		s.startRead() // Now, so that it runs while these messages are being sent.
	}
}

func (job *readJob) releaseFound() {
	for i := range job.found {
		job.found[i].message.release()
	}
	clear(job.found)
	job.found = job.found[:0]
}

// judgeRead reports damage, and whether the read saw all that can ever be seen.
// Any other error may pass, so nothing is skipped for it.
func (s *Store) judgeRead() bool {
	job := &s.read
	s.reportDamage(job.segment, job.damage)
	if job.err == nil {
		job.failures = 0
		return true
	}
	if errors.Is(job.err, syscall.EIO) && s.commit.failure == nil {
		job.failures++
	}
	if errors.Is(job.err, fs.ErrNotExist) || job.failures >= unreadableAfter {
		job.failures = 0
		s.reportLosses(job.segment, Loss{File: job.segment.id.name(), Problem: job.err.Error()})
		return true
	}
	s.options.Warn("cannot read backlog; will try again", job.err)
	job.retryAt = s.now.Add(readRetryInterval)
	return false
}
