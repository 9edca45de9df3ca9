package reload

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// The console's address is the last thing that a reload can fail to get, so by
// then every other part has been prepared.
func TestAReloadThatFailsLastUndoesEveryPart(t *testing.T) {
	s := newSite(t)
	cloud, device := rig.StartGateway(t, ""), rig.NewSerialDevice(t)
	link, otherLink := rig.NewProxy(t, cloud.Addr), rig.NewProxy(t, cloud.Addr)
	s.configure(bridge("cloud", link.Addr) + serial("meter", device))
	far := s.connect(cloud.Addr, "", "")
	far.Subscribe("up/#", 1)
	s.start()
	readings := device.Count(5 * time.Millisecond)
	first := rig.Number(far.Await("up/meter", 2)[1].Payload)

	free, busy := rig.FreeAddr(t), rig.FreeAddr(t)
	squatter, err := net.Listen("tcp", busy)
	rig.Check(t, err)
	defer squatter.Close()
	s.reconfigure(fmt.Sprintf("[admin]\naddress = %q\n[limits]\nmax_topic_levels = 3\n", busy)+
		listener(free, "allow_anonymous = true")+bridge("cloud", otherLink.Addr)+serial("renamed", device), refused)

	s.observer.Publish("more/than/three/levels", "x")
	far.AwaitNumbers("up/meter", first, readings.Advance(5))
	if kept, tried := link.Traffic().Connections, otherLink.Traffic().Connections; kept != 1 || tried != 0 {
		t.Errorf("the bridge connected %d times to its upstream, and %d times to the refused one", kept, tried)
	}
	if status := s.Run("status"); strings.Contains(status, "renamed") {
		t.Errorf("a port of the refused config exists:\n%s", status)
	}
	released, err := net.Listen("tcp", free)
	rig.Check(t, err)
	rig.Check(t, released.Close())

	rig.Check(t, squatter.Close())
	s.Run("reload")
	far.Await("up/renamed", 1)
	if otherLink.Traffic().Connections != 1 || !s.admits(free, "", "") {
		t.Error("the same config did not apply whole once its address was free")
	}
}
