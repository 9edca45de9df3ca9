package gateway

import (
	"context"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const (
	// gcPercent trades a little work for a smaller heap. A steady flow of messages
	// allocates nothing, so collections are rare anyway.
	gcPercent = 50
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
	if limit := cgroupLimit(os.DirFS("/")); limit != math.MaxInt64 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 4 * 3) // The rest is for code and socket buffers.
	}
}

// cgroupLimit returns the lowest memory limit of this process's control group
// and those above it, or math.MaxInt64.
func cgroupLimit(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		var mount string
		var files []string
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		switch controllers {
		case "":
			mount, files = "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		case "memory":
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		}
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(mount, group, file))
				if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					lowest = min(lowest, limit)
				}
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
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
