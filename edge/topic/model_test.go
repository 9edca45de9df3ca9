package topic

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// naiveMatch is section 4.7 of the standard, level by level.
func naiveMatch(filter, name string) bool {
	want, have := strings.Split(filter, "/"), strings.Split(name, "/")
	if strings.HasPrefix(name, "$") && (want[0] == "+" || want[0] == "#") {
		return false
	}
	for i, level := range want {
		if level == "#" {
			return true
		}
		if i == len(have) || level != "+" && level != have[i] {
			return false
		}
	}
	return len(want) == len(have)
}

// paths draws from few levels that are prefixes of each other and sort on both
// sides of the slash, so that trees fork in every way.
func paths(wildcards ...string) *rapid.Generator[string] {
	level := rapid.SampledFrom(append(wildcards, "a", "", "ab", "a!", "b", "$s", "é"))
	join := func(levels []string) string { return strings.Join(levels, "/") }
	return rapid.Map(rapid.SliceOfN(level, 1, 4), join).Filter(func(s string) bool { return CheckFilter(s) == nil })
}

func names() *rapid.Generator[string]   { return paths() }
func filters() *rapid.Generator[string] { return paths("+", "#") }

// everyPath lists all that are valid with up to depth of the given levels.
func everyPath(depth int, levels ...string) (valid []string) {
	for last := []string{""}; depth > 0; depth-- {
		var next []string
		for _, prefix := range last {
			for _, level := range levels {
				if CheckFilter(prefix+level) == nil {
					valid = append(valid, prefix+level)
				}
				next = append(next, prefix+level+"/")
			}
		}
		last = next
	}
	return valid
}

// checkShape fails if the tree holds a node that it does not need, or one out of place.
func checkShape[V any](t rapid.TB, n *node[V]) {
	if n.key != "" && !n.hasValue && len(n.edges) < 2 {
		t.Fatalf("node %q has no value and %d edges", n.key, len(n.edges))
	}
	for i, e := range n.edges {
		if !strings.HasPrefix(e.child.key, n.key+string([]byte{e.first})) || i > 0 && n.edges[i-1].first >= e.first {
			t.Fatalf("node %q is out of place under %q", e.child.key, n.key)
		}
		checkShape(t, e.child)
	}
}
