package gateway

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"
)

func TestTheHeapLimitFollowsTheBudget(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	var budget atomic.Int64
	budget.Store(1 << 40)
	followHeapLimit(t.Context(), budget.Load)
	for range 3 {
		want := budget.Add(1)
		for deadline := time.Now().Add(time.Minute); debug.SetMemoryLimit(-1) != want; runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatal("the limit has not followed")
			}
		}
	}
}

func TestHeapIsReleasedWhenQuiet(t *testing.T) {
	const burstBytes = 32 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // So that only the release frees it.
	onQuiet := releaseWhenQuiet(t.Context())
	debug.FreeOSMemory()
	before := heldHeapBytes()
	runtime.KeepAlive(make([]byte, burstBytes))
	if held := heldHeapBytes(); held < before+burstBytes/2 {
		t.Fatalf("the burst left only %d more bytes held", held-before)
	}
	onQuiet()
	for deadline := time.Now().Add(time.Minute); heldHeapBytes() >= before+burstBytes/2; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the burst's memory is still held")
		}
	}
}
