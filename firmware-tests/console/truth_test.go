package console

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
	"github.com/limpet-mqtt/limpet/serialio"
)

// tunnelled returns a site whose browser reaches the console through a link that can fail.
func tunnelled(t *testing.T) (*site, *rig.Proxy) {
	s := newSite(t, "")
	tunnel := rig.NewProxy(t, s.admin)
	s.open(strings.Replace(s.loginLink(), s.admin, tunnel.Addr, 1))
	s.admin = tunnel.Addr
	s.see("Overview", "Backlog")
	s.expectError("net::ERR_")
	return s, tunnel
}

func TestALossIsNeverGreenAndStaysUntilCleared(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "[sessions]\nmax_queued_bytes = \"2KiB\"\nwhen_full = \"drop-oldest\"")
	s.leaveBehind("historian", "t")
	s.connect("sensor").PublishNumbers("t", 1, 1000)
	s.see("Loss: queue full", "historian")
	s.seeNo("Data is flowing")
	s.await("a badge", `document.querySelector("nav .count")`)
	s.press("Clear loss/queue-full")
	s.seeNo("Loss: queue full")
}

func TestWhatAClientMissesIsNeverGreen(t *testing.T) {
	t.Parallel()
	for reason, message := range map[string]rig.Message{
		"slow_reader": {Topic: "t", Payload: strings.Repeat("x", 100_000)},
		"expired":     {Topic: "t", QoS: 1, Properties: &paho.PublishProperties{MessageExpiry: new(uint32(1))}},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			s := loggedIn(t, "")
			link := rig.NewProxy(t, s.gateway.Addr)
			reader := rig.Connect(t, link.Addr, rig.ClientOptions{ID: "historian", Persistent: true})
			reader.Subscribe("t", 1)
			if link.Stall(); message.QoS > 0 {
				link.Cut()
			}
			sensor := s.connect("sensor")
			rig.Eventually(t, "a drop", func() bool {
				for range 20 {
					sensor.Send(message)
				}
				return strings.Contains(s.gateway.Run("status"), " "+reason)
			})
			s.see("Clients: dropping", reason)
			s.seeNo("Data is flowing")
		})
	}
}

func TestABridgeThatIsStillConnectingIsNeverGreen(t *testing.T) {
	t.Parallel()
	link := rig.NewProxy(t, rig.StartGateway(t, "").Addr)
	link.Swallow()
	s := loggedIn(t, fmt.Sprintf("[[bridge]]\nname = \"cloud\"\nurls = [\"mqtt://%s\"]\nout = [{ filter = \"up/#\" }]", link.Addr))
	s.connect("sensor").Send(rig.Message{Topic: "up/a", Payload: "not spooled at QoS 0"})
	s.see("Bridge cloud is connecting")
	s.seeNo("Data is flowing")
}

// A real port takes half a minute to count as silent.
func TestNoPortHidesItsAlarm(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.see("Overview")
	s.check("the module to load", `void import("/js/troubles.js").then((m) => (window.troubles = m.troubles)) ?? true`)
	for _, state := range []serialio.State{serialio.Silent, serialio.Garbled, serialio.Stale, serialio.Offline} {
		s.await("one notice for a port that is "+string(state),
			`troubles({ alarms: [{ name: "serial/a" }], bridges: [], serial: [{ name: "a", state: %s }] }).length === 1`, string(state))
	}
}

// startFickleUpstream accepts each connection, takes nothing and soon hangs up. It
// returns its address and the count of connections.
func startFickleUpstream(t *testing.T) (string, *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	connects := new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.SetDeadline(time.Now().Add(500 * time.Millisecond))
			if _, err := packets.ReadPacket(conn); err == nil {
				_, _ = (&packets.Connack{}).WriteTo(conn)
				connects.Add(1)
				_, _ = io.Copy(io.Discard, conn)
			}
			conn.Close()
		}
	}()
	return listener.Addr().String(), connects
}

