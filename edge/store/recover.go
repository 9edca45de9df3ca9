package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/limpet-mqtt/limpet/wal"
)

// recovery rebuilds the state from the newest good checkpoint and the log after
// it. It only reads, so it also serves to inspect a store, and can go on after an
// error, of which it keeps the first.
type recovery struct {
	*image
	Damage
	dir    directory
	format format
	scanner
	err error

	// What the log's folder holds.
	segmentFiles    segments
	checkpointFiles []checkpointFile
	journal         wal.Journal
	unpacked        summary // of the journal's commits

	nextIndex       uint64
	replayBytes     int64
	checkpoints     []checkpointFile // those to keep
	strays          []string         // files that the store does without
	recordsLost     bool             // of the log that had to be replayed
	damage          []wal.Damage     // the bytes behind the losses
	torn            []wal.Damage     // the bytes after the last good frame
	unfinishedBytes int64            // of a last commit that was torn, which is no loss
}

func recoverFrom(dir directory, found format) (r *recovery, err error) {
	r = &recovery{dir: dir, format: found, nextIndex: 1}
	if r.segmentFiles, r.checkpointFiles, err = dir.list(); err != nil {
		return nil, err
	}
	begun := r.dropUnused()
	if r.loadCheckpoint() {
		r.replayLog()
	} else {
		r.salvage()
	}
	r.journal, err = wal.ReadJournal(dir.file(logFolder), r.nextIndex)
	r.err = cmp.Or(r.err, err)
	r.judgeEnd(begun)
	before := len(r.Losses)
	r.replayJournal()
	r.judgeFormat()
	if len(r.Losses) > before {
		r.nextIndex++ // The journal will be mended, so a gap in the log must tell of this until a checkpoint.
	}
	r.recordsLost = len(r.Losses) > 0
	r.reconcile()
	return r, r.err
}

// dropUnused leaves out the empty segments that the log ends in, and returns the
// index of the first, or zero. They are the log's own, to fill or to remove.
func (r *recovery) dropUnused() (index uint64) {
	for i, file := range slices.Backward(r.segmentFiles) {
		if file.fileBytes > 0 || file.id.generation > 0 {
			break
		}
		index, r.segmentFiles = file.id.index, r.segmentFiles[:i]
	}
	return index
}

// loadCheckpoint loads the newest that is whole, and reports whether there is one.
// The log reaches back to the older of two, so one bad checkpoint costs nothing.
func (r *recovery) loadCheckpoint() bool {
	for i, c := range slices.Backward(r.checkpointFiles) {
		r.image = newImage()
		damage := r.applyFile(c.name(), 0, new(summary), nil)
		if len(damage) > 0 || !r.ended {
			r.add(false, badCheckpoint(c.name()))
			r.damage = append(r.damage, damage...)
			continue
		}
		r.nextIndex, r.knownBelow = c.index, r.stamp.nextQueue
		r.checkpointFiles[i].state = r.stateBytes()
		r.checkpoints = slices.Clone(r.checkpointFiles[max(0, i-1) : i+1])
		for _, other := range r.checkpointFiles {
			if !slices.Contains(r.checkpoints, other) {
				r.strays = append(r.strays, other.name())
			}
		}
		return true
	}
	return false
}

// applyFile applies the frames of a file from offset on, those that admit lets in if
// it is not nil. What the card cannot read counts as damage.
func (r *recovery) applyFile(name string, offset int64, in *summary, admit func(*wal.Frame) bool) []wal.Damage {
	path := r.dir.logFile(name)
	var malformed []wal.Damage
	damage, err := r.reader.Scan(path, offset, -1, func(frame *wal.Frame) bool {
		offset = frame.End
		data, err := frame.Data()
		if err == nil && (admit == nil || admit(frame)) && r.apply(data, Seq(frame.Mark), in) != nil {
			malformed = append(malformed, wal.Damage{Path: path, Offset: frame.Offset, Length: frame.End - frame.Offset})
		}
		return true
	})
	if errors.Is(err, syscall.EIO) {
		damage, err = append(damage, wal.Damage{Path: path, Offset: offset}), nil
	}
	r.err = cmp.Or(r.err, err)
	return append(damage, malformed...)
}

// replayLog applies the log from the checkpoint on.
func (r *recovery) replayLog() {
	for _, file := range r.segmentFiles[max(0, r.segmentFiles.holding(r.nextIndex)):] {
		if file.id.generation == 0 {
			r.replay(file)
		}
	}
}

// salvage reads every file, and in their places what is left of the checkpoints,
// which are all broken. For a young store that has none, this is an ordinary replay.
func (r *recovery) salvage() {
	r.image = newImage()
	r.ignoreSegments = true
	files := r.segmentFiles
	read := func(file *segment) {
		if file.id.generation == 0 {
			r.replay(file)
		} else {
			r.adopt(file)
		}
	}
	for _, broken := range r.checkpointFiles {
		// A checkpoint goes in before the segment that it falls in. Replaying the
		// few older records of that segment over it is harmless: the rest follow.
		for ; len(files) > 1 && files[1].id.index < broken.index; files = files[1:] {
			read(files[0])
		}
		r.applyFile(broken.name(), 0, new(summary), nil)
	}
	for _, file := range files {
		read(file)
	}
	if len(r.Losses) > 0 { // The log could not stand in for the checkpoints.
		r.Losses, r.Harmless = append(r.Harmless, r.Losses...), nil
	}
}

