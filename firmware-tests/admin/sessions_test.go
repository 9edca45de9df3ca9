package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const administrativeAction = 0x98

func TestListSearchesFiltersSortsAndPages(t *testing.T) {
	s := startSite(t, "[[sessions.profile]]\nclient_id = \"Historian\"\ntype = \"application\"")
	s.leave("pump-1", "b")
	s.leave("Historian", "a", "b")
	s.leave("pump-2")
	p := s.publisher()
	p.PublishNumbers("a", 1, 2)
	p.PublishNumbers("b", 1, 3)
	for query, want := range map[string]string{
		"":                                   "Historian publisher pump-1 pump-2",
		"order=desc":                         "pump-2 pump-1 publisher Historian",
		"search=hIST":                        "Historian",
		"search=127.0.0.1&limit=2&offset=1":  "publisher pump-1",
		"search=+pump-1+":                    "pump-1",
		"search=4":                           "", // Ports have all the digits.
		"offset=9":                           "",
		"state=connected":                    "publisher",
		"state=offline&search=pu":            "pump-1 pump-2",
		"type=application":                   "Historian",
		"queued=true&sort=queued_bytes":      "Historian pump-1",
		"sort=queued_messages&order=asc":     "publisher pump-2 pump-1 Historian",
		"sort=oldest_age&limit=3":            "Historian pump-1 publisher",
		"sort=last_seen":                     "publisher pump-2 Historian pump-1",
		"sort=received&limit=1":              "publisher",
		"search=nobody&sort=dropped&limit=1": "",
	} {
		equal(t, query, s.list(query).ids(), want)
	}
	equal(t, "total", s.list("limit=1").Total, 4)
	for _, query := range []string{"limit=0", "limit=1001", "offset=-1", "sort=size", "state=up", "type=x", "queued=1", "search=%zz"} {
		s.expect(http.StatusBadRequest, http.MethodGet, "/sessions?"+query, nil)
	}
}

func TestDetailsNameTheCredentialAndCountByQoS(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	passwd := s.Command("passwd", filepath.Join(s.Dir, "passwords"), "ada")
	passwd.Stdin = strings.NewReader("s3cret-word\n")
	equal(t, "passwd", rig.Run(t, passwd).Code, 0)
	s.configure("[auth]\npassword_file = \"passwords\"", "")
	s.Start()
	c := rig.Connect(t, s.Addr, rig.ClientOptions{ID: "app", Persistent: true, User: "ada", Password: "s3cret-word"})
	s.leave("away", "t")
	c.Subscribe("t", 1)
	for qos := range byte(3) {
		c.Send(rig.Message{Topic: "t", Payload: "x", QoS: qos})
	}
	c.Await("t", 3)

	text := s.get("/session?client_id=app")
	contains(t, text, `"user":"ada"`, `"credential":"password"`, `"mqtt_version":"5"`, `"connected_at"`, `"address":"127.0.0.1:`)
	equal(t, "the password is shown", strings.Contains(text+s.Log(), "s3cret"), false)
	contains(t, s.get("/session?client_id=away"), `"disconnected_at"`, `"ends_at"`, `"oldest_age_seconds"`, `"queued_messages":2`, `"dropped":{"offline":1}`)
	equal(t, "received", s.session("app").Session.Received, counts{3, 1, 1, 1})
	equal(t, "sent", s.session("app").Session.Sent, counts{3, 1, 2, 0})

	s.change("/session/reset-counters", object{"client_id": "app"})
	s.change("/session/reset-counters", object{"client_id": "away"})
	equal(t, "received after a reset", s.session("app").Session.Received, counts{})
	equal(t, "drops after a reset", len(s.session("away").Session.Dropped), 0)
	contains(t, s.get("/status"), `"received":{"total":3,`, `"dropped":{"offline":1}`)
}

