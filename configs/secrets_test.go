package configs

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoProblemQuotesAVariable(t *testing.T) {
	bridge := func(keys string) string { return fmt.Sprintf(oneBridge, keys) }
	for _, text := range []string{
		`log.level = "${V}"`, `limits.max_sessions = "${V}"`, `storage.timeout = "${V}"`, `storage.durability = "${V}"`,
		`include = ["${V}"]`, `auth.acl_file = "${V}"`, "[[listener]]\naddress = \"localhost:${V}\"",
		bridge(`password_file = "${V}"`), bridge(`keep_alive = "${V}"`), bridge(`protocol_version = "${V}"`),
		"[[bridge]]\nname = \"b\"\nurls = [\"mqtt://a\", \"${V}://b\"]",
	} {
		for _, value := range []string{"Zq7", `Zq7"Zq7\Zq7`, strings.Repeat("Zq7", 50)} {
			s := newSite(t, text)
			s.write("environment", "V='"+value+"'")
			if got := s.problems(); strings.Contains(strings.ToLower(got), "zq7") || !strings.Contains(got, "${V}") {
				t.Errorf("%s:\n%s", text, got)
			}
		}
	}
}

func TestATerminalIsToldWhatIsWrongWithAVariable(t *testing.T) {
	s := newSite(t, `log.level = "${V}"`)
	s.write("environment", "V=loud")
	if _, err := Load(Source{File: s.path("limpet.toml"), ShowVariables: true}); err == nil || !strings.Contains(err.Error(), `"loud" is unknown`) {
		t.Errorf("got %v", err)
	}
}

func TestAMaskHidesTheClausesThatHaveAValue(t *testing.T) {
	const long = `Open "Sesame", and <all> the forty thieves`
	for _, tc := range []struct{ value, text, want string }{
		{long, fmt.Sprintf("a: %s; b %[1]q, c %.20[1]q, d", long), "a: (hidden), (hidden); (hidden), (hidden), d"},
		{"1", "dial 127.0.0.1:1883: 10 tries, 1.5 s, v1; spool $bridge/1 is full", "dial 127.0.0.1:1883: 10 tries, 1.5 s, v1; (hidden)"},
		{"Db", "lookup DB.example: no such host, dbus", "(hidden): no such host, dbus"},
		{"wss://me:1@h:9/x?t=2", "lookup h: 1, 2, dial 10.0.0.7:9: wss", "(hidden): 1, 2, (hidden): wss"},
		{"./é/", "İ, open /etc/É/a: denied", "İ, (hidden): denied"},
		{"/etc/limpet/certs/zq.key", "/etc/limpet/certs/ca.crt, /etc/limpet/certs/z...", "/etc/limpet/certs/ca.crt, (hidden)"},
		{"x", `got "x: y", twice`, "(hidden), twice"},
		{"!", "a!b, c", "(hidden), c"},
		{" ", "a b", "a b"},
	} {
		if got := maskOf([]string{tc.value}).Hide(tc.text); got != tc.want {
			t.Errorf("%q in %q: got %q", tc.value, tc.text, got)
		}
	}
}

func TestWhatIsShownDoesNotDependOnACredential(t *testing.T) {
	s := newSite(t, "[[bridge]]\nname = \"b\"\nurls = [\"wss://h1/mqtt?t=${V}\"]\nusername = \"${V}\"\npassword = \"${V}\"\n[[bridge.out]]\nfilter = \"a\"")
	shown := map[string]bool{}
	for _, value := range []string{"1", "b", "h1", "info", "a-long-and-proper-password"} {
		s.write("environment", "V="+value)
		c := s.load()
		if shown[c.AsWritten(c.Mask())] = true; len(shown) > 1 || !c.Mask().IsEmpty() {
			t.Fatalf("with %q, the mask is %v and the config:\n%s", value, c.Mask(), c.AsWritten(c.Mask()))
		}
	}
}

func TestAConfigAsWrittenNamesItsVariables(t *testing.T) {
	s := newSite(t, `node_id = "${ID}"
limits.max_sessions = "${N}"
[[bridge]]
name = "b"
urls = ["mqtt://h${N}", "mqtt://other", "${BASE}/?t=zq"]
status_topic = "at{node_id}/up"
keep_alive = "${N}s"
[[bridge.out]]
filter = "a"
[[serial]]
name = "${ID}"
port = "/dev/null"
format = "json"`)
	s.write("environment", "ID=zq\nN=77\nBASE=ws://w")
	c := s.load()
	shown := c.AsWritten(c.Mask())
	for _, want := range []string{`node_id = "${ID}"`, `max_sessions = "${N}"`, `["mqtt://h${N}", "mqtt://other", "${BASE}/?(hidden)"]`, `"at{node_id}/up"`, `"${N}s"`, `level = "info"`} {
		wantContains(t, shown, want)
	}
	if shown = strings.ReplaceAll(shown, s.path(""), "") + c.Mask().Hide("atzq/up, h77, 1m17s"); strings.Contains(shown, "zq") || strings.Contains(shown, "77") || strings.Contains(shown, "17s") {
		t.Errorf("got:\n%s", shown)
	}
}

