package transport

import "testing"

func TestStreamsThatStopReadingHoldLittleBetweenThem(t *testing.T) {
	const streams = 2000
	var set streamSet
	var held []*chunk
	firstChunks, bytes := make([]int, streams), 0
	for i := range streams {
		for n := 0; ; n++ {
			c := set.lendChunk(n)
			if c == nil {
				break
			}
			if held, bytes = append(held, c), bytes+c.room(); n == 0 {
				firstChunks[i] = c.room()
			}
		}
	}
	if bytes > 8<<20 {
		t.Errorf("%d streams hold %d KiB", streams, bytes>>10)
	}
	if firstChunks[50] != wholeChunks.bytesMax || firstChunks[streams-1] == 0 {
		t.Errorf("behind 50 stalled streams one gets %d bytes, and the last gets %d", firstChunks[50], firstChunks[streams-1])
	}
	for _, c := range held {
		c.free()
	}
	if lent := set.lent.Load(); lent != 0 {
		t.Errorf("%d chunks are still counted", lent)
	}
}
