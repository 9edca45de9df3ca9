package topic

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		clause, text string
		name, filter error
	}{
		{"4.7.3 only a slash", "/", nil, nil},
		{"4.7.3 spaces", "a b/ ", nil, nil},
		{"4.7.2 dollar", "$SYS/x", nil, nil},
		{"1.5.4 every length of rune", "aé\ufffd\ufeff𪛔", nil, nil},
		{"MQTT-4.7.3-1 empty", "", errEmpty, errEmpty},
		{"MQTT-4.7.3-2 NUL", "a\x00", errNUL, errNUL},
		{"MQTT-4.7.3-3 longest", strings.Repeat("a", maxBytes), nil, nil},
		{"MQTT-4.7.3-3 too long", strings.Repeat("a", maxBytes+1), errTooLong, errTooLong},
		{"MQTT-1.5.4-1 surrogate", "\xed\xa0\x80", errNotUTF8, errNotUTF8},
		{"MQTT-1.5.4-1 cut rune", "a\xc3", errNotUTF8, errNotUTF8},
		{"MQTT-4.7.0-1 wildcards", "+/a/+/#", errWildcard, nil},
		{"MQTT-4.7.1-1 # alone", "#", errWildcard, nil},
		{"MQTT-4.7.1-1 # in a level", "a#", errWildcard, errHash},
		{"MQTT-4.7.1-1 # not last", "a/#/b", errWildcard, errHash},
		{"MQTT-4.7.1-2 + behind text", "a+", errWildcard, errPlus},
		{"MQTT-4.7.1-2 + before text", "a/+b", errWildcard, errPlus},
	} {
		if got := CheckName([]byte(c.text)); !errors.Is(got, c.name) {
			t.Errorf("%s: CheckName = %v, want %v", c.clause, got, c.name)
		}
		if got := CheckFilter(c.text); !errors.Is(got, c.filter) {
			t.Errorf("%s: CheckFilter = %v, want %v", c.clause, got, c.filter)
		}
	}
}

func TestSplitShared(t *testing.T) {
	for _, c := range []struct {
		filter, group, inner string
		err                  error
	}{
		{"a/#", "", "a/#", nil},
		{"$share", "", "$share", nil},
		{"$shared/g/a", "", "$shared/g/a", nil},
		{"$share/g/a/#", "g", "a/#", nil},
		{"$share/g//", "g", "/", nil},
		{"$share/", "", "", errSharedGroup},
		{"$share//a", "", "", errSharedGroup},
		{"$share/+/a", "", "", errSharedGroup},
		{"$share/g#/a", "", "", errSharedGroup},
		{"$share/g", "", "", errSharedInner},
		{"$share/g/", "", "", errSharedInner},
	} {
		if group, inner, err := SplitShared(c.filter); group != c.group || inner != c.inner || !errors.Is(err, c.err) {
			t.Errorf("SplitShared(%q) = %q, %q, %v", c.filter, group, inner, err)
		}
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		clause, filter, name string
		want                 bool
	}{
		{"4.7.1.2 # takes the parent", "a/#", "a", true},
		{"4.7.1.2 # takes any depth", "a/#", "a/b/c", true},
		{"4.7.1.2 the parent is a whole level", "a/#", "ab", false},
		{"4.7.1.3 + takes one level", "a/+", "a/b/c", false},
		{"4.7.1.3 + does not take the parent", "a/+", "a", false},
		{"4.7.1.3 + takes an empty level", "+/+", "/a", true},
		{"4.7.3 a trailing slash counts", "a/", "a", false},
		{"4.7.3 case counts", "A", "a", false},
		{"MQTT-4.7.2-1 # skips $", "#", "$SYS/a", false},
		{"MQTT-4.7.2-1 + skips $", "+/a", "$SYS/a", false},
		{"4.7.2 $ can be asked for", "$SYS/#", "$SYS/a", true},
		{"4.7.2 only a leading $ is special", "a/+", "a/$b", true},
	} {
		if got := Match(c.filter, c.name); got != c.want {
			t.Errorf("%s: Match(%q, %q) = %v", c.clause, c.filter, c.name, got)
		}
	}
}

