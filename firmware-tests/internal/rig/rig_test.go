package rig_test

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// The storage tests prove nothing unless a cut really loses data.
func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	t.Parallel()
	disk := rig.NewDisk(t, 32<<20)
	path := filepath.Join(disk.Dir, "log")
	before := disk.Written()
	f, err := os.Create(path)
	rig.Check(t, err)
	_, err = f.WriteString("synced")
	rig.Check(t, errors.Join(err, f.Sync()))
	if disk.Written() == before {
		t.Error("the write was not counted")
	}
	_, err = f.WriteString(strings.Repeat(" and not synced", 1000))
	rig.Check(t, errors.Join(err, f.Close()))

	disk.CutPower()

	if kept, err := os.ReadFile(path); string(kept) != "synced" {
		t.Errorf("the file holds %.40q (%v)", kept, err)
	}
}

func TestFullDiskRefusesWrites(t *testing.T) {
	t.Parallel()
	disk := rig.NewDisk(t, 32<<20)
	write := func() error { return os.WriteFile(filepath.Join(disk.Dir, "more"), make([]byte, 8192), 0o600) }
	release := disk.Fill(0)
	if err := write(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("writing to the full disk: %v", err)
	}
	release()
	rig.Check(t, write())
}

func TestProxyDelaysStallsSwallowsAndCuts(t *testing.T) {
	t.Parallel()
	ca := rig.NewCA(t)
	cert := ca.Issue("cloud")
	cloud := rig.StartMosquitto(t, "certfile "+cert.CertFile+"\nkeyfile "+cert.KeyFile)
	proxy := rig.NewProxy(t, cloud.Addr)
	options := rig.ClientOptions{TLS: ca.ClientConfig()}
	near, far := rig.Connect(t, cloud.Addr, options), rig.Connect(t, proxy.Addr, options)
	near.Subscribe("#", 1)
	far.PublishNumbers("n", 1, 100)
	near.AwaitNumbers("n", 1, 100)

	const roundTrip = 100 * time.Millisecond
	proxy.SetRoundTrip(roundTrip)
	start := time.Now()
	if far.Publish("slow", ""); time.Since(start) < roundTrip {
		t.Errorf("a round trip took only %v", time.Since(start))
	}
	proxy.SetRoundTrip(0)

	proxy.Stall()
	sent := proxy.Traffic().Up
	far.Send(rig.Message{Topic: "held"})
	rig.Eventually(t, "the bytes", func() bool { return proxy.Traffic().Up > sent })
	near.Publish("overtaking", "")
	near.Await("overtaking", 1)
	if len(near.Messages("held")) > 0 {
		t.Error("a message passed the stalled link")
	}
	proxy.Restore()
	near.Await("held", 1)

	proxy.Swallow()
	far.Send(rig.Message{Topic: "lost"})
	proxy.Cut()
	rig.Eventually(t, "the hang-up", func() bool { return !far.Connected() })
	proxy.Restore()
	rig.Connect(t, proxy.Addr, options).Publish("again", "")
	if near.Await("again", 1); len(near.Messages("lost")) > 0 {
		t.Error("a swallowed message arrived")
	}
	cloud.Stop()
}

func TestSerialDeviceSurvivesReplug(t *testing.T) {
	t.Parallel()
	device := rig.NewSerialDevice(t)
	for range 2 {
		port, err := os.OpenFile(device.Path, os.O_RDWR|syscall.O_NOCTTY, 0)
		rig.Check(t, err)
		lines := bufio.NewReader(port)
		device.Send("21.5\r\n")
		if line, err := lines.ReadString('\n'); line != "21.5\r\n" {
			t.Errorf("read %q, %v", line, err)
		}
		device.Plug()
		if _, err := lines.ReadByte(); err == nil {
			t.Error("the unplugged port can still be read")
		}
		rig.Check(t, port.Close())
	}
}

func TestCheckNumbers(t *testing.T) {
	t.Parallel()
	for payloads, good := range map[string]bool{
		"1 2 3": true, "1 2 1 2 3": true, "1 2 3 9": true,
		"": false, "1 2": false, "2 3": false, "1 3": false, "1 3 2 3": false,
	} {
		if err := rig.CheckNumbers(strings.Fields(payloads), 1, 3); (err == nil) != good {
			t.Errorf("%q: %v", payloads, err)
		}
	}
}
