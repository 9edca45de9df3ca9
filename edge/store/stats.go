package store

import (
	"math/bits"
	"time"
)

// Stats is the store's figures. The counters but Drops start at zero in each run.
type Stats struct {
	DiskBytes, MaxBytes, FreeBytes, UncommittedBytes int64
	Segments                                         int

	Commits, Failures, Checkpoints, Compactions, Reads, Losses int64
	// Stored and LeftOut count durable messages by whether they reached the disk.
	Stored, LeftOut int64
	// BytesWritten is what went into files, without the file system's own writes.
	BytesWritten int64
	Drops        Drops

	LastSync    time.Duration
	SyncMicros  Histogram
	CommitBytes Histogram
}

// Histogram counts values by powers of two.
type Histogram struct {
	// Buckets[i] counts the values in (2^(i-1), 2^i]. The last has all larger ones too.
	Buckets [26]int64
	Sum     int64
}

func (h *Histogram) observe(value int64) {
	h.Buckets[min(bits.Len64(uint64(max(value, 1)-1)), len(h.Buckets)-1)]++
	h.Sum += value
}

func (st *Stats) noteCommit(bytes int64, took time.Duration) {
	st.Commits++
	st.BytesWritten += bytes
	st.LastSync = took
	st.SyncMicros.observe(took.Microseconds())
	st.CommitBytes.observe(bytes)
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	st := s.stats
	st.DiskBytes, st.FreeBytes, st.UncommittedBytes = s.space.used, s.space.free, s.uncommittedWeight()
	st.Segments, st.Drops, st.MaxBytes = len(s.segments), s.ledger.totals, s.config.MaxSize
	return st
}

// Health is what is wrong with the store, if anything.
type Health struct {
	// Failure is why the last commit failed. It is being retried.
	Failure error
	// Stalled says that a commit has taken longer than the caller allows.
	Stalled bool
	// LowDisk says that the file system has less than the minimum free.
	LowDisk bool
	// NearlyFull is set from 80% of the maximum size. Full is set when queues or
	// publishers have to give way, and stays until what is live has fallen by a tenth.
	NearlyFull, Full bool
	// Refusing says that what would have to be stored is being refused.
	Refusing bool
}

// Health returns the store's condition, and when a stall would begin.
func (s *Store) Health(timeout time.Duration) (Health, Time) {
	sp := &s.space
	s.endFullness(0)
	h := Health{
		Failure: s.commit.failure, LowDisk: s.lowDisk(),
		NearlyFull: sp.full || s.nearlyFull(), Full: sp.full,
	}
	h.Refusing = h.LowDisk || sp.stuck
	stall := s.commit.cutAt.Add(timeout)
	if h.Stalled = s.commit.running && s.now >= stall; h.Stalled || !s.commit.running {
		stall = Forever
	}
	return h, stall
}

// Usage returns the bytes on disk, and how many there can be before a limit applies.
func (s *Store) Usage() (used, room int64) {
	sp := &s.space
	return sp.used, sp.used + min(sp.soft-sp.used, s.spareDisk())
}

// QueuedBytes adds up what the queues have on disk, before compression.
func (s *Store) QueuedBytes() (bytes int64) {
	for _, q := range s.queues {
		bytes += q.durable.Bytes
	}
	return bytes
}

// NextSeq returns the number that the next message will get.
func (s *Store) NextSeq() Seq { return s.nextSeq }

// LargestQueue returns the owner of the largest queue on disk among those that
// have had a message numbered since or later, or nil.
func (s *Store) LargestQueue(since Seq) (owner Owner) {
	var most int64
	for _, q := range s.queues {
		if q.end > since && q.durable.Bytes > most {
			owner, most = q.owner, q.durable.Bytes
		}
	}
	return owner
}
