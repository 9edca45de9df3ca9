package wal

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// compressBytesMin spares a quiet broker the encoder's 400 KiB: below it
	// there is little to find, and the card writes a whole block anyway.
	compressBytesMin = 1 << 10

	windowBytes = 64 << 10

	// keepBytesMax is the largest buffer that is kept for reuse.
	keepBytesMax = 256 << 10
)

// compressor serves the whole process, one frame at a time.
var compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(windowBytes),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false))
})

// encoder builds frames in a buffer that it reuses.
type encoder struct {
	buf    []byte
	header [headerBytesMax]byte
}

// encode returns the frame that holds data at offset, valid until the next call.
func (e *encoder) encode(offset int64, index, mark uint64, data []byte) ([]byte, error) {
	if len(data) > MaxFrameBytes {
		return nil, fmt.Errorf("%d bytes do not fit in a frame: the limit is %d", len(data), MaxFrameBytes)
	}
	// The header depends on the stored data, so that goes in first, after a gap.
	const gap = lengthBytesMax + headerBytesMax
	// Data that does not compress would otherwise regrow the buffer for each block.
	room := gap + len(data) + len(data)/256
	buf, codec, err := appendStored(slices.Grow(e.buf[:0], room)[:gap], data)
	if err != nil {
		return nil, err
	}
	if cap(buf) <= keepBytesMax {
		e.buf = buf
	}
	stored := buf[gap:]
	h := header{
		codec: codec, index: index, mark: mark,
		storedBytes: len(stored), plainBytes: len(data), dataCRC: checksum(offset, stored),
	}
	encoded := h.append(e.header[:0], offset)
	length := len(encoded) + len(stored)
	frame := buf[len(buf)-length-uvarintBytes(length):]
	copy(frame[binary.PutUvarint(frame, uint64(length)):], encoded)
	return frame, nil
}

// appendStored appends data, compressed if that saves at least a sixteenth.
func appendStored(dst, data []byte) ([]byte, codec, error) {
	if len(data) >= compressBytesMin {
		z, err := compressor()
		if err != nil {
			return nil, 0, fmt.Errorf("set up compression: %w", err)
		}
		packed := z.EncodeAll(data, dst)
		if len(packed)-len(dst) <= len(data)-len(data)/16 {
			return packed, codecZstd, nil
		}
		dst = packed[:len(dst)]
	}
	return append(dst, data...), codecNone, nil
}

// decoder unpacks the data of frames and blocks, into a buffer that it reuses.
type decoder struct {
	zstd *zstd.Decoder
	buf  []byte
}

// decode undoes appendStored. The result is valid until the next call.
func (d *decoder) decode(c codec, stored []byte, plainBytes int) (data []byte, err error) {
	if c == codecNone && len(stored) == plainBytes {
		return stored, nil
	} else if c != codecZstd {
		return nil, ErrDamaged
	}
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxMemory(MaxFrameBytes),
			zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, fmt.Errorf("set up decompression: %w", err)
		}
	}
	// With a little room to overshoot, zstd copies in whole words.
	const slack = 16
	d.buf = slices.Grow(d.buf[:0], plainBytes+slack)
	if data, err = d.zstd.DecodeAll(stored, d.buf); err != nil || len(data) != plainBytes {
		return nil, ErrDamaged
	}
	return data, nil
}
