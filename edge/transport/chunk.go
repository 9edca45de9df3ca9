package transport

import (
	"sync"
	"sync/atomic"
)

// A chunk is a buffer that is held only while bytes are moving. It grows as it
// fills, so a short message to many clients takes little.
type chunk struct {
	bytes []byte
	pool  *chunkPool
	lent  *atomic.Int32 // the count that it is in, if it is whole
}

type chunkPool struct {
	bytesMax int
	idle     sync.Pool
}

var (
	wholeChunks = chunkPool{bytesMax: 16 << 10} // the most that one TLS record holds
	smallChunks = chunkPool{bytesMax: 2 << 10}
)

// borrowChunk returns a whole chunk while fewer than limit are lent, and else a small one.
func borrowChunk(lent *atomic.Int32, limit int32) *chunk {
	pool := &wholeChunks
	if lent.Add(1) > limit {
		lent.Add(-1)
		pool, lent = &smallChunks, nil
	}
	c, ok := pool.idle.Get().(*chunk)
	if !ok {
		c = &chunk{pool: pool}
	}
	c.lent = lent
	return c
}

func (c *chunk) room() int { return c.pool.bytesMax - len(c.bytes) }

func (c *chunk) fill(p []byte) int {
	n := min(len(p), c.room())
	c.bytes = append(c.bytes, p[:n]...)
	return n
}

// free takes nil too.
func (c *chunk) free() {
	if c == nil {
		return
	}
	if c.lent != nil {
		c.lent.Add(-1)
	}
	c.bytes, c.lent = c.bytes[:0], nil
	c.pool.idle.Put(c)
}
