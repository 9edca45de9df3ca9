package serial

import (
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestCommandsReachTheDeviceInOrder(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "command_topic = 'cmd'\ncommand_timeout = '1m'\ncommand_ending = \"\\r\\n\"")
	s.Send(rig.Message{Topic: "cmd", Payload: "zero"})
	s.Publish("cmd", "one\r\n")
	s.Send(rig.Message{Topic: "cmd", Payload: "two", QoS: 2})
	expectSent(t, device, "zero\r\none\r\ntwo\r\n")

	s.gateway.Configure(block("dev", device.Path, "format = 'cobs'\ncommand_topic = 'frames'\navailability_topic = 'up'"))
	s.awaitLatest("up", "online")
	s.Publish("cmd", "unheard")
	s.Publish("frames", "\x11\x00")
	expectSent(t, device, "\x02\x11\x01\x00")
}

func TestRetainedAndStaleCommandsAreNeverReplayed(t *testing.T) {
	t.Parallel()
	s, device := startSite(t, ""), rig.NewSerialDevice(t)
	s.Send(rig.Message{Topic: "cmd", Payload: "retained earlier", QoS: 1, Retain: true})
	s.gateway.Configure(block("dev", device.Path, "command_topic = 'cmd'\ncommand_timeout = '1m'"))
	s.awaitLatest(availability, "online")
	s.Send(rig.Message{Topic: "cmd", Payload: "retained now", QoS: 1, Retain: true})
	s.Publish("cmd", "first")
	expectSent(t, device, "first\n")

	device.Unplug()
	s.awaitLatest(availability, "offline")
	s.Publish("cmd", "while unplugged")
	s.awaitStatus("dev", "two drops", func(st status) bool { return st.DroppedCommands == 2 })
	device.Plug()
	s.awaitLatest(availability, "online")
	s.Publish("cmd", "second")
	expectSent(t, device, "second\n")
}

func TestADeviceThatDoesNotReadHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "baud = 1000000\ncommand_topic = 'cmd'\ncommand_timeout = '200ms'")
	s.Publish("cmd", strings.Repeat("x", 100<<10))
	s.Publish("cmd", strings.Repeat("y", 100<<10))
	device.Send("23.5\n")
	s.expect("serial/dev", "23.5")
	got := s.awaitStatus("dev", "two drops", func(st status) bool { return st.DroppedCommands == 2 })
	if !strings.Contains(got.LastDroppedCommand.Reason, "command_timeout") {
		t.Errorf("%+v", got.LastDroppedCommand)
	}
	s.Publish("cmd", strings.Repeat("x", 100<<10))
	s.gateway.Stop()
}
