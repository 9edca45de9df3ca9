package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/limpet-mqtt/limpet/wal"
)

// recovery rebuilds the state from the newest good checkpoint and the log after
// it. It only reads, so it also serves to inspect a store.
type recovery struct {
	*image
	Damage
	dir    directory
	files  listing
	reader wal.Reader

	journal  wal.Journal
	unpacked summary // of the journal's commits

	nextIndex       uint64
	replayBytes     int64
	checkpoints     []checkpointFile // those to keep
	strays          []string         // files that the store does without
	recordsLost     bool             // of the log that had to be replayed
	damage          []wal.Damage     // the bytes behind the losses
	torn            []wal.Damage     // the bytes after the last good frame
	unfinishedBytes int64            // of a last commit that was torn, which is no loss
}

func recoverFrom(dir directory, found format) (*recovery, error) {
	files, err := dir.list()
	if err != nil {
		return nil, err
	}
	r := &recovery{dir: dir, files: files, nextIndex: 1}
	begun := r.files.dropUnused()
	broken, err := r.loadCheckpoint()
	if err != nil {
		return nil, err
	}
	if len(r.checkpoints) > 0 {
		err = r.replayFrom(r.nextIndex)
	} else {
		err = r.salvage(broken)
	}
	if err != nil {
		return nil, err
	}
	if len(r.checkpoints) == 0 && len(r.Losses) > 0 { // The log could not stand in for them.
		r.Losses, r.Harmless = append(r.Harmless, r.Losses...), nil
	}
	if r.journal, err = wal.ReadJournal(dir.file(logFolder), r.nextIndex); err != nil {
		return nil, err
	}
	r.judgeEnd(begun)
	before := len(r.Losses)
	r.replayJournal()
	r.judgeFormat(found)
	if len(r.Losses) > before {
		r.nextIndex++ // The journal will be mended, so a gap in the log must tell of this until a checkpoint.
	}
	r.recordsLost = len(r.Losses) > 0
	return r, r.reconcile()
}

// judgeEnd tells a last commit that was never finished from frames that are lost.
// begun is the index of the empty segment that the log ends in, if it does.
func (r *recovery) judgeEnd(begun uint64) {
	end := r.journal.Next
	if begun > r.nextIndex+1 { // The frame that was to fill the segment before may be unfinished.
		end = max(end, begun)
	}
	switch {
	case end <= r.nextIndex:
		for _, torn := range r.torn {
			r.unfinishedBytes += torn.Length
		}
		return
	case len(r.torn) > 0:
		r.Losses = append(r.Losses, lossOf(r.torn[0]))
	default:
		r.Losses = append(r.Losses, missingCommits(wal.SegmentName(r.nextIndex), r.nextIndex, end))
	}
	r.nextIndex = end
}

func (r *recovery) replayJournal() {
	j := &r.journal
	lost := r.apply(j.Unpacked, Seq(j.Mark), &r.unpacked) != nil || j.Lost
	r.damage = append(r.damage, j.Damage...)
	for _, d := range j.Damage {
		if lost {
			r.Losses = append(r.Losses, lossOf(d))
		} else {
			r.Harmless = append(r.Harmless, lossOf(d))
		}
	}
	if lost && len(j.Damage) == 0 {
		r.Losses = append(r.Losses, Loss{File: wal.JournalName, Problem: "commits are missing"})
	}
	if j.Torn {
		r.unfinishedBytes += wal.BlockBytes
	}
}

// judgeFormat looks for what a store of this format must have.
func (r *recovery) judgeFormat(found format) {
	switch {
	case found.damaged:
		r.add(Loss{File: formatFile, Problem: "damaged"}, false)
	case found.missing && (r.nextIndex > 1 || len(r.journal.Unpacked) > 0):
		r.add(Loss{File: formatFile, Problem: "missing"}, false)
	}
	switch {
	case r.journal.Exists, found.missing:
	case found.version >= journalFormat:
		r.Losses = append(r.Losses, Loss{File: wal.JournalName, Problem: "missing, with the last commits"})
	case r.nextIndex == 1 && len(r.Losses) == 0:
		r.Losses = append(r.Losses, Loss{File: logFolder, Problem: "nothing is left of the log"})
	}
}

