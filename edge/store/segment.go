package store

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/wal"
)

const compactedPrefix = "packed-"

// segmentID names a file of messages. Generation 0 was written by the log, and
// later ones by compaction, under the index of the first file that they replace.
type segmentID struct {
	index, generation uint64
}

func (id segmentID) name() string {
	if id.generation == 0 {
		return wal.SegmentName(id.index)
	}
	return fmt.Sprintf("%s%s-%d", compactedPrefix, wal.SegmentName(id.index), id.generation)
}

func parseSegmentID(name string) (segmentID, bool) {
	name, compacted := strings.CutPrefix(name, compactedPrefix)
	if !compacted {
		index, ok := wal.ParseSegmentName(name)
		return segmentID{index: index}, ok
	}
	name, suffix, _ := strings.Cut(name, "-")
	index, ok := wal.ParseSegmentName(name)
	generation, err := strconv.ParseUint(suffix, 10, 64)
	return segmentID{index, generation}, ok && err == nil && generation > 0
}

// compare orders files as they are read: a compacted one before any of its sources
// that a crash left behind.
func (id segmentID) compare(other segmentID) int {
	return cmp.Or(cmp.Compare(id.index, other.index), cmp.Compare(other.generation, id.generation))
}

// segment is all that memory holds about a file of messages.
type segment struct {
	id        segmentID
	fileBytes int64        // synced, and so safe to read
	journal   *journalTail // nil except in the newest
	summary
	// compactedEstimate is the estimate of live bytes just after compaction made
	// this file, when all of it was live. It shows how far estimates are off.
	compactedEstimate int64
	damageReported    bool
}

// segments is a list in reading order.
type segments []*segment

func (l segments) find(id segmentID) (int, bool) {
	return slices.BinarySearchFunc(l, id, func(s *segment, id segmentID) int { return s.id.compare(id) })
}

// holding returns the place of the log's own segment that a frame falls in, or -1.
func (l segments) holding(index uint64) int {
	for i, seg := range slices.Backward(l) {
		if seg.id.generation == 0 && seg.id.index <= index {
			return i
		}
	}
	return -1
}

// get returns the segment with this id, and adds it if it is new.
func (l *segments) get(id segmentID) *segment {
	i, found := l.find(id)
	if !found {
		*l = slices.Insert(*l, i, &segment{id: id})
	}
	return (*l)[i]
}

func (l *segments) remove(id segmentID) {
	if i, found := l.find(id); found {
		*l = slices.Delete(*l, i, i+1)
	}
}

// maxSpans bounds a summary. Past it, the spans that lie closest are joined, so
// that a summary may name too many queues but never too few.
const maxSpans = 16

// summary says whose messages a file holds, so that others can skip it.
type summary struct {
	first, end  Seq    // the messages lie in [first, end)
	recordBytes int64  // of all records, before compression
	spans       []span // ascending and disjoint
}

// span says that the queues first to last may have this many bytes of messages.
type span struct {
	first, last queueID
	bytes       int64
}

func (s *summary) addMessage(seq Seq, ranges []recipientRange, bytes int) {
	for i := range ranges {
		s.add(seq, seq+1, span{ranges[i].first, ranges[i].last, int64(bytes)})
	}
}

func (s *summary) merge(other *summary) {
	s.recordBytes += other.recordBytes
	for _, sp := range other.spans {
		s.add(other.first, other.end, sp)
	}
}

// add notes a span of messages in [first, end), which are newer than all so far.
func (s *summary) add(first, end Seq, added span) {
	if len(s.spans) == 0 {
		s.first = first
	}
	s.end = end
	i := 0
	for i < len(s.spans) && s.spans[i].last < added.first {
		i++
	}
	j := i
	for ; j < len(s.spans) && s.spans[j].first <= added.last; j++ {
		added = added.join(s.spans[j])
	}
	if j == i+1 { // As usual.
		s.spans[i] = added
		return
	}
	if s.spans = slices.Replace(s.spans, i, j, added); len(s.spans) > maxSpans {
		s.joinClosest()
	}
}

func (sp span) join(other span) span {
	return span{min(sp.first, other.first), max(sp.last, other.last), sp.bytes + other.bytes}
}

func (s *summary) joinClosest() {
	gap := func(i int) queueID { return s.spans[i+1].first - s.spans[i].last }
	at := 0
	for i := range len(s.spans) - 1 {
		if gap(i) < gap(at) {
			at = i
		}
	}
	s.spans = slices.Replace(s.spans, at, at+2, s.spans[at].join(s.spans[at+1]))
}

// mayHold reports whether queue id may have a message here at or after from.
func (s *summary) mayHold(id queueID, from Seq) bool {
	return from < s.end && slices.ContainsFunc(s.spans, func(sp span) bool { return sp.first <= id && id <= sp.last })
}
