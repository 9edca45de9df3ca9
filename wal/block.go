package wal

import "encoding/binary"

const (
	// BlockBytes is what each commit takes of the journal: one page of the kernel,
	// and one block of a file system.
	BlockBytes = 4096

	blockHeaderBytes = 29
	blockDataBytes   = BlockBytes - blockHeaderBytes

	// commitBytesMax is the most data that is likely to compress into a block.
	commitBytesMax = 6 * BlockBytes
)

// block is one block of the journal. One with no data is an end mark: it says
// that all commits before its ordinal were durable when it was written.
type block struct {
	generation uint64 // The index of the frame that it will be packed into.
	ordinal    int    // How many commits of the generation came before.
	ringBlocks int
	mark       uint64
	codec      codec
	plainBytes int
	stored     []byte
}

// encode fills buf, which has BlockBytes, for the block's place in the ring.
func (b *block) encode(buf []byte, place int) {
	order := binary.LittleEndian
	used := order.AppendUint64(buf[:checksumBytes], b.generation)
	used = order.AppendUint16(used, uint16(b.ordinal))
	used = order.AppendUint16(used, uint16(b.ringBlocks))
	used = order.AppendUint64(used, b.mark)
	used = append(used, byte(b.codec))
	used = order.AppendUint16(used, uint16(len(b.stored)))
	used = order.AppendUint16(used, uint16(b.plainBytes))
	used = append(used, b.stored...)
	clear(buf[len(used):])
	order.PutUint32(buf, checksum(offsetOf(place), used[checksumBytes:]))
}

// parseBlock undoes encode. The result points into buf.
func parseBlock(buf []byte, place int) (b block, ok bool) {
	order := binary.LittleEndian
	end := blockHeaderBytes + int(order.Uint16(buf[25:]))
	if end > len(buf) || order.Uint32(buf) != checksum(offsetOf(place), buf[checksumBytes:end]) {
		return b, false
	}
	b = block{
		generation: order.Uint64(buf[4:]),
		ordinal:    int(order.Uint16(buf[12:])),
		ringBlocks: int(order.Uint16(buf[14:])),
		mark:       order.Uint64(buf[16:]),
		codec:      codec(buf[24]),
		plainBytes: int(order.Uint16(buf[27:])),
		stored:     buf[blockHeaderBytes:end],
	}
	return b, b.generation <= indexMax && place < b.ringBlocks && b.ordinal < b.ringBlocks
}

func offsetOf(place int) int64 { return int64(place) * BlockBytes }
