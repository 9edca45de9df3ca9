package wal

import (
	"io"
	"os"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// JournalName is the journal's file, beside the segments.
const JournalName = "journal"

const (
	// ringBlocksMin leaves one good block while another is being written.
	ringBlocksMin = 2
	ringBlocksMax = 1024

	// unpackedBytesMax bounds the journal's copy in memory, and so a packed frame.
	// Compression gains little more from a longer one.
	unpackedBytesMax = 128 << 10
)

// journal is the ring that takes small commits. Overwriting a block changes
// nothing about the file that a sync has to write, so it costs only that block.
type journal struct {
	path         string
	disk         Disk
	blocksWanted int // Zero while there is no room to spare.
	unpackedMax  int

	file     *os.File // Nil if there was no room to create it.
	blocks   int
	head     int    // The block that the next commit takes.
	ordinal  int    // Of the next commit.
	unpacked []byte // Only ever appended to, for readers share it.
	sealed   bool   // It takes no more commits before it is packed.
	unfit    bool   // It is missing, damaged or failing, and takes none before it is renewed.
	refitDue bool   // Once it is empty.

	buf, compressed []byte
}

// load builds the block for a commit, and reports whether the journal can take it.
func (j *journal) load(generation, mark uint64, data []byte) bool {
	hasRoom := j.ordinal < j.blocks-1 && len(j.unpacked)+len(data) <= j.unpackedMax
	if j.sealed || j.unfit || !hasRoom || len(data) == 0 || len(data) > commitBytesMax {
		return false
	}
	b := block{generation: generation, ordinal: j.ordinal, ringBlocks: j.blocks, mark: mark, plainBytes: len(data), stored: data}
	if len(data) > blockDataBytes {
		var err error
		j.compressed, b.codec, err = appendStored(j.compressed[:0], data)
		if err != nil || len(j.compressed) > blockDataBytes {
			return false
		}
		b.stored = j.compressed
	}
	b.encode(j.buf, j.head)
	return true
}

// commit makes the loaded block durable.
func (j *journal) commit(generation uint64, data []byte) error {
	// After a failure, this also wipes a commit that may never reach the disk.
	defer j.markEnd(generation)
	_, err := j.file.WriteAt(j.buf, offsetOf(j.head))
	if err == nil {
		err = j.disk.SyncFile(j.file)
	}
	if err != nil {
		j.unfit, j.refitDue = true, true // The card may be bad just there.
		return err
	}
	j.unpacked = append(j.unpacked, data...)
	j.ordinal++
	j.head = (j.head + 1) % j.blocks
	return nil
}

// begin starts a generation, now that the one before is durable in a segment.
func (j *journal) begin(generation uint64) {
	j.unpacked, j.ordinal, j.sealed = nil, 0, false
	j.markEnd(generation)
}

// markEnd lets a later start tell damage to the last commit from a commit that
// was never finished. It is not synced: the next commit usually overwrites it in
// the page cache, and otherwise the kernel writes it within half a minute.
func (j *journal) markEnd(generation uint64) {
	if j.blocks > 0 {
		b := block{generation: generation, ordinal: j.ordinal, ringBlocks: j.blocks}
		b.encode(j.buf, j.head)
		_, _ = j.file.WriteAt(j.buf, offsetOf(j.head)) // No commit depends on it.
	}
}

// refit replaces a file that is unfit or has the wrong size with a blank one. It
// must hold no unpacked commit.
func (j *journal) refit(generation uint64) error {
	j.refitDue = false
	if !j.unfit && (j.blocksWanted == 0 || j.blocksWanted == j.blocks) {
		return nil
	}
	j.unfit = true // After a failure, the name may be the new file's already.
	blocks := max(j.blocksWanted, ringBlocksMin)
	err := atomicfile.Write(j.path, j.disk, func(draft *os.File) error { return writeBlankRing(draft, generation, blocks) })
	if err != nil {
		return err
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_ = closeIfOpen(j.file) // All that it held is in the segments.
	j.file, j.blocks, j.head, j.ordinal = file, blocks, 0, 0
	j.unfit = false
	return nil
}

// writeBlankRing writes end marks and not zeros, so that a bad block is always
// either the one that was being written, or damage.
func writeBlankRing(to io.Writer, generation uint64, blocks int) error {
	buf := make([]byte, BlockBytes)
	for place := range blocks {
		b := block{generation: generation, ringBlocks: blocks}
		b.encode(buf, place)
		if _, err := to.Write(buf); err != nil {
			return err
		}
		generation = 0 // Only the first is the ring's head.
	}
	return nil
}