// loadCheckpoint loads the newest that is whole, and returns those that are not.
// The log reaches back to the older of two, so one bad checkpoint costs nothing.
func (r *recovery) loadCheckpoint() (broken []checkpointFile, err error) {
	for i, c := range slices.Backward(r.files.checkpoints) {
		r.image = newImage()
		damage, err := r.scan(c.name(), 0, new(summary), nil)
		if err != nil {
			return nil, err
		}
		if len(damage) == 0 && r.ended {
			r.nextIndex, r.knownBelow = c.index, r.stamp.nextQueue
			r.checkpoints = slices.Clone(r.files.checkpoints[max(0, i-1) : i+1])
			r.checkpoints[len(r.checkpoints)-1].state = r.stateBytes()
			for _, old := range r.files.checkpoints[:max(0, i-1)] {
				r.strays = append(r.strays, old.name())
			}
			return broken, nil
		}
		r.Harmless = append(r.Harmless, badCheckpoint(c.name()))
		r.damage = append(r.damage, damage...)
		broken = slices.Insert(broken, 0, c)
	}
	r.image = newImage()
	return broken, nil
}

// scan applies the frames of a file from offset on, those that admit lets in if
// it is not nil. What the card cannot read counts as damage.
func (r *recovery) scan(name string, offset int64, in *summary, admit func(*wal.Frame) bool) ([]wal.Damage, error) {
	path := r.dir.logFile(name)
	var malformed []wal.Damage
	damage, err := r.reader.Scan(path, offset, -1, func(frame *wal.Frame) bool {
		offset = frame.End
		if data, err := frame.Data(); err == nil && (admit == nil || admit(frame)) && r.apply(data, Seq(frame.Mark), in) != nil {
			malformed = append(malformed, wal.Damage{Path: path, Offset: frame.Offset, Length: frame.End - frame.Offset})
		}
		return true
	})
	if errors.Is(err, syscall.EIO) {
		damage, err = append(damage, wal.Damage{Path: path, Offset: offset}), nil
	}
	return append(damage, malformed...), err
}

