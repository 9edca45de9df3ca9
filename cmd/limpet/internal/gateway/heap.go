package gateway

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const (
	// gcPercent trades a little work for a smaller heap. A steady flow of messages
	// allocates nothing, so collections are rare anyway.
	gcPercent = 50
	// heapLimitMin keeps the collector from spinning under a tiny budget.
	heapLimitMin = 10 << 20
	// A release costs two collections, so it must be worth that and not come often.
	releaseMinBytes = 1 << 20
	releaseInterval = 5 * time.Second
)

// tuneCollector sets the garbage collector up for a small machine, unless the
// environment already has.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// heapLimit keeps garbage from taking the process past the broker's budget.
func (g *Gateway) heapLimit() int64 {
	// The rest of a cgroup's limit is for code and socket buffers.
	return max(heapLimitMin, min(g.broker.HeapBudget(), g.Config().CgroupLimit/4*3))
}

// followHeapLimit sets the collector's limit now and after each collection, until
// ctx ends. The limit cannot grow without the heap doing so, so that needs no timer.
func followHeapLimit(ctx context.Context, limit func() int64) {
	if os.Getenv("GOMEMLIMIT") != "" || ctx.Err() != nil {
		return
	}
	debug.SetMemoryLimit(limit())
	runtime.AddCleanup(new(*byte), func(struct{}) { followHeapLimit(ctx, limit) }, struct{}{})
}

// releaseWhenQuiet returns a function that has unused heap given back to the
// system. Left alone, the runtime would keep it until the next collection, which
// an idle broker does not cause.
func releaseWhenQuiet(ctx context.Context) func() {
	quiet := make(chan struct{}, 1)
	go func() {
		var releasedTo int64
		for {
			select {
			case <-ctx.Done():
				return
			case <-quiet:
			}
			if heldHeapBytes() >= releasedTo+releaseMinBytes {
				runtime.GC() // Pooled buffers survive one collection.
				debug.FreeOSMemory()
				releasedTo = heldHeapBytes()
				sleep.For(ctx, releaseInterval)
			}
		}
	}()
	return func() {
		select {
		case quiet <- struct{}{}:
		default:
		}
	}
}

// heldHeapBytes returns the heap that has not been given back, in use or not.
func heldHeapBytes() int64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapSys - stats.HeapReleased)
}
