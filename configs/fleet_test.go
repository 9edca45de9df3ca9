package configs

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/edge"
)

const fleetTable = "[fleet]\nbridge = \"cloud\"\npublic_key_file = \"fleet.pub\"\n"

func (s site) writeFleetKey() {
	_, public, err := fleet.NewKeyPair()
	s.check(err)
	s.write("fleet.pub", strings.ReplaceAll(string(public), "\n", "\r\n"))
}

// receive stores a bundle as the agent does.
func (s site) receive(b fleet.Bundle) *fleet.Push {
	push := &fleet.Push{Serial: 1, Main: b.Main, Files: map[string]string{}}
	for name, data := range b.Files {
		push.Files[name] = fmt.Sprintf("%x", sha256.Sum256(data))
		s.write("limpet-data/fleet/files/"+push.Files[name], string(data))
	}
	return push
}

func TestAPushBringsItsFilesAndUsesTheGatewaysKey(t *testing.T) {
	gateway := newSite(t, "node_id = \"gw\"\n"+fmt.Sprintf(oneBridge, "")+fleetTable)
	gateway.writeFleetKey()
	gateway.writeKeyPair("keys/gw", tomorrow())
	gateway.write("environment", "PORT=7")
	const listener = "[[listener]]\naddress = \":${PORT}\"\ncert_file = \"keys/{node_id}.crt\"\nkey_file = \"keys/{node_id}.key\"\n"
	office := newSite(t, "node_id = \"thief\"\n[storage]\ndir = \"/etc\"\n[fleet]\nnonsense = 1\n"+listener+fmt.Sprintf(oneBridge, ""))
	for _, name := range []string{"keys/gw.crt", "keys/gw.key"} {
		office.write(name, readFile(t, gateway.path(name)))
	}
	office.writeKeyPair("keys/other", tomorrow())

	bundle, needed, err := Bundle(office.path("limpet.toml"), "gw")
	office.check(err)
	if sent := slices.Sorted(maps.Keys(bundle.Files)); fmt.Sprint(sent, needed) != "[keys/gw.crt limpet.toml] [keys/gw.key]" {
		t.Errorf("sent %q, and needs %q", sent, needed)
	}
	gateway.write("keys/gw.crt", "expired, and worse")
	local := gateway.load()
	c, err := local.WithPush(gateway.receive(bundle))
	gateway.check(err)
	if c.NodeID != "gw" || c.Storage.Dir != local.Storage.Dir || len(c.Fleet.Keys) != 1 || c.Listeners[0].Address != ":7" ||
		c.Listeners[0].TLS == nil || c.Bridges[0].StatusTopic != "limpet/gw/status" {
		t.Errorf("got:\n%s", c)
	}

	bundle.Files["limpet.toml"] = []byte("[[listener]]\naddress = \"unix:/etc/passwd\"\n" + fmt.Sprintf(oneBridge, ""))
	if _, err := local.WithPush(gateway.receive(bundle)); err == nil || !strings.HasPrefix(err.Error(), "limpet.toml:2: listener.address: a pushed") {
		t.Errorf("a socket outside the data directory: %v", err)
	}
}

func TestAProfileTravelsWithAPush(t *testing.T) {
	gateway := newSite(t, fmt.Sprintf(oneBridge, "")+"[fleet]\nbridge = \"cloud\"\n")
	office := newSite(t, fmt.Sprintf(oneBridge, "")+"[[serial]]\nname = \"scale\"\nport = \"/dev/s\"\nprofile = \"scale.toml\"\n")
	office.write("scale.toml", "format = \"csv\"\ncolumns = [\"mass\"]\nbaud = 1200\n")
	bundle, _, err := Bundle(office.path("limpet.toml"), "gw")
	office.check(err)
	c, err := gateway.load().WithPush(gateway.receive(bundle))
	gateway.check(err)
	wantContains(t, c.String(), "baud = 1200")
}

