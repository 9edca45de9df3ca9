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

// Reserve returns a buffer with b's bytes to whose Data n more can be appended
// in place. It replaces b.
func (b *Buffer) Reserve(n int, budget *Budget) *Buffer {
	if b != nil && cap(b.Data)-len(b.Data) >= n {
		return b
	}
	// Growing in proportion keeps a run of small additions linear.
	class, capacity := SizeClass(b.Len() + max(n, b.Len()/2))
	var grown *Buffer
	if class < SizeClasses {
		grown, _ = bufferPools[class].Get().(*Buffer)
	}
	if grown == nil {
		grown = &Buffer{Data: make([]byte, 0, capacity)}
	}
	budget.Charge(int64(capacity))
	grown.Data = append(grown.Data, b.Bytes()...)
	b.Consume(b.Len(), budget)
	return grown
}

// Consume drops the first n bytes and returns b, or nil once it is used up.
func (b *Buffer) Consume(n int, budget *Budget) *Buffer {
	if b == nil {
		return nil
	}
	if b.start += n; b.start < len(b.Data) {
		return b
	}
	budget.Charge(-int64(cap(b.Data)))
	if class, _ := SizeClass(cap(b.Data)); class < SizeClasses {
		b.Data, b.start = b.Data[:0], 0
		bufferPools[class].Put(b)
	}
	return nil
}
