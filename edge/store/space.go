package store

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

const (
	uncommittedBytesMax = 2 << 20
	segmentsMin         = 16 // in max_size
	freeCheckInterval   = 100 * time.Millisecond
	lowDiskPoll         = time.Second
)

// space is the store's use of the disk, against two limits. Past the soft one,
// queues give way. Past the hard one, nothing new is taken; the gap from there
// to the maximum size is for acknowledgements, compaction and a checkpoint.
type space struct {
	segmentBytes   int64 // fixed by Open, so a job may read it
	uncommittedMax int64
	used           int64
	soft, hard     int64
	setAside       int64
	copying        int64 // what a running compaction may take beyond the gap
	reserved       bool  // the reserve file exists

	free      int64
	freeUntil Time

	wanted  int64  // the size of a message that waits for room
	blocked *Queue // the largest queue, if it will not drop its oldest
	stuck   bool   // nothing may be dropped
	fullness
}

// segmentBytesFor keeps a small store from being only a few segments long.
func segmentBytesFor(maxSize int64) int64 { return min(max(maxSize/64, 16<<10), 512<<10) }

func (sp *space) reserveBytes() int64 { return 2 * sp.segmentBytes }

// Room is whether the store can take more.
type Room uint8

// The answers of Store.Room.
const (
	Free Room = iota
	// Busy clears by itself, once a commit or some maintenance has finished.
	Busy
	Full
)

// Room reports whether size more bytes can be stored.
func (s *Store) Room(size int) Room {
	sp := &s.space
	switch {
	case s.lowDisk(), int64(size) > sp.hard/2:
		return Full
	case sp.used+int64(size) > sp.hard:
		sp.full = true
		if int64(size) > sp.wanted {
			sp.wanted, s.maintenance.garbage = int64(size), true
		}
		if sp.stuck {
			return Full
		}
		return Busy
	case s.uncommittedWeight() >= sp.uncommittedMax, !s.Fits(size):
		if s.uncommittedWeight() > 0 { // Or it is a compaction that has the room.
			s.Flush()
		}
		return Busy
	default:
		return Free
	}
}

// Fits reports whether size more bytes, after all that waits for a commit, would
// leave the store within its limit.
func (s *Store) Fits(size int) bool { return int64(size) <= s.unclaimed() }

func (s *Store) unclaimed() int64 {
	return s.space.hard - s.space.used - s.space.copying - s.uncommittedWeight()
}

// claimForCopy returns how large a copy of so many bytes of files may get. The
// gap has room for an ordinary segment; a large message or commit makes longer ones.
func (s *Store) claimForCopy(bytes int64) int64 {
	sp := &s.space
	if sp.used > s.config.MaxSize {
		return bytes // The limit was lowered, and this is the way down to it.
	}
	ordinary := sp.segmentBytes + sp.uncommittedMax
	sp.copying = max(0, min(bytes-ordinary, s.unclaimed()/2))
	return ordinary + sp.copying
}

// HasCaughtUpRoom reports whether a message that will probably be consumed before it is
// written can join those that wait for a commit, although Room says Busy.
func (s *Store) HasCaughtUpRoom(size int) bool {
	return s.uncommittedWeight() < 2*s.space.uncommittedMax && s.Fits(size)
}

// Overloaded reports whether not even a will may join them. Those have room beyond what
// publishers can take, as they cannot be refused.
func (s *Store) Overloaded() bool { return s.uncommittedWeight() >= 3*s.space.uncommittedMax }

// RoomToMoveIn is Room for another queue's message, logged again for this one.
// That frees as much as it takes, though not at once, so a full store only slows
// it: moves may borrow a segment's worth of the working room. Past that, an empty
// queue may still have one, or the store could never drain.
func (q *Queue) RoomToMoveIn(size int) Room {
	s := q.store
	sp, m := &s.space, &s.maintenance
	reclaiming := m.busy || m.checkpointsOwed > 0 || len(m.obsolete) > 0
	switch room := s.Room(size); {
	case room == Free, room == Busy && s.HasCaughtUpRoom(size):
		return Free
	case room == Busy, reclaiming, s.uncommittedWeight() >= sp.segmentBytes:
		return Busy
	case int64(size) <= s.unclaimed()+sp.segmentBytes, q.Load().Count == 0 && s.now >= m.retryAt:
		return Free
	default:
		return Full
	}
}

// Congested reports whether even changes that need no room should wait.
func (s *Store) Congested() bool { return s.sessionWeight() >= s.space.uncommittedMax }

// spareDisk returns how far the file system is above the least that must stay
// free. It asks, which costs no I/O, at a limited rate.
func (s *Store) spareDisk() int64 {
	sp := &s.space
	if s.now >= sp.freeUntil {
		sp.free, sp.freeUntil = s.env.FreeBytes(string(s.dir)), s.now.Add(freeCheckInterval)
	}
	return sp.free - max(s.config.MinFree, 2*sp.segmentBytes+s.maintenance.nextCheckpointBytes())
}

func (s *Store) lowDisk() bool { return s.spareDisk() < 0 }

