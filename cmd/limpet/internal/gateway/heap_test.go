package gateway

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/fstest"
	"time"
)

func TestCgroupLimit(t *testing.T) {
	cases := map[string]struct {
		files map[string]string
		want  int64
	}{
		"no control groups": {nil, math.MaxInt64},
		"unlimited": {map[string]string{
			"proc/self/cgroup":           "0::/a\n",
			"sys/fs/cgroup/a/memory.max": "max\n",
		}, math.MaxInt64},
		"a parent is tighter": {map[string]string{
			"proc/self/cgroup": "0::/system.slice/limpet.service\n",
			"sys/fs/cgroup/system.slice/limpet.service/memory.max": "8000\n",
			"sys/fs/cgroup/system.slice/memory.high":               "5000\n",
		}, 5000},
		"version 1, seen from inside a container": {map[string]string{
			"proc/self/cgroup":                           "5:cpu,cpuacct:/box\n4:memory:/box\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "67108864\n",
		}, 64 << 20},
	}
	for name, c := range cases {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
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