func TestAnUpstreamThatKeepsHangingUpIsNeverGreen(t *testing.T) {
	t.Parallel()
	addr, connects := startFickleUpstream(t)
	s := loggedIn(t, fmt.Sprintf("[[bridge]]\nname = \"cloud\"\nurls = [\"mqtt://%s\"]\nmax_backoff = \"500ms\"\nout = [{ filter = \"up/#\" }]", addr))
	sensor := s.connect("sensor")
	for _, count := range []int32{4, 5, 6} {
		rig.Eventually(t, "another connection", func() bool { return connects.Load() >= count })
		sensor.Publish("up/a", "x")
		if status := s.gateway.Run("bridge", "list", "--json"); strings.Contains(status, `"connected":true`) {
			t.Fatalf("it counts as connected: %s", status)
		}
		s.see("Bridge cloud is down")
		s.seeNo("Data is flowing")
	}
}

func TestLostContactShowsWhereverThePageIs(t *testing.T) {
	t.Parallel()
	s, tunnel := tunnelled(t)
	s.visit("live")
	s.see("Live #")
	s.gateway.Run("pub", "first", "x")
	s.see("first")
	tunnel.Swallow()
	s.see("Lost; reconnecting", "The gateway does not answer")
	s.check("the notice in view on a scrolled page", `(() => {
		document.querySelector("main .stack").style.minHeight = "4000px";
		scrollTo(0, 2000);
		return scrollY > 0 && document.querySelector(".away").getBoundingClientRect().top >= 0;
	})()`)
}

func TestLogOutNeedsNoGatewayAndClosesDialogs(t *testing.T) {
	t.Parallel()
	s, tunnel := tunnelled(t)
	s.expectStatus(401)
	s.press("Sessions")
	s.press("Prune…")
	s.see("Prune stale sessions")
	tunnel.Cut()
	s.check("a logout from under the dialog", `[...document.querySelectorAll("button")].find((b) => b.textContent === "Log out").click() ?? true`)
	s.see("limpet login")
	s.await("the dialog to close", `!document.querySelector("dialog")`)
	tunnel.Restore()
	s.do(chromedp.Reload())
	s.see("limpet login")
}

func TestAChangeThatIsUnderWayCannotBeCancelled(t *testing.T) {
	t.Parallel()
	s, tunnel := tunnelled(t)
	s.press("Reload")
	s.see("Reload the config?")
	tunnel.SetRoundTrip(2 * time.Second)
	s.press("Reload")
	s.seeDisabled("Cancel", "under way")
	s.keys(kb.Escape + kb.Escape)
	s.check("the dialog to stay", `document.querySelector("dialog[open]")`)
	s.see("The config has not changed.")
}

func TestTheLastMemberOfASharedSubscriptionSaysWhatGoesWithIt(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.leaveBehind("worker", "$share/g/jobs/#")
	s.connect("sensor").PublishNumbers("jobs/a", 1, 5)
	s.visit("session?id=%24share%2Fg%2Fjobs%2F%23")
	s.see("It receives what matches jobs/#, for 1 member.")
	s.visit("session?id=worker")
	for _, name := range []string{"Remove", "Edit $share/g/jobs/#", "Delete $share/g/jobs/#"} {
		s.press(name)
		s.see("its whole queue too, now 5 messages")
		s.confirm("Cancel")
	}
	s.press("Delete $share/g/jobs/#")
	s.confirm("Delete")
	s.see("It has none")
}

func TestAPhoneShowsAndReversesTheOrderAndBackKeepsThePlace(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "[storage]\ndurability = \"async\"")
	for i := range 30 {
		s.leaveBehind(fmt.Sprintf("meter-%02d", i))
	}
	s.do(chromedp.EmulateViewport(390, 700))
	s.visit("sessions?sort=last_seen")
	s.await("the column that it sorts by", firstRow+`.includes("meter-29") && document.querySelector("td[data-label='Last seen']").offsetWidth`)
	s.press("Reverse the order")
	s.await("the oldest to come first", firstRow+`.includes("meter-00")`)

	s.focus("meter-25")
	s.await("a scrolled list", "(window.left = scrollY) > 0")
	s.keys(kb.Enter)
	s.see("Subscriptions")
	s.check("the way back", "history.back() ?? true")
	s.await("the same place", `document.querySelectorAll("tbody tr").length === 30 && scrollY === window.left`)
}
