package fleet

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestAVariableThatAConfigMisusesStaysOnTheGateway(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("limpet/#"), o.newSite("gw", rig.NewGateway(t), o.cloud)
	s.write("environment", read(t, s.Dir, "environment")+"PASSWORD=Planted-password\nTOKEN=planted-token\nBUSY="+o.cloud+"\n")
	s.Start()

	o.push(config("UP", `password_file = "${PASSWORD}"`), "gw", 1, "limpet.toml:10: bridge.password_file: cannot be used with the value of ${PASSWORD}")
	o.push(config("UP", "")+"[[listener]]\naddress = \"${BUSY}\"\nallow_anonymous = true\n", "gw", 1, "gw: refused")
	// The log remembers a config that is no longer in force.
	o.push(config("UP", "")+"[[serial]]\nname = \"${TOKEN}\"\nport = \"absent\"\nformat = \"json\"\n", "gw", 0)
	o.push(config("UP", ""), "gw", 0)
	s.configure("5m", `keep_alive = "${PASSWORD}"`)
	s.Try("reload")
	awaitHealth(t, far, func(h *fleet.Health) bool { return len(h.Alarms) > 0 && h.Alarms[0].Name == "config" })

	s.Run("diagnose", "d.tar.gz")
	archive, health := unpack(t, filepath.Join(s.Dir, "d.tar.gz")), strings.Join(far.Payloads("limpet/gw/health"), "\n")
	for _, text := range []string{archive, health, s.Run("status"), s.Log()} {
		if strings.Contains(strings.ToLower(text), "planted-password") || strings.Contains(text, o.cloud) {
			t.Errorf("a variable's value is in:\n%s", text)
		}
	}
	if strings.Contains(archive, "planted-token") {
		t.Errorf("an earlier config's variable is in:\n%s", archive)
	}
	wantAll(t, s.Try("check").Stderr, `"Planted-password" is not a length of time`)
}

func TestShortSecretsLeaveTheArchiveReadable(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	_, port, _ := strings.Cut(rig.FreeAddr(t), ":")
	g.Env = []string{"PIN=1", "NAME=zq", "PORT=" + port, "MOST=4321"}
	archive := func() string {
		g.Run("diagnose", "d.tar.gz")
		text := strings.ReplaceAll(unpack(t, filepath.Join(g.Dir, "d.tar.gz")), g.Dir, "")
		if found := regexp.MustCompile(`.*(\bzq\b|:` + port + `|"max_sessions": 4321).*`).FindString(text); found != "" {
			t.Errorf("the archive has %s", found)
		}
		return text
	}
	g.Configure(`limits.max_sessions = "${MOST}"
		[[bridge]]
		name = "${NAME}"
		urls = ["mqtt://127.0.0.1:${PORT}"]
		username = "u"
		password = "${PIN}"
		[[bridge.out]]
		filter = "sensors/#"`)
	g.Start()
	g.AwaitLog("bridge is down")
	wantAll(t, archive(), `name = "${NAME}"`, `password = "(hidden)"`, "address="+g.Addr, `"commits": `, `"state": "down"`, "refused")

	// The spool outlasts its config, and so does the log.
	for _, config := range []string{"", "log.level = \"debug\"", ""} {
		g.Configure(config)
		g.Run("reload")
	}
	wantAll(t, archive(), `msg="bridge is down" bridge=(hidden)`, "a spool has no bridge")
}
