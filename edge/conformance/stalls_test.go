package conformance

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestStalledConnectionsTimeOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 30 s")
	}
	t.Parallel()
	// All stall at once, since the timeouts are real.
	var gateways []*gateway
	var bare []io.Reader
	for _, over := range usualCarriers {
		g := newGateway(t, over, v5)
		bare = append(bare, g.dial())
		g.client("silent").open()
		g.play(`idle connects
			halting > raw 10 20 0004
			stuck connects
			stuck > raw 30 20 0001`)
		gateways = append(gateways, g)
	}
	for i, g := range gateways {
		must(io.Copy(io.Discard, bare[i]))
		g.play(`silent < closed
			halting < closed
			stuck dropped 0x80..0xff
			idle < nothing`)
	}
}

// [MQTT-3.1.2-22]
func TestKeepAliveNeverEndsAConnectionEarly(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTCP, v5)
	g.start()
	began := time.Now()
	g.play("a connects keep-alive=1\na dropped 0x8d")
	if lasted := time.Since(began); lasted < 1500*time.Millisecond {
		t.Errorf("the connection lasted only %v", lasted)
	}
}

func linesWith(log string, parts ...string) (count int) {
	for line := range strings.Lines(log) {
		missing := false
		for _, part := range parts {
			missing = missing || !strings.Contains(line, part)
		}
		if !missing {
			count++
		}
	}
	return count
}

func TestAFightOverAClientIDRaisesOneAlarm(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTCP, v5)
	addresses := make(map[string]bool)
	for range 20 {
		for _, name := range []string{"a", "b"} {
			g.play("%s connects client-id=twin", name)
			addresses[g.client(name).socket.LocalAddr().String()] = true
		}
	}
	log, named := g.log.String(), 0
	for address := range addresses {
		named += linesWith(log, "clients/thrown-off", "twin", address)
	}
	if alarms := linesWith(log, "clients/thrown-off", "twin"); alarms != 1 || named != 2 {
		t.Errorf("got %d alarms that name %d addresses, want one that names both", alarms, named)
	}
	if lines := linesWith(log, "twin"); lines > 3 {
		t.Errorf("the fight took %d lines of the log", lines)
	}
}

func TestClientsCannotFloodOrForgeTheLog(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTCP, v5)
	const attempts = 100
	for range attempts {
		g.play(`a connects client-id="x\nlevel=ERROR msg=forged\x1b[2J"
			a > raw 00 00
			a dropped 0x81|0x82`)
	}
	log := g.log.String()
	if !strings.Contains(log, "forged") || strings.Contains(log, "\nlevel=ERROR") || strings.Contains(log, "\x1b") {
		t.Error("the client's id is missing from the log, or not escaped")
	}
	if lines := strings.Count(log, "\n"); lines > attempts/2 {
		t.Errorf("%d attempts made %d lines", attempts, lines)
	}
}
