package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	searchBox = "Client id, user or address"
	firstRow  = `document.querySelector("tbody tr")?.innerText`
)

func TestFindEditDisconnectAndRemoveASession(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	pump, other := s.connect("pump-7"), s.connect("valve-2")
	pump.Subscribe("cmd/old", 0)

	s.press("Sessions")
	s.see("pump-7", "valve-2")
	s.keys("/")
	s.check("the search box to take the focus", `document.activeElement.type === "search"`)
	s.fill(searchBox, "PUMP")
	s.seeNo("valve-2")
	s.press("pump-7")
	s.see("Connected", "cmd/old", "Anonymous", "MQTT version 5")
	s.seeDisabled("Remove", "Disconnect the client")

	s.press("Edit cmd/old")
	s.expectStatus(400, 404) // the bad filter, and a refresh that crosses the removal
	s.fill("Filter", "cmd/#/new")
	s.press("Save")
	s.await("the refusal", `document.querySelector("dialog [role=alert]")`)
	s.fill("Filter", "cmd/new/#")
	s.fill("QoS", "1")
	s.fill("Retain Handling", "2")
	s.fill("Subscription identifier", "42")
	s.tick("No Local")
	s.confirm("Save")
	s.see("cmd/new/# 1 Yes No 2: never send 42")
	s.seeNo("cmd/old")

	other.Publish("cmd/old", "unwanted")
	other.Publish("cmd/new/start", "wanted")
	got := pump.Await("", 1)[0]
	if id := got.Properties.SubscriptionIdentifier; got.Payload != "wanted" || got.QoS != 1 || id == nil || *id != 42 {
		t.Errorf("the edited subscription delivered %+v", got)
	}

	s.press("Disconnect")
	s.confirm("Cancel")
	pump.Publish("still", "connected")
	s.press("Disconnect")
	s.confirm("Disconnect")
	rig.Eventually(t, "the client to be disconnected", func() bool { return !pump.Connected() })
	s.see("Offline", "Disconnected at")
	s.seeDisabled("Disconnect", "Only a connected client")

	s.press("Remove")
	s.confirm("Remove")
	s.see("No session matches")
	if s.connect("pump-7").SessionPresent {
		t.Error("the session is still there")
	}
}

func TestManageAnOfflineSession(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "[sessions]\nmax_expiry = \"1d\"")
	s.leaveBehind("historian", "old/#")
	publisher := s.connect("publisher")
	publisher.PublishNumbers("old/a", 1, 12)

	s.visit("session?id=historian")
	s.see("Queued 12")
	s.press("Purge queue")
	s.see("Purge 12 messages?")
	publisher.Publish("old/a", "late")
	s.confirm("Purge")
	s.see("Purged 12 messages.", "Queued 1", "Dropped Purged 12", "by sessions.max_expiry")
	s.press("Purge queue")
	s.confirm("Purge")
	s.see("Queued 0")
	s.press("Reset the counters")
	s.confirm("Reset")
	s.see("No message has been dropped.")

	s.press("Delete old/#")
	s.confirm("Delete")
	s.see("It has none")
	s.press("Add a subscription")
	s.fill("Filter", "new/#")
	s.confirm("Save")

	publisher.Publish("old/a", "unwanted")
	publisher.Publish("new/a", "wanted")
	if got := s.connect("historian").Await("", 1)[0]; got.Payload != "wanted" {
		t.Errorf("the session's first message is %+v", got)
	}
}

func TestSortPageFilterAndPrune(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "[storage]\ndurability = \"async\"")
	for i := range 55 {
		s.leaveBehind(fmt.Sprintf("meter-%02d", i), fmt.Sprintf("cmd/%d", i))
	}
	s.connect("online").PublishNumbers("cmd/33", 1, 3)

	s.visit("sessions")
	s.see("1 to 50 of 56")
	s.press("Next")
	s.see("51 to 56 of 56", "meter-54")
	s.press("Queued")
	s.await("the longest queue to come first", firstRow+`.includes("meter-33")`)
	s.fill("State", "C")
	s.see("1 to 1 of 1")
	s.seeDisabled("Prune…", "only connected")
	s.fill("State", kb.Home)

	s.press("Prune…")
	s.see("No session has been offline for that long.")
	s.seeDisabled("Prune", "nothing to prune")
	s.fill("Unit", "s")
	rig.Eventually(t, "the sessions to have been offline for a second", func() bool {
		s.fill("Offline for at least", "1")
		s.seeNo("Counting")
		all, _ := evaluate[bool](s.browser, shownText+`.includes("This removes 55 sessions with 3 queued messages")`)
		return all
	})
	s.confirm("Prune")
	s.see("Pruned 55 sessions.", "1 to 1 of 1")
}

func TestAwkwardIDsStayTextAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.expectStatus(404) // a refresh that crosses a removal
	ids := []struct{ id, shown string }{
		{"plant/line 1/../pump", "plant/line 1/../pump"},
		{".", "."},
		{"..", ".."},
		{" padded ", "␣padded␣"},
		{`<img src=x onerror="throw 1">`, `<img src=x onerror="throw 1">`},
		{"a?id=b&c#token=d%2F+", "a?id=b&c#token=d%2F+"},
		{"safe\u202egnp.exe", `safe\u{202E}gnp.exe`},
		{"zero\u200bwidth", `zero\u{200B}width`},
		{"__proto__", "__proto__"},
	}
	for _, c := range ids {
		s.leaveBehind(c.id, "<b>bold</b>/#")
	}
	s.visit("sessions")
	for _, c := range ids {
		s.press(c.shown)
		s.see("<b>bold</b>/#")
		s.check("the id as the heading", `document.querySelector("h1").textContent === %s`, c.shown)
		s.check("no element made of text", `!document.querySelector("main img, main b")`)
		s.press("Remove")
		s.confirm("Remove")
	}
	s.see("No sessions yet")
}

func TestRefreshesKeepTheFocusAndTypedText(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.leaveBehind("dev-a", "a")
	s.leaveBehind("dev-b", "b")
	publisher := s.connect("publisher")
	publisher.Publish("a", "1")

	s.visit("sessions?sort=queued_messages")
	s.fill(searchBox, "dev-")
	s.seeNo("publisher")
	s.focus("dev-b")
	publisher.PublishNumbers("b", 1, 2)
	s.await("the rows to change places", firstRow+`.includes("dev-b")`)
	s.check("the focus to stay on its link", `document.activeElement.textContent === "dev-b"`)
	s.check("the search to stay", `document.querySelector("[type=search]").value === "dev-"`)

	s.keys(kb.Enter)
	s.see("Subscriptions")
	s.check("the focus on the new page's heading", `document.activeElement.matches("h1")`)
	s.press("Purge queue")
	s.await("a question that starts on Cancel", `document.activeElement.textContent === "Cancel"`)
	s.keys(kb.Escape)
	s.await("the focus to return", `document.activeElement.textContent === "Purge queue"`)
	s.see("Queued 2")
}
