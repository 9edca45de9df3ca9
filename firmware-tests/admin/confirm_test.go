package admin

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// preview checks what a change would destroy, and returns the request that confirms it.
func (s *site) preview(path string, request object, want int) object {
	s.t.Helper()
	asked := maps.Clone(request)
	asked["preview"] = true
	shown := parse[struct {
		Count int
		AsOf  string `json:"as_of"`
	}](s.t, s.expect(http.StatusOK, http.MethodPost, path, asked))
	equal(s.t, "the preview", shown.Count, want)
	request["as_of"] = shown.AsOf
	return request
}

// awaitPrunable waits until so many sessions have been offline for a second.
func (s *site) awaitPrunable(count int) {
	s.t.Helper()
	rig.Eventually(s.t, "sessions to grow stale", func() bool {
		return s.count("/sessions/prune", object{"offline_for_seconds": 1, "preview": true}) == count
	})
}

func TestAPurgeSparesWhatCameAfterItsPreview(t *testing.T) {
	s := startSite(t, "")
	s.leave("historian", "t")
	p := s.publisher()
	for range 40 { // More than one read of the disk.
		p.Publish("t", strings.Repeat("x", 50_000))
	}
	confirmed := s.preview("/session/purge", object{"client_id": "historian"}, 40)
	p.PublishNumbers("t", 1, 3)
	equal(t, "purged", s.count("/session/purge", confirmed), 40)

	s.Kill()
	s.Start()
	contains(t, s.expect(http.StatusConflict, http.MethodPost, "/session/purge", confirmed), "preview again")
	equal(t, "left", s.session("historian").Session.Queued, 3)
	equal(t, "the first", s.connect("historian").Await("t", 3)[0].Payload, "1")
}

func TestDeletingRetainedValuesSparesThoseThatCameAfterItsPreview(t *testing.T) {
	s := startSite(t, "")
	retain := func(topic string) {
		s.change("/publish", object{"topic": topic, "payload": "x", "qos": 1, "retain": true})
	}
	retain("a/stays")
	retain("a/goes")
	confirmed := s.preview("/retained/delete", object{"filter": "a/#"}, 2)
	retain("a/stays")
	retain("a/new")
	equal(t, "deleted", s.count("/retained/delete", confirmed), 1)
	contains(t, s.get("/retained"), "a/stays", "a/new")
}

func TestAPruneTakesOnlyWhatItsPreviewShowed(t *testing.T) {
	s := startSite(t, "")
	s.leave("meter-old")
	s.leave("meter-back")
	s.leave("pump")
	s.awaitPrunable(3)
	s.connect("meter-young")
	confirmed := s.preview("/sessions/prune", object{"offline_for_seconds": 1, "search": "meter"}, 2)
	s.change("/session/disconnect", object{"client_id": "meter-young"})
	s.leave("meter-back")
	s.awaitPrunable(4)
	equal(t, "pruned", s.count("/sessions/prune", confirmed), 1)
	equal(t, "left", s.list("").ids(), "meter-back meter-young pump")
}

func TestDeadLettersArePagedAndTakenAsPreviewed(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	s.configure(bridgeTo(rig.StartGateway(t, "").Addr, "max_topic_bytes = 16")+`remote_prefix = "site/"`, "")
	s.Start()
	setAside := func(from, to int) {
		s.publisher().PublishNumbers("s/a topic that is too long", from, to)
		rig.Eventually(t, "dead letters", func() bool { return strings.Contains(s.get("/bridges"), fmt.Sprintf(`"dead_letters":%d`, to)) })
	}
	type letter struct {
		ID            int
		Payload       string
		UpstreamTopic string `json:"upstream_topic"`
	}
	list := func(query string) []letter {
		return parse[[]letter](t, s.get("/bridges/dead-letters?name=cloud&"+query))
	}

	setAside(1, 3)
	confirmed := s.preview("/bridges/dead-letters/clear", object{"name": "cloud"}, 3)
	setAside(4, 6)
	equal(t, "discarded", s.count("/bridges/dead-letters/clear", confirmed), 3)
	first := list("limit=1")[0]
	equal(t, "the first", first, letter{first.ID, "4", "site/s/a topic that is too long"})
	second := list(fmt.Sprint("limit=1&after=", first.ID))[0]
	equal(t, "the second", second.Payload, "5")

	contains(t, s.Run("bridge", "dead-letters", "clear", "cloud", "--id", fmt.Sprint(second.ID)), "1 dead letter.")
	s.preview("/bridges/dead-letters/clear", object{"name": "cloud", "id": second.ID}, 0)
	confirmed = s.preview("/bridges/dead-letters/clear", object{"name": "cloud"}, 2)
	s.Kill()
	s.Start()
	// Numbers that never reached the disk are given out again, so the preview's could cover new letters.
	contains(t, s.expect(http.StatusConflict, http.MethodPost, "/bridges/dead-letters/clear", confirmed), "preview again")
	left := list("")
	equal(t, "left", fmt.Sprint(len(left), left[0].Payload, left[1].Payload), "246")
}

