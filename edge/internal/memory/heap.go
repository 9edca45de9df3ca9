package memory

import (
	"runtime"
	"runtime/metrics"
)

// The runtime gives an object over largestSmall whole pages, and any other a size class.
const largestSmall, pageBytes = 32 << 10, 8 << 10

// Allocated returns the most that the heap gives up for size bytes. An account must go by
// that wherever a client chooses the size.
func Allocated(size int) int {
	if size > largestSmall {
		return (size + pageBytes - 1) &^ (pageBytes - 1)
	}
	return min((size+size/5+15)&^15, largestSmall)
}

// Make returns an empty slice with room for size bytes. The collector's limit is soft, and
// buffers too large to pool can be dropped faster than it finds them. So one that would
// pass the limit waits for a collection.
func Make(size int) []byte {
	if size > 1<<largestShift && heapRoom() < int64(size) {
		runtime.GC()
	}
	return make([]byte, 0, size)
}

func heapRoom() int64 {
	s := [...]metrics.Sample{
		{Name: "/gc/gomemlimit:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(s[:])
	limit, mapped, released, free := s[0].Value.Uint64(), s[1].Value.Uint64(), s[2].Value.Uint64(), s[3].Value.Uint64()
	return int64(limit) - int64(mapped-released-free)
}

// Refilled returns now, which was built over the start of before, and clears the rest of
// that. Working space would otherwise keep something of each longer use alive.
func Refilled[T any](before, now []T) []T {
	if len(now) < len(before) {
		clear(before[len(now):])
	}
	return now
}
