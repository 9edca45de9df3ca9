package clients

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func limitFiles(t *testing.T, g *rig.Gateway, count uint64) {
	var limit unix.Rlimit
	rig.Check(t, unix.Prlimit(g.Pid(), unix.RLIMIT_NOFILE, nil, &limit))
	limit.Cur = count
	rig.Check(t, unix.Prlimit(g.Pid(), unix.RLIMIT_NOFILE, &limit, nil))
}

func openFiles(t *testing.T, g *rig.Gateway) int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.Pid()))
	rig.Check(t, err)
	return len(entries)
}

func crowd(t *testing.T, addr string, count int) (disperse func()) {
	var conns []net.Conn
	disperse = func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
	t.Cleanup(disperse)
	for range count {
		conn, err := net.Dial("tcp", addr)
		rig.Check(t, err)
		conns = append(conns, conn)
	}
	return disperse
}

func TestClientsCannotTakeTheStoresDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 80
	g := rig.StartGateway(t, "")
	away := rig.ClientOptions{ID: "away", Persistent: true}
	consumer := rig.Connect(t, g.Addr, away)
	consumer.Subscribe("bulk", 1)
	consumer.Close()
	sensor := rig.Connect(t, g.Addr, rig.ClientOptions{})

	limitFiles(t, g, limit)
	disperse := crowd(t, g.Addr, 2*limit)
	g.AwaitLog("accepting is paused")
	if open := openFiles(t, g); open > limit-10 {
		t.Errorf("%d of %d descriptors are in use", open, limit)
	}

	// Noise does not compress, so this makes the store open new segments.
	const messages = 24
	for n := 1; n <= messages; n++ {
		noise := make([]byte, 512<<10)
		_, _ = rand.Read(noise) // It never fails.
		sensor.Publish("bulk", fmt.Sprintf("%d %s", n, noise))
	}
	disperse()
	rig.Connect(t, g.Addr, away).AwaitNumbers("bulk", 1, messages)
	if lines := strings.Count(g.Log(), "accepting is paused"); lines != 1 {
		t.Errorf("the pause was logged %d times", lines)
	}
}

func TestHavingNoDescriptorLeftOnlyPausesAccepting(t *testing.T) {
	t.Parallel()
	g := rig.StartGateway(t, "")
	client := rig.Connect(t, g.Addr, rig.ClientOptions{})
	client.Subscribe("t", 1)

	// The process itself holds more than this, while its clients hold far less.
	limitFiles(t, g, 8)
	crowd(t, g.Addr, 3)
	g.AwaitLog("no file descriptor is left")
	client.Publish("t", "during")

	limitFiles(t, g, 1024)
	rig.Connect(t, g.Addr, rig.ClientOptions{}).Publish("t", "after")
	client.Await("t", 2)
}