func TestActionsNeedTheRightState(t *testing.T) {
	s := startSite(t, "")
	observer, target := s.publisher(), object{"client_id": "dev"}
	observer.Subscribe("gone", 1)
	c := rig.Connect(t, s.Addr, rig.ClientOptions{ID: "dev", Persistent: true, Will: &rig.Message{Topic: "gone", Payload: "dev"}})
	c.Subscribe("t", 1)
	contains(t, s.expect(http.StatusConflict, http.MethodPost, "/session/remove", target), "is connected; disconnect it first")

	s.change("/session/disconnect", target)
	observer.Await("gone", 1)
	rig.Eventually(t, "the client to be told", func() bool { return c.DisconnectReason() == administrativeAction })
	contains(t, s.expect(http.StatusConflict, http.MethodPost, "/session/disconnect", target), "is not connected")

	observer.PublishNumbers("t", 1, 5)
	equal(t, "purged", s.count("/session/purge", target), 5)
	observer.PublishNumbers("t", 6, 7)
	c = s.connect("dev")
	equal(t, "first after the purge", c.Await("t", 2)[0].Payload, "6")
	s.change("/session/disconnect", target)

	s.count("/session/remove", target)
	s.expect(http.StatusNotFound, http.MethodPost, "/session/remove", target)
	equal(t, "session present", s.connect("dev").SessionPresent, false)
	s.AwaitLog(`msg="admin: purge queue" client_id=dev count=5 from=127.0.0.1:`)
}

func TestEditedSubscriptionsTakeEffectOnlineAndOffline(t *testing.T) {
	s := startSite(t, "")
	p := s.publisher()
	p.Send(rig.Message{Topic: "new/kept", Payload: "kept", QoS: 1, Retain: true})
	s.leave("dev", "old")
	s.change("/session/subscribe", object{
		"client_id": "dev", "filter": "new/#", "replaces": "old", "qos": 2, "no_local": true, "retain_as_published": true, "retain_handling": 1, "identifier": 7,
	})
	equal(t, "subscriptions", fmt.Sprint(s.session("dev").Subscriptions), fmt.Sprint([]subscription{{"new/#", 2, 7, true, true, 1}}))
	p.Publish("old", "missed")
	p.Publish("new/live", "queued")

	c := s.connect("dev")
	equal(t, "identifier", *c.Await("new/live", 1)[0].Properties.SubscriptionIdentifier, 7)
	c.Await("new/kept", 1)
	s.change("/session/unsubscribe", object{"client_id": "dev", "filter": "new/#"})
	s.change("/session/subscribe", object{"client_id": "dev", "filter": "last", "qos": 1})
	p.Publish("new/live", "missed")
	p.Publish("last", "x")
	c.Await("last", 1)
	equal(t, "messages", len(c.Messages("")), 3)

	for _, bad := range []object{
		{"filter": ""}, {"filter": "a/#/b"}, {"filter": "a", "qos": 3}, {"filter": "a", "qos": -1}, {"filter": "a", "retain_handling": 3},
		{"filter": "a", "identifier": 1 << 28}, {"filter": "$share/g/a", "no_local": true}, {"filter": "a", "qoss": 1},
	} {
		bad["client_id"], bad["replaces"] = "dev", "last"
		s.expect(http.StatusBadRequest, http.MethodPost, "/session/subscribe", bad)
	}
	s.expect(http.StatusNotFound, http.MethodPost, "/session/subscribe", object{"client_id": "dev", "filter": "a", "replaces": "none"})
	s.expect(http.StatusNotFound, http.MethodPost, "/session/unsubscribe", object{"client_id": "dev", "filter": "none"})
	equal(t, "subscriptions after refusals", fmt.Sprint(s.session("dev").Subscriptions), fmt.Sprint([]subscription{{Filter: "last", QoS: 1}}))
}

func TestAnyClientIDCanBeOpenedAndRemoved(t *testing.T) {
	s := startSite(t, "")
	ids := []string{".", "..", "a/../b", "/", " spaced out ", "<img src=x>", "a&b=c#d%2F+", "--json", "Küche\u202e", strings.Repeat("é", 32767)}
	for i, id := range ids {
		s.leave(id)
		equal(t, "client id", s.session(id).Session.ClientID, id)
		if i%2 == 0 {
			s.count("/session/remove", object{"client_id": id})
		} else {
			equal(t, "exit code", rig.Run(t, s.Command("sessions", "remove", "--data", s.DataDir, "--", id)).Code, 0)
		}
		s.expect(http.StatusNotFound, http.MethodGet, "/session?client_id="+url.QueryEscape(id), nil)
	}
}

