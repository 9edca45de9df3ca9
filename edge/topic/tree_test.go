package topic

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// heapGrowth returns how many more bytes are live after fill than before.
func heapGrowth(fill func()) int {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	fill()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int(int64(after.HeapAlloc) - int64(before.HeapAlloc))
}

func TestCostPerKeyIgnoresLevels(t *testing.T) {
	const count = 10_000
	for label, format := range map[string]string{
		"typical":      "dev/%d/cmd",
		"tiny levels":  "%d" + strings.Repeat("/", 127),
		"always forks": "%014b",
	} {
		keys := make([]string, count)
		for i := range keys {
			keys[i] = fmt.Sprintf(format, i)
		}
		var subscriptions Subscriptions[*int]
		var retained Retained[*int]
		perFilter := heapGrowth(func() {
			for _, key := range keys {
				subscriptions.Add(key, nil)
			}
		}) / count
		perName := heapGrowth(func() {
			for _, key := range keys {
				retained.Set(key, nil)
			}
		}) / count
		runtime.KeepAlive([]any{keys, &subscriptions, &retained})
		t.Logf("%s: %d bytes a filter, %d a name", label, perFilter, perName)
		if perFilter > 250 || perName > 200 {
			t.Errorf("%s: too large", label)
		}
	}
}

func TestOldKeysAreLetGo(t *testing.T) {
	long := strings.Repeat("x", 60_000)
	var tree Retained[int]
	grown := heapGrowth(func() {
		for i := range 100 {
			prefix := fmt.Sprint(i, "/")
			tree.Set(prefix+"b", 0)
			tree.Set(prefix+"a"+long, 0) // The fork borrows from this one.
			tree.Set(prefix+"c", 0)
			tree.Set(prefix+"a"+long, 1)
			tree.Delete(prefix + "a" + long)
		}
	})
	if countNames(&tree) != 200 || grown > 10*len(long) {
		t.Errorf("%d short names hold %d bytes", countNames(&tree), grown)
	}
}

func TestDeepestTrees(t *testing.T) {
	const depth = 3000
	name := strings.Repeat("/", maxBytes)
	var subscriptions Subscriptions[int]
	var retained Retained[int]
	subscriptions.Add(name, 0)
	subscriptions.Add(strings.Repeat("+/", maxBytes/2)+"#", 0)
	retained.Set(name, 0)
	for i := 1; i < depth; i++ {
		subscriptions.Add(name[:i]+"#", 0)
		retained.Set(name[:i], 0)
	}
	scanned := 0
	retained.Scan("#", "", 2*depth, func(int) bool { scanned++; return true })
	_, deleted := retained.Delete(name)
	if matched := len(subscriptions.Match([]byte(name), nil)); matched != depth+1 || scanned != depth || !deleted {
		t.Errorf("matched %d, scanned %d, deleted %v", matched, scanned, deleted)
	}
}

func countNames[V any](tree *Retained[V]) int { return len(slices.Collect(tree.All())) }
