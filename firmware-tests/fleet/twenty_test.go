package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestTwentyGatewaysOnMosquitto(t *testing.T) {
	t.Parallel()
	runTwenty(t, rig.StartMosquitto(t, "").Addr)
}

func TestTwentyGatewaysOnANATSCluster(t *testing.T) {
	t.Parallel()
	nodes := rig.StartNATSCluster(t)
	runTwenty(t, nodes[0].Addr, nodes[1].Addr, nodes[2].Addr)
}

func count(all []fleet.Gateway, match func(fleet.Gateway) bool) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(g fleet.Gateway) bool { return !match(g) }))
}

func isOnline(g fleet.Gateway) bool { return g.Online }

func runTwenty(t *testing.T, brokers ...string) {
	o, disk := newOffice(t, brokers[0]), rig.NewDisk(t, 256<<20)
	sites := make([]*site, 20)
	for i := range sites {
		g := rig.NewGateway(t)
		if i == 0 {
			g = disk.NewGateway()
		}
		sites[i] = o.newSite(fmt.Sprintf("gw%02d", i), g, brokers[i%len(brokers)])
	}
	// The push moves every gateway to its second link, which for two leads nowhere.
	cut, broken, away := sites[0], sites[1], sites[17:]
	cut.next.Stall()
	broken.next.Cut()
	broken.configure("1s", "")
	for _, s := range sites {
		s.Start()
	}
	o.awaitList("all to report", func(all []fleet.Gateway) bool { return count(all, isOnline) == len(sites) })
	away[0].Kill()
	away[1].Stop()
	away[2].link.Cut()
	all := o.awaitList("three to be gone", func(all []fleet.Gateway) bool { return count(all, isOnline) == len(sites)-len(away) })
	if all[0].NodeID != away[0].name || len(all[len(away)].Troubles) > 0 {
		t.Errorf("those that are gone must come first, and the rest be well: %+v", all)
	}

	push := o.startPush(config("NEXT", ""), "--all")
	rig.Eventually(t, "a probation to be under way", func() bool { return cut.next.Traffic().Connections > 0 })
	disk.CutPower(cut.Process)
	cut.Start()
	push.AwaitLog("gw00: rolled-back: the gateway stopped or lost power during probation")
	push.AwaitLog("gw01: rolled-back: no round trip to the upstream within 1s")
	rig.Eventually(t, "the others to confirm", func() bool { return strings.Count(push.Log(), ": confirmed") == 15 })
	wantAll(t, push.Log(), "gw17: away", "gw18: away", "gw19: away")

	away[0].Start()
	away[1].Start()
	away[2].link.Restore()
	if code := push.Wait(); code != 1 {
		t.Errorf("exit code %d", code)
	}
	wantAll(t, push.Log(), "18 of 20 confirmed.", "rolled-back: gw00, gw01")
	all = o.awaitList("the outcome to be listed", func(all []fleet.Gateway) bool {
		return count(all, func(g fleet.Gateway) bool { return g.Online && g.Health.Config.Source == "pushed" }) == 18 && count(all, isOnline) == 20
	})
	if all[0].NodeID != cut.name || all[1].NodeID != broken.name || all[0].Health.Config.Source != "local" || len(all[0].Health.Events) == 0 {
		t.Errorf("the two that rolled back must come first: %+v", all[0].Health)
	}
	wantAll(t, o.try("list").Stdout, "gw01", "TROUBLE", "push rolled-back")

	// Neither tries again by itself, but both take the next push.
	cut.next.Restore()
	broken.next.Restore()
	broken.configure("5m", "")
	broken.Run("reload")
	cut.awaitStatus("rolled-back")
	o.push(config("NEXT", ""), "gw00,gw01,gw02", 0, "gw00: confirmed", "gw01: confirmed", "gw02: unchanged")
	if n := sites[2].next.Traffic().Connections; n != 1 && len(brokers) == 1 {
		t.Errorf("the same config again made the bridge connect %d times", n)
	}
}
