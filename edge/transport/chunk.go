package transport

import "sync"

// A chunk is a buffer that is held only while bytes are moving. It grows as it
// fills, so a short message to many clients takes little.
type chunk struct {
	bytes []byte
	pool  *chunkPool
}

type chunkPool struct {
	bytesMax int
	idle     sync.Pool
}

var (
	wholeChunks = chunkPool{bytesMax: 16 << 10} // the most that one TLS record holds
	smallChunks = chunkPool{bytesMax: 2 << 10}
)

func (p *chunkPool) get() *chunk {
	if c, ok := p.idle.Get().(*chunk); ok {
		return c
	}
	return &chunk{pool: p}
}

func (c *chunk) room() int { return c.pool.bytesMax - len(c.bytes) }

func (c *chunk) fill(p []byte) int {
	n := min(len(p), c.room())
	c.bytes = append(c.bytes, p[:n]...)
	return n
}

func (c *chunk) free() {
	c.bytes = c.bytes[:0]
	c.pool.idle.Put(c)
}