// wantsReclaim reports whether garbage should go now: before it causes a refusal on a disk
// that is filling up, or when it is what makes the store look nearly full.
func (s *Store) wantsReclaim() bool {
	misleads := s.nearlyFull() && s.maintenance.scan.garbage > s.space.used/2
	return s.overSoftLimit() || misleads || s.spareDisk() < compactAfter*s.space.segmentBytes
}

func (s *Store) nearlyFull() bool { return s.space.used >= s.config.MaxSize/5*4 }

func (s *Store) overSoftLimit() bool { return s.space.used+s.space.wanted > s.space.soft }

// measure recomputes use and limits after files or settings have changed.
func (s *Store) measure() {
	sp := &s.space
	blocks := func(bytes int64) int64 { return (bytes + wal.BlockBytes - 1) / wal.BlockBytes * wal.BlockBytes }
	// What is unpacked counts twice, for the room that packing may need.
	sp.used = sp.setAside + sp.reserveBytes() + sp.journalBytes() + int64(len(s.unpacked()))
	for _, seg := range s.segments {
		sp.used += blocks(seg.fileBytes)
	}
	for _, c := range s.maintenance.checkpoints {
		sp.used += blocks(c.bytes)
	}
	for _, f := range s.maintenance.obsolete {
		sp.used += blocks(f.bytes)
	}
	sp.freeUntil = 0
	s.setLimits()
}

func (s *Store) setLimits() {
	sp, m := &s.space, &s.maintenance
	// One commit can make a segment this much too long, and compaction may copy it.
	sp.uncommittedMax = min(uncommittedBytesMax, s.budget.Input.Max/3, s.config.MaxSize/16)
	// A new checkpoint is written beside two that will grow to its size.
	checkpoints := m.nextCheckpointBytes() + max(0, -m.checkpointSurplus())
	sp.hard = s.config.MaxSize - 3*sp.segmentBytes - sp.uncommittedMax - checkpoints
	sp.soft = sp.hard - max(sp.uncommittedMax/2, 2*sp.segmentBytes)
	if !s.overSoftLimit() {
		sp.wanted, sp.blocked, sp.stuck = 0, nil, false
	}
}

// spendReserve frees the space that was kept for when others fill the disk, so
// that acknowledgements can be recorded and the store can drain.
func (s *Store) spendReserve() {
	if s.space.reserved {
		s.space.reserved = false
		s.run(func() { _ = os.Remove(s.dir.file(reserveFile)) }, func() { s.commit.retryAt = s.now })
	}
	s.space.freeUntil = 0
}

// dropForSpace makes the largest queues give way. Maintenance calls it when the store is
// past its soft limit and nothing is left to reclaim.
func (s *Store) dropForSpace() {
	if slices.ContainsFunc(s.queues, func(q *Queue) bool { return q.bytesToDrop > 0 }) {
		return
	}
	sp, victims := &s.space, s.largestQueues()
	sp.blocked, sp.stuck = nil, true
	if len(victims) == 0 {
		return
	}
	if !victims[0].policy.DropOldest {
		sp.blocked = victims[0]
		return
	}
	sp.stuck = false
	// Queues count bytes before compression, and each counts a shared message.
	queued, onDisk := s.QueuedBytes(), int64(0)
	for _, seg := range s.segments {
		onDisk += seg.fileBytes
	}
	toFree := max(sp.segmentBytes/2, (sp.used+sp.wanted-sp.soft)/2)
	each := int64(float64(toFree)*float64(queued)/float64(max(onDisk, 1)))/int64(len(victims)) + 1
	for _, q := range victims {
		q.bytesToDrop = each
		q.shed()
	}
}

// largestQueues returns the largest queue, and after it those of about its size
// that drop their oldest. Abandoned sessions that do come first, if they hold
// enough to make a difference.
func (s *Store) largestQueues() []*Queue {
	var all, abandoned []*Queue
	var abandonedBytes int64
	for _, q := range s.queues {
		if !q.behind() && q.ready.Len() == 0 {
			continue
		}
		all = append(all, q)
		if !q.online && !q.policy.Spool && q.policy.DropOldest {
			abandoned = append(abandoned, q)
			abandonedBytes += q.durable.Bytes
		}
	}
	if abandonedBytes >= s.space.segmentBytes {
		all = abandoned
	}
	if len(all) == 0 {
		return nil
	}
	largest := slices.MaxFunc(all, func(a, b *Queue) int { return cmp.Compare(a.durable.Bytes, b.durable.Bytes) })
	peers := slices.DeleteFunc(all, func(q *Queue) bool {
		return q == largest || !q.policy.DropOldest || q.durable.Bytes < largest.durable.Bytes/8*7
	})
	return append([]*Queue{largest}, peers...)
}

// fullness is what the alarm goes by. Use of the disk rises and falls with
// garbage, so that alone would make it flap.
type fullness struct {
	full bool // queues or publishers had to give way, and little has been freed since

	// As of the last dropForSpace.
	waste  int64 // garbage that was not worth reclaiming even then
	queued int64
}

// endFullness ends the state once a tenth of the room is free, or is garbage that
// would go if the room were needed. garbage may be too low.
func (s *Store) endFullness(garbage int64) {
	if sp := &s.space; !s.overSoftLimit() && sp.used-garbage+sp.waste <= sp.soft/10*9 {
		sp.fullness = fullness{}
	}
}
