package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestAPushIsInForceUntilItIsReverted(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSite()
	s.write("cloud.password", "only here")
	o.write("site/cloud.password", "never sent")
	o.write("site/conf.d/access.toml", "[auth]\nacl_file = \"../acl\"\n")
	o.write("site/acl", "topic sensors/#\n")
	elsewhere := filepath.Join(s.Dir, "elsewhere")
	pushed := "node_id = \"other\"\ninclude = \"conf.d/*.toml\"\n" + config("UP", "username = \"gw\"\npassword_file = \"cloud.password\"") +
		"[storage]\ndir = \"" + elsewhere + "\"\n[fleet]\nbridge = \"none\"\n"
	o.push(pushed, "gw", 0, "gets acl, conf.d/access.toml, limpet.toml, and must have cloud.password", "gw: confirmed")
	inForce := func() bool { return s.client().TrySend(rig.Message{Topic: "other", QoS: 1}) != nil }

	s.Kill()
	s.Start()
	wantAll(t, s.Run("status"), "gw, limpet", "from the fleet, in place of "+s.ConfigPath)
	if _, err := os.Stat(elsewhere); err == nil || !inForce() {
		t.Error("the push must be in force after a crash, but for storage.dir")
	}

	s.configure("5m", `keep_alive = "50s"`)
	wantAll(t, s.Run("reload"), "was edited, but push")
	s.awaitStatus("ALARM config/local")
	wantAll(t, s.Run("fleet", "revert"), s.ConfigPath+" is in force, until the next push")
	if status := s.Run("status"); inForce() || !strings.Contains(status, "no alarms") || !strings.Contains(status, "reverted") {
		t.Errorf("after the revert:\n%s", status)
	}

	o.push(pushed, "gw", 0, "gw: confirmed")
	s.Stop()
	s.Run("fleet", "revert")
	s.Start()
	if inForce() {
		t.Error("a revert while stopped did not last")
	}
}

func TestABadPushIsRefusedWithFileAndLine(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSite()
	o.write("site/acl", "topic a\ntopic a/#/b\n")
	o.push(config("UP", `protocol_version = "4"`)+"[auth]\nacl_file = \"acl\"\npassword_file = \"absent\"\n", "gw", 1,
		"gw: refused", "  limpet.toml:10: bridge.protocol_version", "  acl:2: ", filepath.Join(s.Dir, "absent")+" does not exist")
	o.push(strings.Replace(config("UP", ""), `"cloud"`, `"renamed"`, 1), "gw", 1, `has no [[bridge]] named "cloud"`)
	o.push(config("UP", `password = "in the clear"`), "gw", 1, "limpet.toml:10: bridge.password: holds a secret")
	if n := s.link.Traffic().Connections; n != 1 {
		t.Errorf("the bridge connected %d times", n)
	}
}

func TestOnlyAFreshPushForThisGatewayFromItsKeyCounts(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("limpet/#"), o.startSite()
	o.push(config("UP", `keep_alive = "41s"`), "gw", 0)
	o.push(config("UP", `keep_alive = "42s"`), "gw", 0)
	first := far.Messages("limpet/gw/push")[0].Payload
	o.startPush(config("UP", ""), "--to", "neighbour")
	neighbours := far.Await("limpet/neighbour/push", 1)[0].Payload
	serial := awaitHealth(t, far, func(h *fleet.Health) bool { return h.Config.Serial != 0 }).Config.Serial

	for envelope, reason := range map[string]string{first: "is not above", neighbours: `addressed to "neighbour"`, first[1:]: "not signed"} {
		far.Publish("limpet/gw/push", envelope)
		awaitHealth(t, far, func(h *fleet.Health) bool { return h.Rejected != nil && strings.Contains(h.Rejected.Reason, reason) })
	}
	newOffice(t, o.cloud).push(config("UP", ""), "gw", 1, "gw: refused: it is not signed with a key")

	// Not even rules for every topic let a local client near the fleet's own.
	open := "[[bridge.out]]\nfilter = \"limpet/#\"\n[[bridge.in]]\nfilter = \"limpet/gw/+\"\nlocal_prefix = \"in/\"\n"
	local := s.client()
	local.Subscribe("in/#", 1)
	o.push(config("UP", open), "gw", 0)
	local.Send(rig.Message{Topic: "limpet/gw/health", Payload: "forged", QoS: 1, Retain: true})
	local.Publish("limpet/gw/other", "passes")
	far.Await("limpet/gw/other", 1)
	if got := strings.Join(far.Payloads("limpet/gw/health"), ""); strings.Contains(got, "forged") || len(local.Messages("in/limpet/gw/echo")) > 0 {
		t.Errorf("a local client has reached the fleet's topics, since push %d", serial)
	}
}

func TestNoQueuedMessageIsLostToALowerLimit(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("sites/#"), o.newSite("gw", rig.NewGateway(t), o.cloud)
	second := func(keys string) string {
		return "[[bridge]]\nname = \"second\"\nurls = [\"mqtt://${NEXT}\"]\nclient_id = \"second\"\nmax_backoff = \"500ms\"\n" + keys +
			"\n[[bridge.out]]\nfilter = \"slow\"\nremote_prefix = \"sites/\"\n"
	}
	s.next.Cut()
	s.Start()
	o.push(config("UP", "")+second(""), "gw", 0)
	s.client().PublishNumbers("slow", 1, 300)

	tight := second("max_queued_bytes = \"1KiB\"\nwhen_full = \"drop-oldest\"")
	o.push(config("UP", "")+"[sessions]\nmax_expiry = \"1s\"\n", "gw", 0)
	s.awaitStatus("the lower limits of sessions")
	s.configure("1s", "")
	s.Run("reload")
	o.push(config("NOWHERE", "")+tight, "gw", 1, "rolled-back")
	s.configure("5m", "")
	s.Run("reload")
	o.push(config("UP", "")+tight, "gw", 0)
	s.Kill()
	s.Start()
	s.awaitStatus("bridge second, until")

	s.next.Restore()
	far.AwaitNumbers("sites/slow", 1, 300)
	rig.Eventually(t, "the limit to apply", func() bool { return !strings.Contains(s.Run("status"), "Held back") })
}

func TestKeygenMakesAPrivateDirectoryForTheKey(t *testing.T) {
	t.Parallel()
	shell := rig.NewGateway(t)
	if r := rig.Run(t, shell.Command("fleet", "keygen", "keys/fleet")); r.Code != 0 {
		t.Fatalf("keygen: %+v", r)
	}
	info, err := os.Stat(filepath.Join(shell.Dir, "keys"))
	rig.Check(t, err)
	if mode := info.Mode().Perm(); mode != 0o700 {
		t.Errorf("the directory has mode %o", mode)
	}
}

func TestAGatewayThatAPushCutsOffIsNotSaidToAwaitIt(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSite()
	s.configure("1s", "")
	s.Run("reload")
	o.write("site/limpet.toml", config("NOWHERE", ""))
	r := o.try("push", "site", "--key", "key", "--to", "gw")
	if out := r.Stdout + r.Stderr; !strings.Contains(out, "rolled-back") || strings.Contains(out, "gets the push when it returns") {
		t.Errorf("push: %+v", r)
	}
}
