package topic

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSubscriptionsAgainstAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree Subscriptions[string]
		var list []*Entry[string]
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, filter := range rapid.SliceOfN(filters(), 1, 4).Draw(t, "filters") {
					list = append(list, tree.Add(filter, filter))
				}
			},
			"remove": func(t *rapid.T) {
				if len(list) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(list)-1).Draw(t, "index")
				tree.Remove(list[i])
				tree.Remove(list[i]) // The second time does nothing.
				list = slices.Delete(list, i, i+1)
			},
			"": func(t *rapid.T) {
				checkShape(t, &tree.root)
				name := names().Draw(t, "name")
				want := slices.DeleteFunc(slices.Clone(list), func(e *Entry[string]) bool { return !naiveMatch(e.Value, name) })
				got := tree.Match([]byte(name), nil)
				// Stable sorts keep the order of age under each filter.
				slices.SortStableFunc(want, func(a, b *Entry[string]) int { return strings.Compare(a.Value, b.Value) })
				slices.SortStableFunc(got, func(a, b *Entry[string]) int { return strings.Compare(filterOf(a), filterOf(b)) })
				if !slices.Equal(got, want) {
					t.Fatalf("Match(%q) gave %d entries, want %d, in order", name, len(got), len(want))
				}
			},
		})
	})
}

func TestMatchOrderDoesNotDependOnHistory(t *testing.T) {
	all := everyPath(3, "a", "+", "#")
	order := func() (matched []string) {
		var tree Subscriptions[int]
		for _, filter := range all {
			tree.Add(filter, 0)
		}
		for _, e := range tree.Match([]byte("a/a"), nil) {
			matched = append(matched, filterOf(e))
		}
		return matched
	}
	first := order()
	slices.Reverse(all)
	if second := order(); len(first) != 11 || !slices.Equal(first, second) {
		t.Errorf("got %q, then %q", first, second)
	}
}

func TestManyValuesUnderOneFilter(t *testing.T) {
	var tree Subscriptions[int]
	for i := range 50_000 {
		tree.Add("all/#", i)
	}
	entries := tree.Match([]byte("all"), nil)
	if len(entries) != 50_000 {
		t.Fatalf("matched %d", len(entries))
	}
	for _, e := range slices.Backward(entries) {
		tree.Remove(e)
	}
	if len(tree.root.edges) != 0 || entries[7].Value != 7 || filterOf(entries[7]) != "" {
		t.Errorf("left %d edges and entry %+v", len(tree.root.edges), entries[7])
	}
}

// filterOf returns the filter that e is under, or "" once it has been removed.
func filterOf[V any](e *Entry[V]) string {
	if e.node == nil {
		return ""
	}
	return e.node.key
}