// replay applies what the state does not yet have of one segment of the log.
func (r *recovery) replay(file *segment) {
	seg := r.segments.get(file.id)
	if seg.fileBytes >= file.fileBytes && file.id.index <= r.nextIndex {
		return
	}
	var gaps []Loss
	skipTo := func(index uint64) {
		if index > r.nextIndex {
			gaps = append(gaps, missingCommits(file.id.index, r.nextIndex, index))
			r.nextIndex = index
		}
	}
	skipTo(file.id.index)
	damage := r.applyFile(file.id.name(), min(seg.fileBytes, file.fileBytes), &seg.summary, func(frame *wal.Frame) bool {
		if frame.Index < r.nextIndex {
			return false
		}
		skipTo(frame.Index)
		r.nextIndex++
		r.replayBytes += frame.End - frame.Offset
		seg.fileBytes = frame.End
		return true
	})
	isLast := file == r.segmentFiles[r.segmentFiles.holding(math.MaxUint64)]
	if n := len(damage); n > 0 && damage[n-1].Tail && isLast {
		r.torn, damage = damage[n-1:], damage[:n-1]
	}
	if r.noteDamage(seg, damage); len(damage) == 0 {
		r.Losses = append(r.Losses, gaps...) // Otherwise the damage explains them.
	}
}

func missingCommits(segment, first, end uint64) Loss {
	return Loss{File: wal.SegmentName(segment), Problem: fmt.Sprintf("commits %d to %d are missing", first, end-1)}
}

func (r *recovery) noteDamage(seg *segment, damage []wal.Damage) {
	seg.damageReported = seg.damageReported || len(damage) > 0
	r.Losses = append(r.Losses, lossesOf(damage)...)
	r.damage = append(r.damage, damage...)
}

// adopt adds a file that the state does not list, for its messages alone.
func (r *recovery) adopt(file *segment) {
	seg := r.segments.get(file.id)
	seg.fileBytes = file.fileBytes
	damage, err := r.scan(r.dir.source(file), 0, func(m *storedMessage) bool {
		size := m.Size() + messageRecordSize
		r.applyMessage(m)
		seg.addMessage(m.seq, m.ranges, size)
		seg.recordBytes += int64(size)
		return true
	})
	r.noteDamage(seg, damage)
	r.err = cmp.Or(r.err, err)
}

// judgeEnd tells a last commit that was never finished from frames that are lost.
// begun is the index of the empty segment that the log ends in, if it does.
func (r *recovery) judgeEnd(begun uint64) {
	end := r.journal.Next
	if begun > r.nextIndex+1 { // The frame that was to fill the segment before may be unfinished.
		end = max(end, begun)
	}
	switch {
	case end > r.nextIndex && len(r.torn) > 0:
		r.add(true, lossesOf(r.torn)...)
	case end > r.nextIndex:
		r.add(true, missingCommits(r.nextIndex, r.nextIndex, end))
	case len(r.torn) > 0:
		r.unfinishedBytes = r.torn[0].Length
	}
	r.nextIndex = max(r.nextIndex, end)
}

func (r *recovery) replayJournal() {
	j := &r.journal
	lost := r.apply(j.Unpacked, Seq(j.Mark), &r.unpacked) != nil || j.Lost
	r.damage = append(r.damage, j.Damage...)
	r.add(lost, lossesOf(j.Damage)...)
	if lost && len(j.Damage) == 0 {
		r.add(true, Loss{File: wal.JournalName, Problem: "commits are missing"})
	}
	if j.Torn {
		r.unfinishedBytes += wal.BlockBytes
	}
}

// judgeFormat looks for what a store of its format must have.
func (r *recovery) judgeFormat() {
	switch {
	case r.format.damaged:
		r.add(false, Loss{File: formatFile, Problem: "damaged"})
	case r.format.missing && (r.nextIndex > 1 || len(r.journal.Unpacked) > 0):
		r.add(false, Loss{File: formatFile, Problem: "missing"})
	}
	switch {
	case r.journal.Exists, r.format.missing:
	case r.format.version >= journalFormat:
		r.add(true, Loss{File: wal.JournalName, Problem: "missing, with the last commits"})
	case r.nextIndex == 1 && len(r.Losses) == 0:
		r.add(true, Loss{File: logFolder, Problem: "nothing is left of the log"})
	}
}

// reconcile compares the state's list of segments with the files. A file that
// is not listed was about to be deleted, or was compaction's unfinished work,
// unless the record that listed it was lost.
func (r *recovery) reconcile() {
	if !r.ignoreSegments {
		r.knownBelow = math.MaxUint64
	}
	for _, file := range r.segmentFiles {
		switch _, listed := r.segments.find(file.id); {
		case listed:
		case r.recordsLost:
			r.adopt(file)
		default:
			r.strays = append(r.strays, file.id.name())
		}
	}
	r.segments = slices.DeleteFunc(r.segments, func(seg *segment) bool {
		i, found := r.segmentFiles.find(seg.id)
		if !found || r.segmentFiles[i].fileBytes < seg.fileBytes {
			r.add(r.isNeeded(seg), Loss{File: seg.id.name(), Problem: "missing or cut short"})
		}
		if found {
			seg.fileBytes = min(seg.fileBytes, r.segmentFiles[i].fileBytes)
		}
		return !found
	})
}

// isNeeded reports whether some queue may yet read a message in seg. Once replay is
// over, that is all that a segment is for.
func (r *recovery) isNeeded(seg *segment) bool {
	for id, session := range r.sessions {
		if q := session.Queue; q.durable.Count > 0 && seg.first < q.end && seg.mayHold(id, q.floor()) {
			return true
		}
	}
	return false
}
