package bridge

import (
	"fmt"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const sensorsIn = "[[bridge.in]]\nfilter = \"sensors/#\"\n"

func TestOneBridgeJoinsTwoLimpets(t *testing.T) {
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			hub := rig.StartGateway(t, "")
			g := rig.StartGateway(t, cloudAt(hub.Addr)+fmt.Sprintf("status_topic = \"up\"\nprotocol_version = %q\n", version)+sensorsOut+sensorsIn)
			awaitReady(t, hub.Addr)
			converse(t, subscriber(t, g.Addr, readings), subscriber(t, hub.Addr, readings))
		})
	}
}

func TestPeersBridgeToEachOther(t *testing.T) {
	for name, rules := range map[string]string{"pushing": sensorsOut, "pulling": sensorsIn} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := rig.NewGateway(t), rig.NewGateway(t)
			a.Configure("node_id = \"a\"\n" + cloudAt(b.Addr) + "peer = \"b\"\nstatus_topic = \"up\"\n" + rules)
			b.Configure("node_id = \"b\"\n" + cloudAt(a.Addr) + "peer = \"a\"\nstatus_topic = \"up\"\n" + rules)
			a.Start()
			b.Start()
			awaitReady(t, a.Addr)
			awaitReady(t, b.Addr)
			converse(t, subscriber(t, a.Addr, readings), subscriber(t, b.Addr, readings))
		})
	}
}