// The names go one level deeper than the filters and have a level that no filter
// names, so any difference between two filters has a witness among them.
func TestFiltersAsSetsOfNames(t *testing.T) {
	all, universe := everyPath(3, "a", "", "$s", "+", "#"), everyPath(4, "a", "", "$s", "z")
	sets := make([][]bool, len(all))
	for i, filter := range all {
		for _, name := range universe {
			want := naiveMatch(filter, name)
			if Match(filter, name) != want {
				t.Fatalf("Match(%q, %q) = %v", filter, name, !want)
			}
			sets[i] = append(sets[i], want)
		}
	}
	for i, a := range all {
		for j, b := range all {
			overlap, covers := false, true
			for k := range universe {
				overlap = overlap || sets[i][k] && sets[j][k]
				covers = covers && (sets[i][k] || !sets[j][k])
			}
			if Overlap(a, b) != overlap || Covers(a, b) != covers {
				t.Errorf("%q, %q: want Overlap %v, Covers %v", a, b, overlap, covers)
			}
		}
	}
}

func TestLookupsDoNotAllocate(t *testing.T) {
	text := "plant/température/" + strings.Repeat("long", 20)
	name := []byte(text)
	var subscriptions Subscriptions[int]
	var retained Retained[int]
	for _, filter := range []string{"#", "plant/+/+", text} {
		subscriptions.Add(filter, 1)
	}
	retained.Set(text, 1)
	into := make([]*Entry[int], 0, 3)
	for label, right := range map[string]func() bool{
		"CheckName":           func() bool { return CheckName(name) == nil },
		"Match":               func() bool { return Match("plant/+/#", name) },
		"Covers and Overlap":  func() bool { return Covers("#", text) && Overlap("+/+/+", text) },
		"Subscriptions.Match": func() bool { return len(subscriptions.Match(name, into)) == 3 },
		"Retained.Get":        func() bool { _, ok := retained.Get(name); return ok },
		"Retained.Set again":  func() bool { _, ok := retained.Set(text, 2); return ok },
	} {
		if allocations := testing.AllocsPerRun(100, func() { right() }); allocations != 0 || !right() {
			t.Errorf("%s: %v allocations, right answer: %v", label, allocations, right())
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("a/+/#", "a/#", "a/b")
	f.Add("#", "$s/+", "$s/")
	f.Add("+/", "/#", "/")
	f.Add("a#+", "", "+\xff")
	f.Fuzz(func(t *testing.T, a, b, name string) {
		// Invalid input goes through everything too, to show that nothing panics.
		var subscriptions Subscriptions[int]
		var retained Retained[int]
		subscriptions.Add(a, 0)
		subscriptions.Remove(subscriptions.Add(b, 0))
		retained.Set(name, 0)
		scanned := false
		retained.Scan(a, "", maxBytes, func(int) bool { scanned = true; return true })
		found := len(subscriptions.Match([]byte(name), nil)) == 1
		matched, overlap, covers := Match(a, name), Overlap(a, b), Covers(a, b)

		valid := name != "" && len(name) <= maxBytes && utf8.ValidString(name) && !strings.ContainsAny(name, "\x00+#")
		if (CheckName(name) == nil) != valid || Levels(name) != strings.Count(name, "/")+1 {
			t.Fatalf("CheckName = %v, Levels = %d", CheckName(name), Levels(name))
		}
		if !valid || CheckFilter(a) != nil {
			return
		}
		if want := naiveMatch(a, name); matched != want || found != want || scanned != want {
			t.Fatalf("Match %v, Subscriptions %v, Retained %v; want %v", matched, found, scanned, want)
		}
		if CheckFilter(b) == nil && naiveMatch(b, name) && (matched && !overlap || covers && !matched) {
			t.Fatalf("the name contradicts Overlap %v or Covers %v", overlap, covers)
		}
	})
}
