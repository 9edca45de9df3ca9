package transport

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// chunkBytes is the most that one TLS record holds.
	chunkBytes = 16 << 10
	// Every stream may have one chunk on its way out. To keep up with a burst it
	// may have up to maxOutboxChunks, borrowing from sharedChunks, so that
	// clients that stop reading hold little between them.
	maxOutboxChunks = 16
	sharedChunks    = 256
)

// A chunk is a buffer that is held only while bytes are moving. It grows as it
// fills, so a short message to many clients takes little.
type chunk struct{ bytes []byte }

var chunks sync.Pool

func newChunk() *chunk {
	if c, ok := chunks.Get().(*chunk); ok {
		return c
	}
	return new(chunk)
}

func (c *chunk) room() int { return chunkBytes - len(c.bytes) }

func (c *chunk) fill(p []byte) int {
	n := min(len(p), c.room())
	c.bytes = append(c.bytes, p[:n]...)
	return n
}

func (c *chunk) free() {
	c.bytes = c.bytes[:0]
	chunks.Put(c)
}

// A streamSet holds the streams that have joined and whose sockets are open.
type streamSet struct {
	borrowed atomic.Int32
	running  sync.WaitGroup

	mu      sync.Mutex
	members map[*stream]struct{}
}

func (set *streamSet) add(s *stream) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.members == nil {
		set.members = make(map[*stream]struct{})
	}
	set.members[s] = struct{}{}
	set.running.Add(1)
}

func (set *streamSet) remove(s *stream) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.members, s)
	set.running.Done()
}

func (set *streamSet) list() []*stream {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.members))
}

// borrowChunk is called only on the core, so the check cannot be overtaken.
func (set *streamSet) borrowChunk() bool {
	if set.borrowed.Load() >= sharedChunks {
		return false
	}
	set.borrowed.Add(1)
	return true
}

func (set *streamSet) returnChunk() { set.borrowed.Add(-1) }

// close lets streams linger until the deadline at most, then closes them all.
func (set *streamSet) close(deadline time.Time) {
	streams := set.list()
	for _, s := range streams {
		s.Close()
	}
	cutOff := time.AfterFunc(time.Until(deadline), func() {
		for _, s := range streams {
			s.abort()
		}
	})
	defer cutOff.Stop()
	set.running.Wait()
}
