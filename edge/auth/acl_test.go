package auth

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/limpet-mqtt/limpet/edge/topic"
	"pgregory.net/rapid"
)

// siteACL and verdicts are also put to a real Mosquitto.
const siteACL = `# Anonymous clients
topic read public/#

user admin
topic #
topic $app/#

user ann
topic read plant/#
topic write plant/set point
topic deny plant/secret/#
topic read dev/a1/key
topic read literal/%c

pattern readwrite dev/%c/#
pattern deny dev/%c/key
pattern read users/%u/inbox
pattern write logs/from-%c
pattern read news

user ann
topic write second/block

user a/b
user a+
`

type verdict struct {
	why         string
	who         identity
	name        string
	read, write bool
}

func verdicts() []verdict {
	anonymous, admin, ann := identity{"x1", ""}, identity{"r1", "admin"}, identity{"a1", "ann"}
	return []verdict{
		{"lines before any user are for anonymous clients", anonymous, "public/a", true, false},
		{"and for nobody else", ann, "public/a", false, false},
		{"what is not granted is refused", anonymous, "plant/a", false, false},
		{"the default is readwrite", admin, "plant/a", true, true},
		{"# does not reach $", admin, "$other/a", false, false},
		{"a filter with $ does", admin, "$app/a", true, true},
		{"read alone", ann, "plant/a", true, false},
		{"grants add up, and a filter may hold a space", ann, "plant/set point", true, true},
		{"a deny wins over an earlier grant", ann, "plant/secret", false, false},
		{"blocks of one user add up", ann, "second/block", false, true},
		{"a topic line has no placeholders", ann, "literal/a1", false, false},
		{"a pattern covers everyone", anonymous, "dev/x1/a", true, true},
		{"a pattern's # takes the parent", anonymous, "dev/x1", true, true},
		{"%c is the whole id", anonymous, "dev/x11/a", false, false},
		{"a pattern needs no placeholder", anonymous, "news", true, false},
		{"a placeholder may be part of a level", ann, "logs/from-a1", false, true},
		{"a pattern's deny wins over a pattern's grant", anonymous, "dev/x1/key", false, false},
		{"but not over a user's own grant", ann, "dev/a1/key", true, false},
		{"%u is the user", ann, "users/ann/inbox", true, false},
		{"%u is skipped for anonymous clients", anonymous, "users//inbox", false, false},
		{"a user without a block gets patterns", identity{"b1", "bob"}, "users/bob/inbox", true, false},
		{"# in an id", identity{"#", ""}, "dev/x1/a", false, false},
		{"+ in an id turns off all patterns", identity{"+", ""}, "news", false, false},
		{"so does + in a user name", identity{"c1", "a+"}, "dev/c1/a", false, false},
		{"but own lines still hold", identity{"+", "ann"}, "plant/a", true, false},
	}
}

func TestVerdicts(t *testing.T) {
	// Plain substitution would let these through, so they are not put to Mosquitto.
	stricter := []verdict{
		{"a slash in an id", identity{"x1/sub", ""}, "dev/x1/sub/a", false, false},
		{"a slash in a user name", identity{"c1", "a/b"}, "users/a/b/inbox", false, false},
		{"an empty id", identity{"", ""}, "dev//a", false, false},
	}
	untidy := strings.NewReplacer("\n", " \r\n\t", "topic ", "Topic\t ", "user ", "USER  ", "deny ", "DENY\t").Replace(siteACL)
	for _, acl := range []*ACL{mustACL(t, siteACL), mustACL(t, untidy)} {
		for _, c := range append(verdicts(), stricter...) {
			access := acl.access(c.who)
			if read, write := access.MayReceive([]byte(c.name)), access.MayPublish([]byte(c.name)); read != c.read || write != c.write {
				t.Errorf("%s: %+v on %s: read %v, write %v", c.why, c.who, c.name, read, write)
			}
		}
	}
}

func TestOddNamesGainNothing(t *testing.T) {
	for _, c := range []struct {
		why, acl string
		who      identity
		name     string
	}{
		{"a slash does not shake off a deny", "pattern dev/#\npattern deny dev/%c/key", identity{"a/b", ""}, "dev/a/b/key"},
		{"a name does not open $ topics", "pattern %u/#", identity{"c", "$SYS"}, "$SYS/broker"},
		{"a value is not filled in again", "pattern dev/%c", identity{"%u", "ann"}, "dev/ann"},
		{"an empty file grants nothing", "", identity{"c", "ann"}, "a"},
	} {
		if access := mustACL(t, c.acl).access(c.who); access.MayReceive([]byte(c.name)) || access.MayPublish([]byte(c.name)) {
			t.Error(c.why)
		}
	}
}

func TestMaySubscribe(t *testing.T) {
	acl := mustACL(t, siteACL)
	for _, c := range []struct {
		why    string
		who    identity
		filter string
		want   bool
	}{
		{"wholly under a deny", identity{"a1", "ann"}, "plant/secret/+/a", false},
		{"the very filter of a deny", identity{"a1", "ann"}, "plant/secret/#", false},
		{"partly under a deny", identity{"a1", "ann"}, "plant/+/a", true},
		{"merely not granted", identity{"a1", "ann"}, "elsewhere", true},
		{"under a pattern's deny", identity{"x1", ""}, "dev/x1/key", false},
		{"wider than a pattern's deny", identity{"x1", ""}, "dev/+/key", true},
		{"under a pattern's deny that an own grant beats", identity{"a1", "ann"}, "dev/a1/key", true},
	} {
		if got := acl.access(c.who).MaySubscribe(c.filter); got != c.want {
			t.Errorf("%s: got %v", c.why, got)
		}
	}
}

