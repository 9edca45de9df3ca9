package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	mqtt3 "github.com/eclipse/paho.mqtt.golang"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// expectLiveTraffic checks what must work whatever the disk is doing.
func (s *site) expectLiveTraffic() {
	s.t.Helper()
	w, err := dial(s.Addr, "", false)
	rig.Check(s.t, err)
	defer w.hangUp()
	_, err = ask[*packets.Pingresp](w, &packets.Pingreq{})
	rig.Check(s.t, err)

	c := s.watch("live/#")
	c.Send(rig.Message{Topic: "live/0"})
	c.Publish("live/1", "")
	c.Await("", 2)
}

// expectRecovery checks that reading n is accepted in the end, with no restart,
// and that it and all before it are then safe.
func (s *site) expectRecovery(meter *rig.Client, n int) {
	s.t.Helper()
	rig.Eventually(s.t, "a publish to succeed again", func() bool { return s.offer(meter, n) })
	s.publishReadings(n+1, n+100)
	s.awaitHealth(true)
	s.reboot()
	s.resume("historian").AwaitNumbers(meterTopic, 1, n+100)
}

// offerUntilRefused returns the first reading, from n on, that is refused.
func (s *site) offerUntilRefused(meter *rig.Client, n int) int {
	s.t.Helper()
	for first := n; s.offer(meter, n); n++ {
		if n-first > 100_000 {
			s.t.Fatalf("nothing was refused")
		}
	}
	return n
}

func TestFullDisk(t *testing.T) {
	// With no margin, it is a write that finds the disk full.
	for name, margin := range map[string]string{"default margin": "", "no margin": `min_free = "0B"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteOnDisk(t, "[storage]\n"+margin)
			s.subscribeAndLeave("second", "site/#")
			s.subscribeAndLeave("leaver", "site/#")
			s.subscribeAndLeave("valve", "commands/#")
			s.publishReadings(1, 500)
			meter := s.connect()

			release := s.disk.Fill(0)
			refused := s.offerUntilRefused(meter, 501)
			s.awaitAlarm("disk")
			s.awaitHealth(false)
			s.expectLiveTraffic()

			// A full store still drains, passes on what needs no room, and lets sessions go.
			s.resume("second").AwaitNumbers(meterTopic, 1, refused-1)
			valve := s.resume("valve")
			meter.PublishNumbers("commands/valve", 1, 20)
			valve.AwaitNumbers("commands/valve", 1, 20)
			rig.Connect(t, s.Addr, rig.ClientOptions{ID: "leaver"})

			release()
			s.expectRecovery(meter, refused)
			if s.connectAs("leaver").SessionPresent {
				t.Error("the session that was removed on the full disk is back")
			}
		})
	}
}

func TestStartsOnFullDisk(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, "")
	s.publishReadings(1, 500)
	s.disk.CutPower(s.Process)
	release := s.disk.Fill(0)

	s.Start()
	s.expectLiveTraffic()
	s.resume("historian").AwaitNumbers(meterTopic, 1, 500)
	meter := s.connect()
	release()
	rig.Eventually(t, "a publish to succeed", func() bool { return s.offer(meter, 501) })
}

func TestFormat1OpensWholeOnAFullDisk(t *testing.T) {
	for name, free := range map[string]int64{"nothing free": 0, "less than a journal": 64 << 10, "just a journal": 512 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newDisk(t)
			s := &site{Gateway: disk.NewGateway(), t: t, disk: disk}
			rig.Check(t, os.CopyFS(s.DataDir, os.DirFS("../../edge/store/testdata/format-1")))
			rig.WriteFile(t, filepath.Join(s.DataDir, "lock"), "")
			s.Configure("")
			before := s.queued()
			release := disk.Fill(free)
			s.Start()
			s.expectLiveTraffic()
			if format, err := os.ReadFile(filepath.Join(s.DataDir, "format")); free > 0 && !strings.Contains(string(format), "store 2") {
				t.Errorf("there was room to migrate, but the format is %q (%v)", format, err)
			}
			disk.CutPower(s.Process)

			release()
			s.Start()
			s.subscribeAndLeave("newcomer", "site/#")
			disk.CutPower(s.Process)
			s.Run("store", "verify")
			if after := s.queued(); after != before || before == 0 {
				t.Errorf("%d messages were queued, and now %d", before, after)
			}
			s.Start()
			s.resume("newcomer")
		})
	}
}

// queued counts the messages in a stopped store.
func (s *site) queued() int { return strings.Count(s.Run("store", "export"), `"type":"message"`) }

func TestSyncsThatFailOrHang(t *testing.T) {
	for name, fault := range map[string]string{"fail": "error=EIO", "hang": "delay_enter=600s"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteOnDisk(t, "[storage]\ntimeout = \"2s\"")
			s.subscribeAndLeave("second", "site/#")
			s.publishReadings(1, 100)
			meter := s.connect()
			heal := s.InjectSyncFault(fault)

			old, hungUp := s.publishWithMQTT3()
			if s.offer(meter, 101) {
				t.Error("MQTT 5: a message that cannot be synced was acknowledged")
			}
			rig.Eventually(t, "the MQTT 3 client to be disconnected", hungUp)
			if old.WaitTimeout(rig.Patience) && old.Error() == nil {
				t.Error("MQTT 3: a message that cannot be synced was acknowledged")
			}
			s.awaitHealth(false)
			s.expectLiveTraffic()
			s.resume("second").AwaitNumbers(meterTopic, 1, 100) // Resuming never waits for the disk.

			heal()
			s.expectRecovery(meter, 101)
		})
	}
}

func (s *site) publishWithMQTT3() (ack mqtt3.Token, hungUp func() bool) {
	s.t.Helper()
	c := mqtt3.NewClient(mqtt3.NewClientOptions().AddBroker("tcp://" + s.Addr).SetAutoReconnect(false))
	connected := c.Connect()
	connected.Wait()
	rig.Check(s.t, connected.Error())
	s.t.Cleanup(func() { c.Disconnect(0) })
	return c.Publish("site/old", 1, false, "reading"), func() bool { return !c.IsConnectionOpen() }
}

func TestAcknowledgementWaitsForSlowSync(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	s := newSite(t, "[storage]\ntimeout = \"1m\"")
	meter := s.connect()
	s.InjectSyncFault("delay_exit=" + delay.String())
	for what, request := range map[string]func(){
		"QoS 1":          func() { meter.Publish(meterTopic, "") },
		"QoS 2":          func() { meter.Send(rig.Message{Topic: meterTopic, QoS: 2}) },
		"retained value": func() { meter.Send(rig.Message{Topic: "state", Payload: "on", QoS: 1, Retain: true}) },
		"new session":    func() { s.connectAs("new") },
	} {
		start := time.Now()
		if request(); time.Since(start) < delay {
			t.Errorf("%s: acknowledged after %v, sooner than any sync", what, time.Since(start))
		}
	}
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	first := s.Process
	s.Launch("--standby")
	s.AwaitLog("standing by")
	acknowledged := s.connect().Count(meterTopic, 0)
	acknowledged.Advance(50)

	first.Kill()
	last := acknowledged.Stop()
	s.AwaitServing(s.Addr)

	s.publishReadings(last+1, last+10)
	s.resume("historian").AwaitNumbers(meterTopic, 1, last+10)
	s.Stop()
}
