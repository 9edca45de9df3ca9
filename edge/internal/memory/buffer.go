package memory

import (
	"math/bits"
	"sync"
)

const (
	smallestShift = 6  // 64 bytes
	largestShift  = 17 // 128 KiB; larger buffers are left to the collector

	// SizeClasses is the number of buffer sizes that are worth pooling.
	SizeClasses = largestShift - smallestShift + 1

	// Allowance is the largest Buffer that costs its account nothing. A connection
	// has paid for two from State, so small packets flow whatever others hold.
	Allowance = 512
)

// SizeClass returns the smallest class that holds size bytes, and its capacity.
// A class of SizeClasses or more is not pooled, and fits exactly.
func SizeClass(size int) (class, capacity int) {
	if size > 1<<largestShift {
		return SizeClasses, size
	}
	class = bits.Len(uint(max(size, 1)-1) >> smallestShift)
	return class, 1 << (class + smallestShift)
}

var bufferPools [SizeClasses]sync.Pool

// Buffer is bytes on their way into or out of a connection. A nil *Buffer is
// empty, so that an idle connection holds none.
type Buffer struct {
	Data  []byte // Data[start:] is still to be used
	start int
}

// Bytes returns what has not been consumed.
func (b *Buffer) Bytes() []byte {
	if b == nil {
		return nil
	}
	return b.Data[b.start:]
}

// Len returns the length of Bytes.
func (b *Buffer) Len() int { return len(b.Bytes()) }

// Spare returns how many bytes can be appended to Data in place.
func (b *Buffer) Spare() int {
	if b == nil {
		return 0
	}
	return cap(b.Data) - len(b.Data)
}

// Cost returns what an account is charged for a buffer of this size.
func Cost(size int) int64 {
	if size <= Allowance {
		return 0
	}
	_, capacity := SizeClass(size)
	return int64(capacity)
}

// Cost returns what its account is charged for b.
func (b *Buffer) Cost() int64 {
	if b == nil {
		return 0
	}
	return Cost(cap(b.Data))
}

// SizeFor returns the size to which b should grow for n more bytes. Doubling
// keeps a run of small additions linear.
func (b *Buffer) SizeFor(n int) int {
	if size := b.Len() + n; size <= Allowance {
		return size
	}
	return b.Len() + max(n, b.Len())
}

// Resize returns a buffer with b's bytes and room for size in all. It replaces b.
func (b *Buffer) Resize(size int, account *Account) *Buffer {
	class, capacity := SizeClass(size)
	var resized *Buffer
	if class < SizeClasses {
		resized, _ = bufferPools[class].Get().(*Buffer)
	}
	if resized == nil {
		resized = &Buffer{Data: Make(capacity)}
	}
	account.Charge(resized.Cost())
	resized.Data = append(resized.Data, b.Bytes()...)
	b.Consume(b.Len(), account)
	return resized
}

// Consume drops the first n bytes and returns b, or nil once it is used up.
func (b *Buffer) Consume(n int, account *Account) *Buffer {
	if b == nil {
		return nil
	}
	if b.start += n; b.start < len(b.Data) {
		return b
	}
	account.Charge(-b.Cost())
	if class, _ := SizeClass(cap(b.Data)); class < SizeClasses {
		b.Data, b.start = b.Data[:0], 0
		bufferPools[class].Put(b)
	}
	return nil
}
