package endtoend

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestMalformedPacketClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	const connect = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01x"
	g := rig.StartGateway(t, "")
	bystander := rig.Connect(t, g.Addr, rig.ClientOptions{})
	bystander.Subscribe("#", 1)

	cases := map[string]string{
		"a web browser":           "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"publish before connect":  "\x30\x03\x00\x01a",
		"a second connect":        connect + connect,
		"reserved packet type":    connect + "\x00\x00",
		"five bytes of length":    connect + "\x30\xff\xff\xff\xff\x01",
		"a length of 256 MiB":     connect + "\x30\xff\xff\xff\x7f",
		"QoS 3":                   connect + "\x36\x05\x00\x01a\x00\x01",
		"topic longer than body":  connect + "\x30\x03\x00\x09a",
		"wildcard in a topic":     connect + "\x30\x03\x00\x01#",
		"topic that is not UTF-8": connect + "\x30\x03\x00\x01\xff",
		"subscribe to nothing":    connect + "\x82\x02\x00\x01",
	}
	for name, wire := range cases {
		conn, err := net.Dial("tcp", g.Addr)
		rig.Check(t, err)
		// Shorter than any timeout after which the broker would hang up anyway.
		rig.Check(t, conn.SetDeadline(time.Now().Add(9*time.Second)))
		_, err = io.WriteString(conn, wire)
		rig.Check(t, err)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the connection stayed open", name)
		}
		conn.Close()
		bystander.Publish("alive", name)
	}
	bystander.Await("alive", len(cases))
	if got := bystander.Messages(""); len(got) != len(cases) {
		t.Errorf("a malformed publish was delivered: %v", got)
	}
}

func TestBadConfigIsRefusedAndTheRunningOneStays(t *testing.T) {
	t.Parallel()
	weather := rig.NewSerialDevice(t)
	g := rig.StartGateway(t, serialBlock("weather", weather))
	panel := rig.Connect(t, g.Addr, rig.ClientOptions{})
	panel.Subscribe("site/#", 1)
	readings := weather.Count(pace)
	first := latest(panel, "site/weather")

	// None of these has the serial port, so applying one would end the readings.
	for _, bad := range []struct {
		config string
		line   int
		cause  string
	}{
		{"[sessions]\nmax_inflihgt = 10\n", 2, "max_inflight"},
		{"[sessions]\n\nwhen_full = \"explode\"\n", 3, "drop-oldest"},
		{"\n\n[limits]\nmax_packet_size = \"huge\"\n", 4, "huge"},
		{"\n\n\n\n[sessions\n", 5, ""},
	} {
		place := fmt.Sprintf("limpet.toml:%d", bad.line)
		g.Configure(bad.config)
		g.AwaitLog(place)
		for _, command := range []string{"check", "run"} {
			result := g.Try(command)
			if said := result.Stdout + result.Stderr; result.Code != 1 || !strings.Contains(said, place) || !strings.Contains(said, bad.cause) {
				t.Errorf("limpet %s should exit 1 naming %s and %q: %+v", command, place, bad.cause, result)
			}
		}
	}
	panel.AwaitNumbers("site/weather", first, readings.Advance(20))
}

// expectOneLineFailure checks that a start failed with one line that holds all the words.
func expectOneLineFailure(t *testing.T, result rig.Result, words ...string) {
	t.Helper()
	line, rest, _ := strings.Cut(result.Stderr+result.Stdout, "\n")
	if result.Code != 1 || rest != "" {
		t.Errorf("want exit code 1 and one line: %+v", result)
	}
	for _, word := range words {
		if !strings.Contains(line, word) {
			t.Errorf("%q does not mention %q", line, word)
		}
	}
}

func TestBusyPortIsOneLine(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	g.Configure("")
	squatter, err := net.Listen("tcp", g.Addr)
	rig.Check(t, err)
	defer squatter.Close()
	expectOneLineFailure(t, g.Try("run"), g.Addr, "in use")
}

func TestLockedDataDirectoryIsOneLine(t *testing.T) {
	t.Parallel()
	first, second := rig.StartGateway(t, ""), rig.NewGateway(t)
	second.DataDir = first.DataDir
	second.Configure("")
	expectOneLineFailure(t, second.Try("run"), first.DataDir, "another")
	first.Run("status") // The loser has left the control socket alone.
}

func TestUnwritableDataDirectoryIsOneLine(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	g.Configure("")
	rig.Check(t, os.Mkdir(g.DataDir, 0o555))
	cmd := g.Command("run", "--config", g.ConfigPath)
	if os.Geteuid() == 0 { // Root can write anywhere, so be someone who cannot.
		const nobody = 65534
		program, err := os.ReadFile(cmd.Path)
		rig.Check(t, err)
		cmd.Path = filepath.Join(g.Dir, "limpet")
		syscall.ForkLock.RLock() // A child that inherited the open file would make it "busy".
		err = os.WriteFile(cmd.Path, program, 0o755)
		syscall.ForkLock.RUnlock()
		rig.Check(t, errors.Join(err, os.Chmod(g.Dir, 0o755), os.Chmod(g.ConfigPath, 0o644)))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	expectOneLineFailure(t, rig.Run(t, cmd), g.DataDir, "permission")
}

func TestVersionIsStampedAtBuild(t *testing.T) {
	t.Parallel()
	if os.Getenv("LIMPET_BINARY") != "" {
		t.Skip("the version of LIMPET_BINARY is not known")
	}
	result := rig.Run(t, rig.NewGateway(t).Command("version"))
	if result.Code != 0 || !strings.Contains(result.Stdout, " test") {
		t.Errorf("limpet version: %+v", result)
	}
}