func TestACLProblems(t *testing.T) {
	for line, want := range map[string]string{
		"topics a":               "must start with",
		"ann:" + secret7:         "must start with",
		"user":                   "user name is missing",
		"topic":                  "empty",
		"topic reed a":           "access must be",
		"topic a b":              "access must be",
		"pattern read a/#/b":     "whole last level",
		"topic read a/b+":        "whole level",
		"topic read a/b # notes": "line of its own",
	} {
		_, err := ParseACL("acl", []byte(line+"\nuser ann\n"+line))
		got := problems(t, err)
		if len(got) != 2 || got[1].Line != 3 || got[1].File != "acl" || !strings.Contains(got[1].Problem, want) || strings.Contains(err.Error(), "$7$") {
			t.Errorf("%s: got %v, want %q twice", line, err, want)
		}
	}
}

func TestAccessIsSmallAndDoesNotAllocate(t *testing.T) {
	id := strings.Repeat("x", 1000)
	client := mustACL(t, siteACL).access(identity{id, "ann"})
	filter := "dev/" + id + "/key"
	name, allowed := []byte(filter), false
	allocations := testing.AllocsPerRun(100, func() {
		allowed = client.MayPublish(name) || client.MayReceive(name) || client.MaySubscribe(filter)
	})
	if size := unsafe.Sizeof(*client); allocations != 0 || allowed || size > 48 {
		t.Errorf("%v allocations, %d bytes, allowed: %v", allocations, size, allowed)
	}
}

func paths(levels ...string) *rapid.Generator[string] {
	level := rapid.SampledFrom(append(levels, "c", "u", "", "$s"))
	join := func(levels []string) string { return strings.Join(levels, "/") }
	return rapid.Map(rapid.SliceOfN(level, 1, 3), join).Filter(func(s string) bool { return topic.CheckFilter(s) == nil })
}

// For a plain id and user, a pattern is the topic line that it spells, and a
// refused subscription could not have received anything.
func TestPatternsAgainstSubstitution(t *testing.T) {
	who, fill := identity{"c", "u"}, strings.NewReplacer("%c", "c", "%u", "u")
	rapid.Check(t, func(t *rapid.T) {
		var asPatterns, asTopics string
		for _, pattern := range rapid.SliceOfN(paths("+", "#", "%c", "%u", "%c%u"), 1, 5).Draw(t, "patterns") {
			rule := rapid.SampledFrom([]string{"deny ", "read ", "write "}).Draw(t, "access") + pattern + "\n"
			asPatterns, asTopics = asPatterns+"pattern "+rule, asTopics+"topic "+fill.Replace(rule)
		}
		got, want := mustACL(t, asPatterns).access(who), mustACL(t, "user u\n"+asTopics).access(who)
		mixed := mustACL(t, asPatterns+"user u\ntopic read "+paths("+", "#").Draw(t, "own")).access(who)
		names := rapid.SliceOfN(paths("cu"), 50, 50).Draw(t, "names")
		for _, name := range names {
			if n := []byte(name); got.MayReceive(n) != want.MayReceive(n) || got.MayPublish(n) != want.MayPublish(n) ||
				got.MaySubscribe(name) != want.MaySubscribe(name) {
				t.Fatalf("the verdicts on %q differ", name)
			}
		}
		for _, filter := range rapid.SliceOfN(paths("+", "#"), 20, 20).Draw(t, "filters") {
			receives := func(name string) bool { return topic.Match(filter, name) && mixed.MayReceive([]byte(name)) }
			if got.MaySubscribe(filter) != want.MaySubscribe(filter) || !mixed.MaySubscribe(filter) && slices.ContainsFunc(names, receives) {
				t.Fatalf("the verdict on %q is wrong", filter)
			}
		}
	})
}

func FuzzPatternStaysInItsLevel(f *testing.F) {
	f.Add(siteACL, "a/b", "dev/a/b/x")
	f.Add("pattern deny %c%", "a", "dev/a/x")
	f.Fuzz(func(t *testing.T, text, id, name string) {
		if acl, err := ParseACL("acl", []byte(text)); err == nil { // Any file must be safe to consult.
			acl.access(identity{id, id}).MayReceive([]byte(name))
			acl.access(identity{id, ""}).MaySubscribe(name)
		}
		if topic.CheckName(name) != nil {
			return
		}
		levels := strings.Split(name, "/")
		want := len(levels) > 1 && levels[0] == "dev" && levels[1] == id && id != ""
		if got := mustACL(t, "pattern dev/%c/#").access(identity{id, ""}).MayReceive([]byte(name)); got != want {
			t.Fatalf("got %v", got)
		}
	})
}

func TestMayReceiveSomeCountsOnlyPatternsThatGrant(t *testing.T) {
	acl := mustACL(t, "pattern read dev/%c/#\npattern read users/%u/+\npattern read %u/log")
	for _, c := range []struct {
		why    string
		who    identity
		filter string
		want   bool
	}{
		{"its own id", identity{"x1", ""}, "dev/+/a", true},
		{"its own name", identity{"x1", "ann"}, "users/#", true},
		{"no user name to fill in", identity{"x1", ""}, "users/#", false},
		{"a slash in an id", identity{"x1/sub", ""}, "dev/#", false},
		{"a name does not open $ topics", identity{"x1", "$SYS"}, "$SYS/#", false},
	} {
		if got := acl.access(c.who).MayReceiveSome(c.filter); got != c.want {
			t.Errorf("%s: got %v", c.why, got)
		}
	}
}
