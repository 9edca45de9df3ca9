package fleet

import (
	"path/filepath"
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
