package store

import "time"

const (
	garbageScanInterval    = time.Second
	garbageScanEffortMax   = 20_000 // queues looked at in one turn
	segmentsMovedPerEffort = 32     // when one leaves the list
	compactionRunMax       = 8      // segments
	compactAfter           = 16     // segments' worth of disk; below that, garbage is not worth a write
	messageRecordSize      = 14     // about what a record adds to a message's own bytes
)

// garbageScan is one pass over the segments, a slice per turn, in search of space to
// reclaim. It uses only what is in memory.
type garbageScan struct {
	active   bool
	at       int
	effort   int
	garbage  int64
	heldBack int64 // garbage in segments that recovery would still replay
	found    bool
	nextAt   Time
}

func (s *Store) continueGarbageScan() Time {
	scan := &s.maintenance.scan
	if !scan.active {
		if !s.maintenance.garbage {
			return Forever
		}
		if due := scan.nextAt; s.now < due && !s.overSoftLimit() {
			return due
		}
		*scan, s.maintenance.garbage = garbageScan{active: true}, false
	}
	horizon, stop := s.horizon(), scan.effort+garbageScanEffortMax
	for scan.at < len(s.segments) {
		if scan.effort >= stop {
			return s.now
		}
		if !s.examine(horizon) {
			return Forever
		}
	}
	s.finishGarbageScan()
	return s.now
}

// examine deals with one segment, and reports whether the garbage scan can go on at once.
func (s *Store) examine(horizon uint64) bool {
	scan := &s.maintenance.scan
	seg := s.segments[scan.at]
	live, tight := s.estimateLive(seg), s.wantsReclaim()
	dead := seg.fileBytes - scale(seg.fileBytes, live, seg.recordBytes)
	scan.garbage += dead
	switch {
	case seg.id.index >= horizon:
		if scan.at < len(s.segments)-1 && s.mostlyDead(seg, live) {
			scan.heldBack += dead
		}
	case live == 0:
		s.dropSegment(seg)
		scan.effort += len(s.segments) / segmentsMovedPerEffort
		scan.found = true
		return true
	case !s.mostlyDead(seg, live):
	case tight && len(s.maintenance.obsolete) > 0:
		return false // There is room for one copy at a time.
	case tight || s.space.used > compactAfter*s.space.segmentBytes:
		s.compact(s.compactionRun(horizon))
		scan.found = true
	}
	scan.at++
	return !s.maintenance.busy
}

func (s *Store) finishGarbageScan() {
	m := &s.maintenance
	m.scan.active = false
	m.scan.nextAt = s.now.Add(max(garbageScanInterval, time.Duration(m.scan.effort)*time.Microsecond))
	// See what reclaiming brings before anything is dropped.
	if len(m.obsolete) > 0 {
		return
	} else if m.scan.found {
		s.rescan()
		return
	}
	garbage := m.scan.garbage + max(0, m.checkpointSurplus())
	if s.space.waste > 0 && s.QueuedBytes() <= s.space.queued/2 {
		s.space.waste = 0 // Queues that were small to begin with cannot free a tenth.
	}
	s.endFullness(garbage)
	switch {
	case !s.wantsReclaim():
	case m.checkpointPays(m.scan.heldBack):
		m.checkpointsOwed = 1
	case s.overSoftLimit():
		s.space.fullness = fullness{full: true, waste: min(garbage, s.space.soft/4), queued: s.QueuedBytes()}
		s.dropForSpace()
	}
}

// rescan follows reclaiming, if something depends on how much that brought.
func (s *Store) rescan() {
	s.maintenance.garbage = s.maintenance.garbage || s.wantsReclaim() || s.space.full
}

// horizon returns the index of the first segment that recovery would replay if
// it had to fall back on the older checkpoint. Those before it may go.
func (s *Store) horizon() uint64 {
	if len(s.maintenance.checkpoints) < 2 {
		return 0
	}
	older := s.maintenance.checkpoints[0].index
	if i := s.segments.holding(older); i >= 0 {
		return s.segments[i].id.index
	}
	return older
}

func (s *Store) mostlyDead(seg *segment, live int64) bool {
	whole := seg.recordBytes
	if seg.compactedEstimate > 0 {
		whole = min(whole, seg.compactedEstimate)
	}
	if s.overSoftLimit() {
		return live <= whole/5*4
	}
	return live <= whole/2
}

// compactionRun returns the mostly dead segment that the garbage scan is at, with the
// neighbours that fit in the same new file, so that small files do not pile up.
func (s *Store) compactionRun(horizon uint64) []*segment {
	first := s.maintenance.scan.at
	end, bytes := first, int64(0)
	if first > 0 && s.segments[first-1].fileBytes < s.space.segmentBytes/8 {
		first--
	}
	for ; end < len(s.segments) && end-first < compactionRunMax; end++ {
		seg := s.segments[end]
		live := s.estimateLive(seg)
		bytes += scale(seg.fileBytes, live, seg.recordBytes)
		if end > s.maintenance.scan.at && (seg.id.index >= horizon || !s.mostlyDead(seg, live) || bytes > s.space.segmentBytes) {
			break
		}
	}
	return s.segments[first:end]
}

// estimateLive guesses how many bytes of seg's records some queue still needs.
// It is zero only if there are certainly none.
func (s *Store) estimateLive(seg *segment) int64 {
	var live int64
	s.maintenance.scan.effort++
	for _, sp := range seg.spans {
		var needed int64
		for i := s.queueIndex(sp.first); i < len(s.queues) && s.queues[i].id <= sp.last && needed < sp.bytes; i++ {
			needed += s.queues[i].estimateNeed(seg, sp)
			s.maintenance.scan.effort++
		}
		live += min(needed, sp.bytes)
	}
	return live
}

func (q *Queue) estimateNeed(seg *segment, sp span) int64 {
	if q.durable.Count == 0 && !q.behind() || q.end <= seg.first {
		return 0
	}
	var need int64
	for i := q.flightFrom(seg.first); i < q.flight.Len() && q.flight.At(i).seq < seg.end; i++ {
		if e := q.flight.At(i); e.durable {
			need += int64(e.size) + messageRecordSize
		}
	}
	switch from, to := max(q.nextToSend, seg.first), min(q.end, seg.end); {
	case from >= to:
		return need
	case sp.first == sp.last:
		return sp.bytes
	default:
		// The span is shared, so take the queue's messages to be evenly spread.
		all := max(0, q.durable.Bytes+q.durable.Count*messageRecordSize)
		return need + 1 + scale(all, int64(to-from), int64(q.end-q.nextToSend))
	}
}

// scale returns n*part/whole, at most n, without overflow.
func scale(n, part, whole int64) int64 {
	if part >= whole {
		return n
	}
	return int64(float64(n) * float64(part) / float64(whole))
}
