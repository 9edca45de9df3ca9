package configs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/configs/profiles"
	"github.com/limpet-mqtt/limpet/serialio"
)

const (
	portBlock   = "[[serial]]\nname = \"s\"\nport = \"/dev/s\"\n"
	deviceBlock = portBlock + "format = \"modbus\"\n[[serial.device]]\nname = \"d\"\n"
)

func TestEveryProfileLoadsAndSaysThatItIsUntried(t *testing.T) {
	ports := PortProfiles()
	for _, name := range profiles.Names() {
		block := deviceBlock
		if slices.ContainsFunc(ports, func(s serialio.Settings) bool { return s.Profile == name }) {
			block = portBlock
		}
		t.Run(name, func(t *testing.T) { loadExample(t, block+fmt.Sprintf("profile = %q\n", name)) })
		if text, _ := profiles.Text(name); !strings.Contains(text, "has met no real device") {
			t.Errorf("%s claims too much", name)
		}
	}
}

func TestABlockOverridesItsProfile(t *testing.T) {
	s := newSite(t, deviceBlock+`profile = "maps/mine.toml"
unit_id = 7
point = [{ name = "c", register = 40009 }, { name = "b", register = 40002, deadband = 2 }]
`)
	s.write("maps/mine.toml", "\ufeffunit_id = 1\r\nmax_gap = 4\r\n"+
		"[[point]]\r\nname = 'a'\r\nregister = 30001\r\n[[point]]\r\nname = 'b'\r\ntable = 'input'\r\naddress = 5\r\nunit = 'V'\r\n")
	d := s.load().Serials[0].Devices[0]
	if b := d.Points[1]; *d.UnitID != 7 || d.MaxGap != 4 || len(d.Points) != 3 || b.Unit != "V" || *b.Deadband != 2 || *b.Register != 40002 || b.Address != nil {
		t.Errorf("%+v", d)
	}
}

func TestProfileProblems(t *testing.T) {
	for _, c := range []struct{ config, want string }{
		{deviceBlock + `profile = "eastron-sdm12"`, `did you mean "eastron-sdm120"?`},
		{deviceBlock + `profile = "pms5003"`, "a whole port"},
		{portBlock + `profile = "sunspec"`, "under [[serial.device]]"},
		{portBlock + `profile = "missing.toml"`, "missing.toml"},
		{portBlock + `profile = "loop.toml"`, "names a profile itself"},
		{portBlock + `profile = "typo.toml"`, `typo.toml:2: unknown key "bauds"`},
	} {
		s := newSite(t, c.config)
		s.write("loop.toml", `profile = "loop.toml"`)
		s.write("typo.toml", "format = 'kv'\nbauds = 1")
		if got := strings.TrimSpace(s.problems()); !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("%s\ngave %s", c.config, got)
		}
	}
}