func TestNoSecretIsBundled(t *testing.T) {
	for _, keys := range []string{
		`password = "p"`, "preset = \"thingsboard\"\nusername = \"token\"", "[[bridge]]\nurls = \"wss://a/?token=t\"",
		"[[bridge]]\nurls = \"wss://${HOST}/?token=t\"", "[[bridge]]\nurls = \"mqtt://${USER}:p@${HOST}\"", "[[bridge]]\nurls = \"wss://a/?id=${ID}&token=t\"",
		"[[bridge]]\nurls = \"${BASE}/mqtt?token=t\"", "[[bridge]]\nurls = \"${BASE}&token=t\"",
	} {
		s := newSite(t, fmt.Sprintf(oneBridge, keys))
		if _, _, err := Bundle(s.path("limpet.toml"), "gw"); err == nil || !strings.Contains(err.Error(), "holds a secret") {
			t.Errorf("%s: %v", keys, err)
		}
	}
	s := newSite(t, "[auth]\npassword_file = \"users\"\n"+fmt.Sprintf(oneBridge, "username = \"${HUB}/?api-version=1\"\npassword = \"${P}\"\ncert_file = \"both.pem\"")+
		"[[bridge]]\nurls = [\"wss://${HOST}/?token=${T}\", \"mqtt://u:${P}@a\", \"mqtt://${LOGIN}@a\"]")
	s.writeKeyPair("a", tomorrow())
	s.write("both.pem", readFile(t, s.path("a.crt"))+readFile(t, s.path("a.key")))
	s.write("users", passwordLine("ann", "a"))
	if bundle, needed, err := Bundle(s.path("limpet.toml"), "gw"); err != nil || len(bundle.Files) != 1 || len(needed) != 2 {
		t.Errorf("sent %q, and needs %q (%v)", slices.Collect(maps.Keys(bundle.Files)), needed, err)
	}
}

func TestKeepingHoldsBackOnlyWhatCouldDiscard(t *testing.T) {
	const drops = "when_full = \"drop-oldest\"\n"
	spool := func(keys string) string { return fmt.Sprintf(oneBridge, keys) }
	for _, c := range []struct{ before, after, held string }{
		{quiet, "[sessions]\nmax_queued_bytes = \"1MiB\"\n[storage]\nmax_size = \"2MiB\"", ""},
		{quiet, "[sessions]\nmax_expiry = \"1d\"", "sessions"},
		{quiet, "[sessions]\nmax_expiry = \"never\"", ""},
		{quiet, "[[sessions.profile]]\nuser = \"a\"\n" + drops, "sessions"},
		{"[[sessions.profile]]\nuser = \"a\"\nmax_expiry = \"never\"", quiet, "sessions"},
		{"[sessions]\n" + drops, "[storage]\nmax_size = \"2MiB\"\n[sessions]\n" + drops, "storage"},
		{"[sessions]\n" + drops, "[storage]\nmax_size = \"2GiB\"\n[sessions]\n" + drops, ""},
		{quiet, "[storage]\ndurability = \"memory\"", "storage"},
		{quiet, "[[topic]]\nfilter = \"#\"\nttl = \"1m\"", "topic"},
		{spool(drops), spool(drops + `max_queued_bytes = "1MiB"`), "bridge cloud"},
		{quiet, spool(drops), "bridge cloud"},
		{spool(""), spool("") + `ttl = "1m"`, "bridge cloud"},
		{spool("") + `ttl = "1m"`, spool("") + `ttl = "1m"`, ""},
	} {
		before, after := newSite(t, c.before).load(), newSite(t, c.after).load()
		unheld, promise := after.String(), before.Retention(1<<30, []string{"$bridge/cloud"})
		kept := after.Keeping(promise)
		if held := strings.Join(kept.Held, ", "); held != c.held || (kept.String() == unheld) != (held == "") || after.String() != unheld {
			t.Errorf("from %q to %q: held %q, want %q", c.before, c.after, held, c.held)
		}
		if again := kept.Keeping(promise); len(again.Held) > 0 {
			t.Errorf("from %q to %q: what was kept still keeps less: %q", c.before, c.after, again.Held)
		}
	}
}

func TestAnEarlierACLCountsOnlyForWhatIsQueued(t *testing.T) {
	withACL := func(port, acl string) *Config {
		s := newSite(t, fmt.Sprintf("[[listener]]\naddress = \":%s\"\nallow_anonymous = true\nacl_file = \"acl\"\n", port))
		s.write("acl", acl)
		return s.load()
	}
	first, third := withACL("1", "pattern a/%c\n# http://x@y?${Z}\n"), withACL("2", "topic c/me\n")
	second := withACL("1", "topic b/me\n").Keeping(first.Retention(1<<30, nil))
	kept := third.Keeping(second.Retention(1<<30, nil))
	gate := kept.Broker().Authenticators[":2"]
	for _, c := range []struct {
		client, topic string
		now, queued   bool
	}{{"me", "a/me", false, true}, {"me", "b/me", false, true}, {"me", "c/me", true, true}, {"other", "a/me", false, false}} {
		access := gate.Access(edge.Principal{ClientID: c.client})
		if access.MayReceive([]byte(c.topic)) != c.now || access.MayReceiveQueued([]byte(c.topic)) != c.queued {
			t.Errorf("want %+v", c)
		}
	}
	if len(kept.Changes(third)) == 0 || fmt.Sprint(kept.Held) != "[acl]" {
		t.Errorf("the broker would not learn of the end of %q", kept.Held)
	}
	if held := third.Keeping(third.Retention(1<<30, nil)).Held; len(held) > 0 {
		t.Errorf("the same ACL holds back %q", held)
	}
}
