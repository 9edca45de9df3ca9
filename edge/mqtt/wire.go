package mqtt

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const maxVarintSize = 4

// parseVarint reads a variable byte integer (1.5.5). The size is 0 if none ends
// within data or within four bytes.
func parseVarint(data []byte) (value uint32, size int) {
	for i, b := range data[:min(len(data), maxVarintSize)] {
		if value |= uint32(b&0x7f) << (7 * uint(i)); b < 0x80 {
			return value, i + 1
		}
	}
	return 0, 0
}

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendUint16(dst []byte, n uint16) []byte { return binary.BigEndian.AppendUint16(dst, n) }

// appendField appends a string or binary data behind its length.
func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(appendUint16(dst, uint16(len(field))), field...)
}

// beginPacket appends the first byte of a packet and returns where its body
// starts, for insertLength.
func beginPacket(dst []byte, t Type) (packet []byte, body int) {
	return append(dst, byte(t)<<4|t.fixedFlags()), len(dst) + 1
}

// insertLength puts the length of dst[start:] in front of it. That costs a move
// and spares the rarer packets a second pass to add up their size.
func insertLength(dst []byte, start int) []byte {
	var length [maxVarintSize]byte
	return slices.Insert(dst, start, appendVarint(length[:0], len(dst)-start)...)
}

// bit returns mask if set, or else 0.
func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