func TestASharedQueueDoesNotEndUnasked(t *testing.T) {
	const filter = "$share/g/t"
	s := startSite(t, "")
	s.leave("one", filter)
	s.leave("two", filter)
	s.publisher().PublishNumbers("t", 1, 4)
	s.awaitPrunable(2)
	contains(t, s.Run("sessions", "prune", "--offline-for", "1s", "--dry-run"), "ends shared subscriptions, with 4 queued messages")
	s.count("/session/remove", object{"client_id": "one"})

	contains(t, s.get("/session?client_id=two"), `"shared_backlog":4`)
	for path, request := range map[string]object{
		"/session/remove":      {"client_id": "two"},
		"/session/unsubscribe": {"client_id": "two", "filter": filter},
		"/session/subscribe":   {"client_id": "two", "filter": "$share/g/u", "replaces": filter},
	} {
		contains(t, s.expect(http.StatusConflict, http.MethodPost, path, request), "4 queued messages", "--discard-shared")
	}
	s.change("/session/subscribe", object{"client_id": "two", "filter": filter, "replaces": filter, "qos": 2})
	equal(t, "queued", s.session(filter).Session.Queued, 4)
	s.Run("sessions", "unsubscribe", "two", filter, "--discard-shared")
	equal(t, "left", s.list("type=shared").Total, 0)
}

func TestAPruneEndsNoSharedQueueThatItsPreviewDidNotShow(t *testing.T) {
	s := startSite(t, "")
	s.leave("left-alone", "$share/g/a")
	s.leave("was-empty", "$share/g/b")
	s.leave("shown-1", "$share/g/c")
	s.leave("shown-2", "$share/g/c")
	p, partner := s.publisher(), "partner"
	p.Publish("a", "x")
	p.Publish("c", "x")
	s.awaitPrunable(4)
	s.leave(partner)
	s.change("/session/subscribe", object{"client_id": partner, "filter": "$share/g/a", "qos": 1})
	confirmed := s.preview("/sessions/prune", object{"offline_for_seconds": 1, "search": "-"}, 4)

	s.count("/session/remove", object{"client_id": partner})
	p.Publish("b", "x")
	equal(t, "pruned", s.count("/sessions/prune", confirmed), 2)
	equal(t, "left", s.list("type=shared&queued=true").ids(), "$share/g/a $share/g/b")
}

func TestARemovalEndsOnlyWhatItsPreviewShowed(t *testing.T) {
	s := startSite(t, "")
	s.leave("worker", "$share/g/a", "$share/g/b")
	s.leave("partner", "$share/g/b")
	p := s.publisher()
	p.Publish("a", "x")
	p.Publish("b", "x")
	preview := func() object { return s.preview("/session/remove", object{"client_id": "worker"}, 0) }
	refused := func(confirmed object) {
		t.Helper()
		contains(t, s.expect(http.StatusConflict, http.MethodPost, "/session/remove", confirmed), "preview again")
	}

	confirmed := preview()
	s.count("/session/remove", object{"client_id": "partner"})
	refused(confirmed)
	contains(t, s.expect(http.StatusOK, http.MethodPost, "/session/remove", preview()), `"shared_messages":2`)

	s.leave("worker")
	confirmed = preview()
	s.leave("worker")
	refused(confirmed)
}

