package wal

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"
	"sync"
)

// MaxFrameBytes is the most data that one frame holds.
const MaxFrameBytes = 512 << 20

const (
	magic          = "\xb7\x4c"
	checksumBytes  = 4
	lengthBytesMax = binary.MaxVarintLen32
	headerBytesMax = len(magic) + 1 + 2*binary.MaxVarintLen64 + 2*binary.MaxVarintLen32 + 2*checksumBytes

	// indexMax leaves room to count on from any index found on disk.
	indexMax = math.MaxInt64
)

type codec byte

const (
	codecNone codec = iota
	codecZstd
)

// header is the part of a frame from the magic to the header CRC.
type header struct {
	codec       codec
	index, mark uint64
	storedBytes int
	plainBytes  int
	dataCRC     uint32
}

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// checksum ties data to the frame that starts at offset.
func checksum(offset int64, data []byte) uint32 {
	return crc32.Update(uint32(offset)^uint32(offset>>32), castagnoli(), data)
}

// append encodes h for a frame that starts at offset.
func (h *header) append(dst []byte, offset int64) []byte {
	start := len(dst)
	dst = append(dst, magic...)
	dst = append(dst, byte(h.codec))
	dst = binary.AppendUvarint(dst, h.index)
	dst = binary.AppendUvarint(dst, h.mark)
	dst = binary.AppendUvarint(dst, uint64(h.storedBytes))
	dst = binary.AppendUvarint(dst, uint64(h.plainBytes))
	dst = binary.LittleEndian.AppendUint32(dst, h.dataCRC)
	return binary.LittleEndian.AppendUint32(dst, checksum(offset, dst[start:]))
}

// parseHeader decodes and checks the header at the start of b, whose magic is at
// magicOffset in the file. The header alone says where its frame starts and
// ends, which is how a reader finds its feet again after damage.
func parseHeader(b []byte, magicOffset int64) (f Frame, ok bool) {
	size := len(magic) + 1
	if len(b) < size || string(b[:len(magic)]) != magic {
		return f, false
	}
	var fields [4]uint64
	for i := range fields {
		value, n := binary.Uvarint(b[size:])
		if n <= 0 {
			return f, false
		}
		fields[i] = value
		size += n
	}
	index, mark, stored, plain := fields[0], fields[1], fields[2], fields[3]
	size += 2 * checksumBytes
	if len(b) < size || index > indexMax || plain > MaxFrameBytes || stored > plain {
		return f, false
	}
	f.header = header{
		codec: codec(b[len(magic)]), index: index, mark: mark,
		storedBytes: int(stored), plainBytes: int(plain),
		dataCRC: binary.LittleEndian.Uint32(b[size-2*checksumBytes:]),
	}
	length := size + int(stored)
	f.Index, f.Mark = index, mark
	f.Offset, f.End = magicOffset-int64(uvarintBytes(length)), magicOffset+int64(length)
	covered := size - checksumBytes
	return f, binary.LittleEndian.Uint32(b[covered:]) == checksum(f.Offset, b[:covered])
}

func uvarintBytes(n int) int {
	return (bits.Len(uint(n)|1) + 6) / 7
}
