package topic

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// mirror is a tree beside a map that should hold the same. Each value is its name.
type mirror struct {
	tree  Retained[string]
	model map[string]bool
}

func drawMirror(t *rapid.T) *mirror {
	m := &mirror{model: map[string]bool{}}
	for range rapid.IntRange(0, 60).Draw(t, "changes") {
		m.change(t)
	}
	return m
}

func (m *mirror) change(t *rapid.T) {
	name := names().Draw(t, "name")
	had := m.model[name]
	if got, ok := m.tree.Get([]byte(name)); ok != had || ok && got != name {
		t.Fatalf("Get(%q) = %q, %v", name, got, ok)
	}
	var old string
	var found bool
	if rapid.IntRange(0, 2).Draw(t, "kind") == 2 {
		old, found = m.tree.Delete(name)
		delete(m.model, name)
	} else {
		old, found = m.tree.Set(name, name)
		m.model[name] = true
	}
	if found != had || had && old != name || countNames(&m.tree) != len(m.model) {
		t.Fatalf("changing %q gave %q, %v and left %d names", name, old, found, countNames(&m.tree))
	}
	checkShape(t, &m.tree.root)
}

func (m *mirror) matching(filter, after string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.model)), func(name string) bool {
		return name <= after || !naiveMatch(filter, name)
	})
}

func TestAllWhileDeleting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMirror(t)
		want := slices.Sorted(maps.Keys(m.model))
		var got, kept []string
		for name := range m.tree.All() {
			if got = append(got, name); rapid.Bool().Draw(t, "keep") {
				kept = append(kept, name)
			} else {
				m.tree.Delete(name)
			}
		}
		if left := slices.Collect(m.tree.All()); !slices.Equal(got, want) || !slices.Equal(left, kept) {
			t.Fatalf("got %q and left %q, want %q and %q", got, left, want, kept)
		}
		for range m.tree.All() {
			break // The runtime panics if All goes on.
		}
	})
}

func TestScanFromAnywhereWhileDeleting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMirror(t)
		for range 20 {
			filter, after := filters().Draw(t, "filter"), rapid.OneOf(rapid.Just(""), names()).Draw(t, "after")
			want := m.matching(filter, after)
			var got []string
			_, done := m.tree.Scan(filter, after, 1000, func(name string) bool {
				if got = append(got, name); rapid.Bool().Draw(t, "delete") {
					m.tree.Delete(name)
					delete(m.model, name)
				}
				return true
			})
			if !done || !slices.Equal(got, want) {
				t.Fatalf("Scan(%q, %q) = %q, %v; want %q", filter, after, got, done, want)
			}
		}
	})
}

// However a scan is sliced and whatever changes between the slices, each slice
// gives exactly the matches between where it began and where it resumes.
func TestScanInSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, filter := drawMirror(t), filters().Draw(t, "filter")
		for after, done := "", false; !done; m.change(t) {
			want, room := m.matching(filter, after), rapid.IntRange(1, 3).Draw(t, "room")
			var got []string
			var resume string
			resume, done = m.tree.Scan(filter, after, rapid.IntRange(0, 5).Draw(t, "effort"), func(name string) bool {
				got = append(got, name)
				return len(got) < room
			})
			want = slices.DeleteFunc(want, func(name string) bool { return !done && name > resume })
			if !slices.Equal(got, want) || len(got) > room || !done && resume <= after {
				t.Fatalf("from %q to %q: got %q, want %q", after, resume, got, want)
			}
			after = resume
		}
	})
}

func TestScanEffort(t *testing.T) {
	const siblings = 100_000
	var tree Retained[int]
	for i := range siblings {
		tree.Set(fmt.Sprintf("dev/%d/state", i), i)
	}
	for _, c := range []struct {
		filter                      string
		matches, minCalls, maxCalls int
	}{
		{"dev/77777/#", 1, 1, 1},
		{"other/#", 0, 1, 1},
		{"+/77777/+", 1, 1, 1},
		{"dev/+/none", 0, siblings / 100, 2 * siblings / 100},
		{"#", siblings, siblings / 100, 2 * siblings / 100},
	} {
		matches, calls := 0, 0
		for after, done := "", false; !done; calls++ {
			after, done = tree.Scan(c.filter, after, 100, func(int) bool { matches++; return true })
		}
		if matches != c.matches || calls < c.minCalls || calls > c.maxCalls {
			t.Errorf("%+v: got %d matches in %d calls", c, matches, calls)
		}
	}
}