// replayFrom applies the log from the frame with this index on.
func (r *recovery) replayFrom(index uint64) error {
	first := 0
	for i, file := range r.files.segments {
		if file.id.generation == 0 && file.id.index <= index {
			first = i
		}
	}
	for _, file := range r.files.segments[first:] {
		if file.id.generation == 0 {
			if err := r.replay(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// replay applies what the state does not yet have of one segment of the log.
func (r *recovery) replay(file *segment) error {
	seg := r.segments.get(file.id)
	if seg.fileBytes >= file.fileBytes && file.id.index <= r.nextIndex {
		return nil
	}
	name, lossesBefore := file.id.name(), len(r.Losses)
	var gaps []Loss
	skipTo := func(index uint64) {
		if index > r.nextIndex {
			gaps = append(gaps, missingCommits(name, r.nextIndex, index))
			r.nextIndex = index
		}
	}
	skipTo(file.id.index)
	damage, err := r.scan(name, min(seg.fileBytes, file.fileBytes), &seg.summary, func(frame *wal.Frame) bool {
		if frame.Index < r.nextIndex {
			return false
		}
		skipTo(frame.Index)
		r.nextIndex++
		r.replayBytes += frame.End - frame.Offset
		seg.fileBytes = frame.End
		return true
	})
	if n := len(damage); n > 0 && damage[n-1].Tail && file == r.lastOfLog() {
		r.torn, damage = damage[n-1:], damage[:n-1]
	}
	r.noteDamage(seg, damage)
	if len(r.Losses) == lossesBefore {
		r.Losses = append(r.Losses, gaps...) // Otherwise the damage explains them.
	}
	return err
}

func missingCommits(file string, first, end uint64) Loss {
	return Loss{File: file, Problem: fmt.Sprintf("commits %d to %d are missing", first, end-1)}
}

func (r *recovery) lastOfLog() *segment {
	for _, file := range slices.Backward(r.files.segments) {
		if file.id.generation == 0 {
			return file
		}
	}
	return nil
}

func (r *recovery) noteDamage(seg *segment, damage []wal.Damage) {
	for _, d := range damage {
		seg.damageReported = true
		r.Losses, r.damage = append(r.Losses, lossOf(d)), append(r.damage, d)
	}
}

// salvage reads every file, and in their places what is left of the broken
// checkpoints. For a young store that has none, this is an ordinary replay.
func (r *recovery) salvage(broken []checkpointFile) error {
	r.ignoreSegments = true
	applyBrokenBefore := func(index uint64) error {
		for ; len(broken) > 0 && broken[0].index <= index; broken = broken[1:] {
			if _, err := r.scan(broken[0].name(), 0, new(summary), nil); err != nil {
				return err
			}
		}
		return nil
	}
	for _, file := range r.files.segments {
		// A checkpoint goes in before the segment that it falls in. Replaying the
		// few older records of that segment over it is harmless: the rest follow.
		err := applyBrokenBefore(r.endOf(file))
		if err == nil && file.id.generation > 0 {
			err = r.adopt(file)
		} else if err == nil {
			err = r.replay(file)
		}
		if err != nil {
			return err
		}
	}
	return applyBrokenBefore(math.MaxUint64)
}

// endOf returns the index at which the next file begins.
func (r *recovery) endOf(file *segment) uint64 {
	if i, _ := r.files.segments.find(file.id); i+1 < len(r.files.segments) {
		return r.files.segments[i+1].id.index
	}
	return math.MaxUint64
}

// adopt adds a file that the state does not list, for its messages alone.
func (r *recovery) adopt(file *segment) error {
	seg := r.segments.get(file.id)
	seg.fileBytes = file.fileBytes
	var sc scanner
	damage, err := sc.scan(source{path: r.dir.logFile(file.id.name()), fileBytes: file.fileBytes}, 0, 0, func(m *storedMessage, _ int64) bool {
		size := m.Size() + messageRecordSize
		r.applyMessage(m)
		seg.addMessage(m.seq, m.runs, size)
		seg.recordBytes += int64(size)
		return true
	})
	r.noteDamage(seg, damage)
	return err
}

// reconcile compares the state's list of segments with the files. A file that
// is not listed was about to be deleted, or was compaction's unfinished work,
// unless the record that listed it was lost.
func (r *recovery) reconcile() error {
	if !r.ignoreSegments {
		r.knownBelow = math.MaxUint64
	}
	for _, file := range r.files.segments {
		switch _, listed := r.segments.find(file.id); {
		case listed:
		case r.recordsLost:
			if err := r.adopt(file); err != nil {
				return err
			}
		default:
			r.strays = append(r.strays, file.id.name())
		}
	}
	var missing segments
	r.segments = slices.DeleteFunc(r.segments, func(seg *segment) bool {
		i, found := r.files.segments.find(seg.id)
		if !found || r.files.segments[i].fileBytes < seg.fileBytes {
			missing = append(missing, seg)
		}
		if found {
			seg.fileBytes = min(seg.fileBytes, r.files.segments[i].fileBytes)
		}
		return !found
	})
	for _, seg := range missing {
		r.add(Loss{File: seg.id.name(), Problem: "missing or cut short"}, r.isNeeded(seg))
	}
	for _, c := range r.files.checkpoints {
		if len(r.checkpoints) > 0 && c.index > r.checkpoints[len(r.checkpoints)-1].index {
			r.strays = append(r.strays, c.name())
		}
	}
	return nil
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