func TestAnEditNeitherOverwritesNorResends(t *testing.T) {
	s := startSite(t, "")
	p, c := s.publisher(), s.connect("dev")
	p.Send(rig.Message{Topic: "a", Payload: "kept", QoS: 1, Retain: true})
	c.Subscribe("a", 1)
	c.Subscribe("b", 1)
	c.Await("a", 1)
	s.expect(http.StatusConflict, http.MethodPost, "/session/subscribe", object{"client_id": "dev", "filter": "a", "replaces": "b"})
	s.expect(http.StatusConflict, http.MethodPost, "/session/subscribe", object{"client_id": "dev", "filter": "a", "create": true})
	equal(t, "subscriptions", len(s.session("dev").Subscriptions), 2)

	s.change("/session/subscribe", object{"client_id": "dev", "filter": "a", "qos": 1})
	p.Publish("b", "marker")
	c.Await("b", 1)
	equal(t, "copies of the retained value", len(c.Messages("a")), 1)
}

func TestRetainedValuesOwedToAnOfflineSessionOutlastARestart(t *testing.T) {
	s := startSite(t, "")
	s.leave("dev")
	s.publisher().Send(rig.Message{Topic: "a", Payload: "kept", QoS: 1, Retain: true})
	s.change("/session/subscribe", object{"client_id": "dev", "filter": "#", "qos": 1})
	s.Kill()
	s.Start()
	s.connect("dev").Await("a", 1)
	rig.Eventually(t, "the acknowledgement", func() bool { return s.session("dev").Session.Queued == 0 })

	s.Stop()
	s.Start()
	c := s.connect("dev")
	s.publisher().Publish("b", "marker")
	c.Await("b", 1)
	equal(t, "copies after it has had them", len(c.Messages("a")), 0)
}

func TestWhatTheACLDeniesIsNotSavedAndIsAnAlarm(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	rig.WriteFile(t, filepath.Join(s.Dir, "acl"), "topic readwrite open/#\n")
	s.configure("[auth]\nacl_file = \"acl\"", "")
	s.Start()
	s.leave("dev")
	contains(t, s.expect(http.StatusConflict, http.MethodPost, "/session/subscribe", object{"client_id": "dev", "filter": "secret/#"}), "ACL")
	s.change("/session/subscribe", object{"client_id": "dev", "filter": "open/a"})
	equal(t, "refused", s.publisher().TrySend(rig.Message{Topic: "secret/a", QoS: 1}) != nil, true)
	contains(t, s.Run("alarms", "list"), "clients/denied", "publisher")
}

func TestALiveViewIsNotCountedAsDelivery(t *testing.T) {
	s := startSite(t, "")
	live := s.watch("filter=t")
	s.publisher().Publish("t", "x")
	live.next()
	contains(t, s.get("/status"), `"sent":{"total":0,`)
}

func TestARefusedPreviewIsNotLoggedAsAChange(t *testing.T) {
	s := startSite(t, "")
	s.expect(http.StatusNotFound, http.MethodPost, "/session/purge", object{"client_id": "nobody", "preview": true})
	s.expect(http.StatusNotFound, http.MethodPost, "/session/remove", object{"client_id": "nobody", "preview": true})
	s.expect(http.StatusBadRequest, http.MethodPost, "/retained/delete", object{"filter": "a#", "preview": true})
	s.expect(http.StatusConflict, http.MethodPost, "/sessions/prune", object{"offline_for_seconds": 1, "as_of": "x", "preview": true})
	s.expect(http.StatusNotFound, http.MethodPost, "/bridges/dead-letters/clear", object{"name": "nowhere", "preview": true})

	s.expect(http.StatusNotFound, http.MethodPost, "/session/purge", object{"client_id": "meant"})
	s.AwaitLog(`msg="admin: purge queue failed" client_id=meant`)
	equal(t, "changes in the log", strings.Count(s.Log(), `msg="admin: `), 1)
}