func TestAWarningHidesAShortVariable(t *testing.T) {
	s := newSite(t, "[[topic]]\nfilter = \"${V}/#\"\nttl = \"1m\"\n[[topic]]\nfilter = \"${V}/a\"\nttl = \"2m\"")
	s.write("environment", "V=q")
	if got := s.load().Warnings; len(got) != 1 || got[0].Message != "(hidden), (hidden); move it up" {
		t.Errorf("got %v", got)
	}
}

func TestAMaskKeepsOnlyWhatIsStillSpokenOf(t *testing.T) {
	older := maskOf([]string{"a", "b", "c"}).Without(maskOf([]string{"c"})).FoundIn([]string{"spool/a", "bc, c"})
	if got := older.Hide("a, b, c"); got != "(hidden), b, c" {
		t.Errorf("got %s", got)
	}
}

func TestAnAtSignIsALoginOnlyBeforeTheHost(t *testing.T) {
	for _, rest := range []string{"/mqtt?user=ann@example.com&token=planted", "/a@b?token=planted"} {
		for _, url := range []string{"wss://zq" + rest, "wss://${HOST}" + rest, "${URL}"} {
			s := newSite(t, bridgeTo(url))
			s.write("environment", "HOST=zq\nURL=wss://zq"+rest)
			c := s.load()
			if shown := c.String() + c.AsWritten(c.Mask()); strings.Contains(shown, "planted") || !strings.Contains(shown, "wss://zq/") {
				t.Errorf("%s:\n%s", url, shown)
			}
			if strings.Contains(url, "${") && !c.Mask().finds("cannot resolve zq") {
				t.Errorf("%s: the mask is %v", url, c.Mask())
			}
		}
	}
}

func TestAVariableMayBeAnyPartOfAURL(t *testing.T) {
	for _, tc := range []struct{ url, value, message string }{
		{"wss://${V}", "zq/mqtt", "cannot resolve zq"},
		{"wss://${V}", "zq:9/mqtt?token=t", "wss://zq:9/mqtt"},
		{"wss://h/${V}", "zq|é", "wss://h/zq%7C%C3%A9"},
		{"${V}&token=planted", "wss://zq/mqtt?id=1", "cannot resolve zq"},
	} {
		s := newSite(t, bridgeTo(tc.url))
		s.write("environment", "V="+tc.value)
		c := s.load()
		if shown := c.AsWritten(c.Mask()); !c.Mask().finds(tc.message) || strings.Contains(shown, "planted") {
			t.Errorf("%v: the mask is %v and the config:\n%s", tc, c.Mask(), shown)
		}
	}
}

func bridgeTo(url string) string {
	return fmt.Sprintf("[[bridge]]\nname = \"b\"\nurls = [%q]\n[[bridge.out]]\nfilter = \"a\"", url)
}

func TestNoProblemQuotesAURLsCredentials(t *testing.T) {
	for _, text := range []string{
		"[[serial]]\nname = \"s\"\nformat = \"json\"\nport = %q", "[[listener]]\naddress = %q",
		"admin.address = %q", "auth.acl_file = %q", "[[serial]]\nprofile = %q", "log.level = %q", bridgeTo("%s"),
	} {
		for _, url := range []string{"tcp://ann:planted@h:1", "tcp://ann:planted/" + strings.Repeat("x", 99) + "@h", "https://h/?t=planted"} {
			if got := newSite(t, fmt.Sprintf(text, url)).problems(); strings.Contains(got, "planted") {
				t.Error(got)
			}
		}
	}
	wantContains(t, newSite(t, `include = ["https://ann:planted@h/a.toml"]`).problems(), "include: cannot be used with this URL")
	wantContains(t, newSite(t, bridgeTo("mqtt://ann:planted@h")).problems(), "holds a login; move it")
}

func TestAKeyOnALineOfItsOwnIsNotTakenForAName(t *testing.T) {
	for _, key := range []string{"planted=", "planted=="} {
		if got := newSite(t, fmt.Sprintf(oneBridge, "password =\n"+key)).problems(); strings.Contains(got, "planted") {
			t.Error(got)
		}
	}
}
