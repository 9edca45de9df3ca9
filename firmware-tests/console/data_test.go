package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const filterBox = "Filter, such as plant/#"

func TestRetainedValuesLiveViewAndTestPublish(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	client := s.connect("sensor")
	client.Subscribe("test/#", 1)
	for topic, payload := range map[string]string{"a/markup": "<script>throw 1</script>\x1b[2J", "a/binary": "\xff\x00", "b": "kept"} {
		client.Send(rig.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true})
	}

	s.press("Topics")
	s.see(`<script>throw 1</script>\u{1B}[2J`, "Binary: ff 00", "3 values")
	s.press("View the message on a/binary")
	s.see("hexadecimal")
	s.confirm("Close")
	s.expectStatus(400)
	s.fill(filterBox, "a/#/b"+kb.Enter)
	s.see("That is not a filter")
	s.fill(filterBox, "#"+kb.Enter)
	s.see("3 values")
	s.fill(filterBox, "a/+") // Not applied.
	s.press("Delete matching…")
	s.see("Delete 2 retained values?")
	s.confirm("Delete")
	s.see("No retained value matches")
	s.fill(filterBox, "#"+kb.Enter)
	s.see("kept", "1 value")

	s.press("Live view")
	s.see("Pause") // The page before it has a filter box too.
	s.fill(filterBox, "test/#"+kb.Enter)
	s.see("Live test/#")
	s.press("Publish…")
	s.fill("Topic", "test/hello")
	s.fill("Payload", "from the console")
	s.confirm("Publish")
	s.see("test/hello from the console")
	if got := client.Await("test/hello", 1)[0]; got.Payload != "from the console" {
		t.Errorf("the subscriber got %+v", got)
	}

	s.press("Pause")
	s.see("Paused")
	s.press("Resume")
	s.see("Live test/#")
	client.Publish("test/again", "after the pause")
	s.see("after the pause", "2 messages")
}

func TestBridgesShowTheirCauseAndDeadLetters(t *testing.T) {
	t.Parallel()
	link := rig.NewProxy(t, rig.StartGateway(t, "").Addr)
	link.Cut()
	s := loggedIn(t, fmt.Sprintf(`
[[bridge]]
name = "cloud"
urls = ["mqtt://%s"]
max_packet_size = "1KiB"
max_backoff = "1s"
out = [{ filter = "up/#" }]`, link.Addr))
	client := s.connect("sensor")
	client.PublishNumbers("up/small", 1, 6)
	client.Publish("up/large", strings.Repeat("x", 2000)+" the end")

	s.see("Bridge cloud is down")
	s.press("Details")
	s.see("Spool 7", "the spool is not shrinking")
	link.Restore()
	s.see("Spool 0", "Dead letters 1", "Up, 1 set aside", "Last delivery", "This month")

	s.press("Review them")
	s.see("up/large")
	s.press("View the message on up/large")
	s.see("the end")
	s.confirm("Close")
	s.press("Retry up/large")
	s.confirm("Retry")
	s.see("Moved 1 message to the spool.", "up/large")
	s.press("Discard all")
	s.confirm("Discard")
	s.see("Discarded 1 message.", "No dead letters")
}

func TestSerialPortsShowReadingsRejectsAndLoss(t *testing.T) {
	t.Parallel()
	device := rig.NewSerialDevice(t)
	s := loggedIn(t, fmt.Sprintf("[[serial]]\nname = \"weather\"\nformat = \"json\"\nport = %q", device.Path))
	s.press("Serial ports")
	s.see("weather Online")
	device.Send("\n{\"t\":21.5}\n<i>garbled\n")
	s.see("t 21.5", "<i>garbled")
	s.await("a line of the value's past", `document.querySelector(".values polyline")`)

	device.Unplug()
	s.press("Overview")
	s.see("Serial port weather is offline")
}

func TestARefusedReloadIsExplained(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.see("All is quiet", "Applied")
	s.configure("[limits]\nmax_conections = 5")
	s.see("Refused", "limpet.toml:3", "max_connections")
	s.press("Reload")
	s.press("Reload")
	s.await("the problem in the dialog", `document.querySelector("dialog [role=alert]")?.innerText.includes("max_conections")`)

	s.configure("")
	s.confirm("Reload")
	s.see("Applied")
}
