package transport

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxOutboxChunks = 16
	// The streams share so many whole chunks for their output, so that clients that
	// stop reading hold little between them. The last ones are kept for streams that
	// have none, so that a few such clients do not slow the rest.
	sharedChunks = 256
	burstChunks  = 192
	// They share these for their input, so that clients that are not read hold little.
	sharedInboxes = 64
	// Past so many, a closed stream lingers only briefly: no account pays for its buffers.
	lingeringStreams = 64
	briefLinger      = lingerTime / 20
)

// A streamSet holds the streams that have joined and whose sockets are open.
type streamSet struct {
	lent    atomic.Int32 // whole chunks
	inboxes atomic.Int32 // the same
	closed  atomic.Int32 // members
	running sync.WaitGroup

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
	set.closed.Add(-1)
	set.running.Done()
}

// linger counts a member as closed, and returns how long it may take to go.
func (set *streamSet) linger() time.Duration {
	if set.closed.Add(1) > lingeringStreams {
		return briefLinger
	}
	return lingerTime
}

func (set *streamSet) list() []*stream {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.members))
}

// lendChunk returns a chunk for an outbox that has held already, or nil. An empty
// outbox always gets one. Only the core calls it, so no check can be overtaken.
func (set *streamSet) lendChunk(held int) *chunk {
	if held >= maxOutboxChunks || held > 0 && set.lent.Load() >= burstChunks {
		return nil
	}
	return borrowChunk(&set.lent, sharedChunks)
}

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
