package console

import (
	"testing"
	"time"

	window "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestLogInAndOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.expectStatus(401)
	s.visit("sessions")
	s.see("limpet login")
	s.fill("Link or token", "wrong")
	s.press("Log in")
	s.await("the refusal", `document.querySelector("[role=alert]")`)

	s.fill("Link or token", s.loginLink())
	s.press("Log in")
	s.see("No sessions yet")
	s.do(chromedp.Reload())
	s.see("No sessions yet")

	s.press("Log out")
	s.see("limpet login")
	s.do(chromedp.Reload())
	s.see("limpet login")

	s.logIn()
	s.check("no token in the address", `location.hash === "#/"`)

	_, err := chromedp.Call(s.ctx, network.ClearBrowserCookies, cdp.Empty{})
	rig.Check(t, err)
	s.see("Your login has ended.")
}

func TestAReadOnlyLoginIsOfferedNoChange(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.leaveBehind("pump", "cmd/#")
	s.logIn("--read-only")
	s.see("Read-only")
	for page, buttons := range map[string][]string{
		"":                {"Reload"},
		"sessions":        {"Prune…"},
		"session?id=pump": {"Remove", "Purge queue", "Add a subscription", "Edit cmd/#", "Delete cmd/#", "Reset the counters"},
		"topics":          {"Publish…", "Delete matching…"},
	} {
		s.visit(page)
		for _, name := range buttons {
			s.seeDisabled(name, "read-only")
		}
	}
}

func TestTheConsoleOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.leaveBehind("pump")
	s.visit("sessions")
	s.see("pump")

	s.expectError("net::ERR_")
	s.expectStatus(503)
	s.gateway.Stop()
	s.see("The gateway does not answer", "pump")
	s.screenshot("unreachable")

	s.gateway.Start()
	s.connect("newcomer")
	s.see("newcomer")
	s.seeNo("The gateway does not answer")
}

func TestAHiddenTabAsksForNothing(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.see("Every queue is empty.") // Until then the page is still loading.
	s.setWindow(window.WindowStateMinimized)
	s.await("the tab to be hidden", "document.hidden && (window.hiddenAt = performance.now())")
	const asked = `performance.getEntriesByType("resource").some((request) => request.startTime > hiddenAt)`
	time.Sleep(3 * time.Second) // longer than between two refreshes
	s.check("no request", "!"+asked)

	s.setWindow(window.WindowStateNormal)
	s.await("requests to resume", asked)
}

func (b *browser) setWindow(state window.WindowState) {
	found, err := chromedp.Call(b.ctx, window.GetWindowForTarget, window.GetWindowForTargetParams{})
	rig.Check(b.t, err)
	bounds := window.SetWindowBoundsParams{WindowID: found.WindowID, Bounds: &window.Bounds{WindowState: state}}
	_, err = chromedp.Call(b.ctx, window.SetWindowBounds, bounds)
	rig.Check(b.t, err)
}
