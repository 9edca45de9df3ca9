package wal

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Journal is what [ReadJournal] found.
type Journal struct {
	// Unpacked is the commits that no frame holds, end to end, and Mark the last one's.
	Unpacked []byte
	Mark     uint64
	// Next is the index of the frame that the journal was to be packed into, so all
	// frames before it were once durable. It is 0 if nothing tells.
	Next uint64

	// Exists says that there is a file, of this many Bytes.
	Exists bool
	Bytes  int64
	// Lost says that commits are missing, or that too much is damaged to tell.
	Lost bool
	// Damage is the bad blocks, which need not have held anything.
	Damage []Damage
	// Torn says that the block after the last commit is bad. That is what a power
	// cut does, and is not counted as damage.
	Torn bool

	blocks, head, ordinal int
	oldest                uint64 // The generation that Unpacked starts with.
}

// ReadJournal reads the journal of the log in dir, whose frames end before index
// next. It changes nothing. If the last frames were lost, it also returns what
// the ring still holds of the commits that were packed into them.
func ReadJournal(dir string, next uint64) (Journal, error) {
	path := filepath.Join(dir, JournalName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Journal{}, nil
	} else if err != nil {
		return Journal{}, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	info, err := file.Stat()
	if err != nil {
		return Journal{}, err
	}
	j := Journal{Exists: true, Bytes: info.Size()}
	good, err := readRing(file, int(min(j.Bytes/BlockBytes, ringBlocksMax)), next)
	if err != nil {
		return Journal{}, err
	}
	if len(good) == 0 {
		j.Lost, j.Damage = true, []Damage{{Path: path, Length: j.Bytes, Tail: true}}
		return j, nil
	}
	j.findHead(good[len(good)-1])
	j.findDamage(path, good)
	j.gather(good, next)
	return j, nil
}

// placed is a block where it was found, with its data if that is still needed.
type placed struct {
	block
	place int
	data  []byte
}

// readRing returns the good blocks in the order in which they were written.
func readRing(file io.ReaderAt, blocks int, next uint64) (good []placed, err error) {
	var d decoder
	buf := make([]byte, BlockBytes)
	for place := range blocks {
		if _, err := file.ReadAt(buf, offsetOf(place)); errors.Is(err, syscall.EIO) {
			continue
		} else if err != nil {
			return nil, err
		}
		b, ok := parseBlock(buf, place)
		if !ok || b.ringBlocks > ringBlocksMax {
			continue
		}
		var data []byte
		if b.generation >= next {
			if data, err = d.decode(b.codec, b.stored, b.plainBytes); errors.Is(err, ErrDamaged) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		good = append(good, placed{b, place, bytes.Clone(data)})
	}
	slices.SortFunc(good, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.generation, b.generation), cmp.Compare(a.ordinal, b.ordinal))
	})
	return good, nil
}

func (j *Journal) findHead(newest placed) {
	j.Next, j.blocks, j.head, j.ordinal = newest.generation, newest.ringBlocks, newest.place, newest.ordinal
	if newest.generation == 0 {
		j.head = 0 // Of a blank ring.
	} else if newest.plainBytes > 0 {
		j.head = (j.head + 1) % j.blocks
		j.ordinal++
	}
}

// findDamage tells damage from a power cut, which tears only the ring's head.
func (j *Journal) findDamage(path string, good []placed) {
	sound := make([]bool, ringBlocksMax)
	for _, b := range good {
		sound[b.place] = true
	}
	j.Lost = !sound[j.head] && !sound[(j.head+1)%j.blocks]
	j.Torn = !sound[j.head] && !j.Lost
	for place := range j.blocks {
		if sound[place] || place == j.head && j.Torn {
			continue
		}
		if n := len(j.Damage); n > 0 && j.Damage[n-1].Offset+j.Damage[n-1].Length == offsetOf(place) {
			j.Damage[n-1].Length += BlockBytes
		} else {
			j.Damage = append(j.Damage, Damage{Path: path, Offset: offsetOf(place), Length: BlockBytes})
		}
	}
}

// gather joins the commits from generation next on, and checks that the newest
// generation has all of its own.
func (j *Journal) gather(good []placed, next uint64) {
	found := 0
	for _, b := range good {
		if len(b.data) == 0 {
			continue
		}
		j.oldest = cmp.Or(j.oldest, b.generation)
		j.Unpacked, j.Mark = append(j.Unpacked, b.data...), b.mark
		if b.generation == j.Next {
			found++
		}
	}
	j.Lost = j.Lost || j.Next >= next && found < j.ordinal
}

// Snapshot returns the files that stand for the journal in a copy of a log whose
// next frame has this index: a segment with its commits, if any, and a blank ring.
func Snapshot(next, mark uint64, unpacked []byte) (map[string][]byte, error) {
	files := make(map[string][]byte)
	if len(unpacked) > 0 {
		frame, err := new(encoder).encode(0, next, mark, unpacked)
		if err != nil {
			return nil, err
		}
		files[SegmentName(next)] = frame
		next++
	}
	var ring bytes.Buffer
	err := writeBlankRing(&ring, next, ringBlocksMin)
	files[JournalName] = ring.Bytes()
	return files, err
}