func TestWhatTheConfigMadeOnlyTheConfigChanges(t *testing.T) {
	s := startSite(t, bridgeTo(rig.FreeAddr(t), "")+serialOn("/nonexistent"))
	s.leave("worker", "$share/g/s/#")
	s.publisher().PublishNumbers("s/t", 1, 3)
	for _, id := range []string{"$bridge/cloud", "$serial/meter", "$share/g/s/#"} {
		equal(t, id, fmt.Sprint(s.session(id).Session.Actions), "[purge reset]")
		s.expect(http.StatusConflict, http.MethodPost, "/session/disconnect", object{"client_id": id})
		s.expect(http.StatusConflict, http.MethodPost, "/session/remove", object{"client_id": id})
		s.expect(http.StatusConflict, http.MethodPost, "/session/subscribe", object{"client_id": id, "filter": "#"})
	}
	equal(t, "purged", s.count("/session/purge", object{"client_id": "$share/g/s/#"}), 3)

	s.configure("", "")
	s.Run("reload")
	stale := object{"offline_for_seconds": 1, "preview": true}
	s.leave("later")
	rig.Eventually(t, "both devices to be stale", func() bool { return s.count("/sessions/prune", stale) == 2 })
	s.connect("later")
	equal(t, "pruned", s.count("/sessions/prune", object{"offline_for_seconds": 1}), 1)
	left := strings.Fields(s.list("").ids())
	equal(t, "the spool stays, and the group goes with its member", slices.Contains(left, "$bridge/cloud") && !slices.Contains(left, "$share/g/s/#"), true)
	equal(t, "removed with the spool", s.count("/session/remove", object{"client_id": "$bridge/cloud"}), 3)
	s.expect(http.StatusBadRequest, http.MethodPost, "/sessions/prune", object{"preview": false})
}

func TestChangesSurviveAPowerCutOnceAnswered(t *testing.T) {
	t.Parallel()
	disk := rig.NewDisk(t, 256<<20)
	s := newSite(t, disk.NewGateway())
	s.configure("[storage]\nflush_interval = \"1m\"", "")
	s.Start()
	s.leave("kept", "t")
	s.leave("removed")
	s.leave("stale")
	s.publisher().Send(rig.Message{Topic: "t", Payload: "x", QoS: 1, Retain: true})
	token := s.token("admin")
	cut := func() {
		disk.CutPower(s.Process)
		s.Start()
	}

	s.change("/session/subscribe", object{"client_id": "kept", "filter": "u", "qos": 2})
	cut()
	equal(t, "subscriptions", len(s.session("kept").Subscriptions), 2)
	equal(t, "token", s.token("admin"), token)
	s.change("/session/unsubscribe", object{"client_id": "kept", "filter": "t"})
	cut()
	equal(t, "subscriptions", len(s.session("kept").Subscriptions), 1)
	equal(t, "purged", s.count("/session/purge", object{"client_id": "kept"}), 1)
	cut()
	equal(t, "queued", s.session("kept").Session.Queued, 0)
	equal(t, "deleted", s.count("/retained/delete", object{"filter": "#"}), 1)
	cut()
	equal(t, "retained", s.count("/retained/delete", object{"filter": "#", "preview": true}), 0)
	s.count("/session/remove", object{"client_id": "removed"})
	cut()
	equal(t, "sessions", s.list("").ids(), "kept stale")
	rig.Eventually(t, "both to be stale", func() bool {
		return s.count("/sessions/prune", object{"offline_for_seconds": 1, "preview": true}) == 2
	})
	s.count("/sessions/prune", object{"offline_for_seconds": 1})
	cut()
	equal(t, "sessions", s.list("").ids(), "")
}
