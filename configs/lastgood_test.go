package configs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func (s site) keep() *Config {
	s.t.Helper()
	c := s.load()
	s.check(os.MkdirAll(c.Storage.Dir, 0o700))
	s.check(c.KeepNodeID())
	s.check(c.SaveAsLastGood(s.source()))
	return c
}

func (s site) loadLastGood() *Config {
	s.t.Helper()
	c, err := LoadLastGood(s.source())
	s.check(err)
	return c
}

func TestLastGoodSurvivesAnyDamageToTheFiles(t *testing.T) {
	const main = "include = [\"d/*.toml\"]\n[storage]\ndir = \"elsewhere\"\n"
	s := newSite(t, main)
	s.write("d/bridge.toml", fmt.Sprintf(oneBridge, "username = \"u\"\npassword = \"p\""))
	want := s.keep()
	info, err := os.Stat(s.path("elsewhere/" + lastGoodName))
	if s.check(err); info.Mode().Perm() != 0o600 {
		t.Errorf("the copy has mode %v", info.Mode())
	}
	s.keep()
	if again, err := os.Stat(s.path("elsewhere/" + lastGoodName)); err != nil || !os.SameFile(info, again) {
		t.Errorf("an unchanged config was written again (%v)", err)
	}

	s.check(os.RemoveAll(s.path("d")))
	for _, broken := range []string{"", main[:len(main)-5], "\x00\x00\x00", "[log]\nlevel = 1"} {
		s.write("limpet.toml", broken)
		if got := s.loadLastGood(); got.String() != want.String() || got.Bridges[0].Password != "p" {
			t.Errorf("after %q:\n%s", broken, got)
		}
		if dir := s.source().DataDirs()[0]; dir != s.path("elsewhere") {
			t.Errorf("after %q the data is sought in %s", broken, dir)
		}
	}
	if _, err := LoadLastGood(Source{File: s.path("other.toml"), DataDir: s.path("elsewhere")}); err == nil {
		t.Error("the copy stood in for another config")
	}
}

func TestDataDirsLeadsToABrokerStartedBeforeAnEdit(t *testing.T) {
	s := newSite(t, `storage.dir = "old"`)
	s.keep()
	s.write("limpet.toml", "storage.dir = \"new\"\nbroken")
	if got, want := s.source().DataDirs(), []string{s.path("new"), s.path("old"), s.path("limpet-data")}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLastGoodNeverBringsBackAccess(t *testing.T) {
	s := newSite(t, "[[listener]]\naddress = \":1\"\nallow_anonymous = true\npassword_file = \"passwords\"\nacl_file = \"acl\"\n")
	s.write("passwords", passwordLine("ann", "old"))
	s.write("acl", "pattern #\n")
	s.keep()
	s.write("limpet.toml", "")
	s.write("passwords", passwordLine("ann", "new"))
	if c := s.loadLastGood(); admits(c, "ann", "old") || !admits(c, "ann", "new") {
		t.Error("the copy does not follow today's passwords")
	}

	s.write("acl", "")
	c := s.loadLastGood()
	if len(c.Listeners) != 1 || len(c.Broker().Authenticators) > 0 {
		t.Errorf("with no ACL to go by: listeners %v, gates %v", c.Listeners, c.Broker().Authenticators)
	}
	wantContains(t, s.list(c.Warnings), "acl is empty")
	s.write("acl", "pattern #\n")
	if mended, _ := c.WithCurrentAccess(); !admits(mended, "ann", "new") || admits(c, "ann", "new") {
		t.Error("mending the ACL file must open the listener, in the new config only")
	}
}

func TestAnOlderCopyIsNeverUsed(t *testing.T) {
	config := func(dir, passwords string) string {
		return fmt.Sprintf("storage.dir = %q\n[[listener]]\naddress = \":1\"\npassword_file = %q\n", dir, passwords)
	}
	s := newSite(t, config("first", "old"))
	s.write("old", passwordLine("ann", "old"))
	s.write("new", passwordLine("ann", "new"))
	s.keep()
	s.write("limpet.toml", config("second", "new"))
	s.keep()
	s.write("limpet.toml", config("first", "new")+"broken")
	if admits(s.loadLastGood(), "ann", "old") {
		t.Error("the copy in a former data directory was used")
	}

	s.write("limpet.toml", config("second", "old"))
	s.write("second/."+lastGoodName+".tmp/obstacle", "")
	if s.load().SaveAsLastGood(s.source()) == nil {
		t.Fatal("the copy was saved")
	}
	if _, err := LoadLastGood(s.source()); err == nil {
		t.Error("a copy that could not be replaced was used")
	}
}

func TestLastGoodLeavesOutOnlyWhatIsBroken(t *testing.T) {
	secure := strings.Replace(fmt.Sprintf(oneBridge, `ca_file = "a.crt"`), "mqtt:", "mqtts:", 1)
	other := strings.Replace(fmt.Sprintf(oneBridge, ""), "cloud", "other", 1)
	s := newSite(t, "[[listener]]\naddress = \":1\"\ncert_file = \"a.crt\"\nkey_file = \"a.key\"\n[[listener]]\naddress = \":2\"\n"+secure+other)
	s.writeKeyPair("a", tomorrow())
	s.keep()
	s.write("a.crt", "")
	c := s.loadLastGood()
	if len(c.Listeners) != 1 || c.Listeners[0].Address != ":2" || len(c.Bridges) != 2 {
		t.Errorf("got:\n%s", c)
	}
}

func TestCurrentAccessTakesEachValidFile(t *testing.T) {
	s := newSite(t, "[[listener]]\naddress = \":1\"\npassword_file = \"passwords\"\nacl_file = \"acl\"\n")
	s.write("passwords", passwordLine("ann", "a")+passwordLine("bob", "b"))
	s.write("acl", "pattern a\n")
	running := s.load()
	s.write("passwords", passwordLine("ann", "a"))
	s.write("acl", "pattern #\npatt")
	next, seen := running.WithCurrentAccess()
	pass, err := login(next, "ann", "a")
	s.check(err)
	if admits(next, "bob", "b") || !pass.Access.MayPublish([]byte("a")) || pass.Access.MayPublish([]byte("b")) {
		t.Error("want the new passwords with the old ACL")
	}
	if changes := running.Changes(next); !slices.Equal(changes, []string{s.path("passwords") + " changed"}) || seen.Changed() {
		t.Errorf("changes: %q", changes)
	}
}
