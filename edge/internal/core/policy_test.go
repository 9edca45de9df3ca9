package core

import "testing"

func TestMatchPattern(t *testing.T) {
	for _, c := range []struct {
		pattern, id string
		want        bool
	}{
		{"app", "app", true}, {"app", "app-1", false}, {"app-*", "app-", true}, {"app-*", "my-app-1", false},
		{"*-db", "a/b-db", true}, {"a*a", "a", false}, {"a*b*c", "abbcbc", true}, {"a*b*c", "acb", false},
		{"*", "", true}, {"a?[b]", "a?[b]", true},
	} {
		if got := matchPattern(c.pattern, c.id); got != c.want {
			t.Errorf("%q against %q: got %v", c.pattern, c.id, got)
		}
	}
}
