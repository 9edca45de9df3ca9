package admin

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func bridgeTo(addr, keys string) string {
	return fmt.Sprintf("[[bridge]]\nname = \"cloud\"\nurls = [\"mqtt://%s\"]\n%s\n[[bridge.out]]\nfilter = \"s/#\"\nqos = 1\n", addr, keys)
}

func serialOn(path string) string {
	return fmt.Sprintf("[[serial]]\nname = \"meter\"\nport = %q\nformat = \"json\"\n", path)
}

type message struct {
	Topic, Payload, Encoding string
	Size                     int
	Truncated                bool
}

// stream is an open /watch.
type stream struct {
	*site
	lines *bufio.Reader
	body  io.Closer
}

func (s *site) watch(query string) stream {
	s.t.Helper()
	response, err := s.client.Do(s.request(http.MethodGet, "/api/v1/watch?"+query, nil, bearer(s.token("admin"))...))
	rig.Check(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	equal(s.t, "status", response.StatusCode, http.StatusOK)
	w := stream{s, bufio.NewReader(response.Body), response.Body}
	w.await("ready")
	s.succeeded["get /api/v1/watch"] = true
	return w
}

// await returns the data of the next event of a kind.
func (w stream) await(event string) string {
	w.t.Helper()
	for found := false; ; {
		line, err := w.lines.ReadString('\n')
		rig.Check(w.t, err)
		if found {
			return strings.TrimPrefix(line, "data: ")
		}
		found = line == "event: "+event+"\n"
	}
}

func (w stream) next() message {
	w.t.Helper()
	data := w.await("message")
	rig.Check(w.t, w.spec.checkJSON(w.spec.Components.Schemas["Message"], []byte(data)))
	return parse[message](w.t, data)
}

// Each operation succeeds once on a gateway that has something of everything, so
// that every described answer is checked.
func TestEveryOperationIsAsDescribed(t *testing.T) {
	t.Parallel()
	upstream, device := rig.StartGateway(t, ""), rig.NewSerialDevice(t)
	s := newSite(t, rig.NewGateway(t))
	s.configure(bridgeTo(upstream.Addr, "max_topic_bytes = 16")+serialOn(device.Path), "")
	s.Start()
	rig.Eventually(t, "a reading and a reject", func() bool {
		device.Send("{\"t\":1}\nnoise\n")
		ports := s.get("/serial")
		return strings.Contains(ports, "last_reading") && strings.Contains(ports, "last_reject")
	})

	live := s.watch("filter=s/%23&retained=false&max_payload=4")
	s.change("/publish", object{"topic": "s/a topic that is too long", "payload": "/wA=", "encoding": "base64", "qos": 1, "retain": true})
	equal(t, "message", live.next(), message{"s/a topic that is too long", "/wA=", "base64", 2, false})
	buried := func() bool { return strings.Contains(s.get("/bridges"), `"dead_letters":1`) }
	rig.Eventually(t, "a dead letter", buried)
	contains(t, s.get("/bridges/dead-letters?name=cloud&limit=5&max_payload=0"), `"payload":"/wA="`, "the upstream takes 16")
	contains(t, s.Run("bridge", "dead-letters", "list", "cloud"), `\xff\x00`)
	equal(t, "retried", s.count("/bridges/dead-letters/retry", object{"name": "cloud"}), 1)
	rig.Eventually(t, "the dead letter to come back", buried)
	equal(t, "cleared", s.count("/bridges/dead-letters/clear", object{"name": "cloud"}), 1)
	s.expect(http.StatusNotFound, http.MethodGet, "/bridges/dead-letters?name=other", nil)
	contains(t, s.Run("status"), "meter", "online", "cloud")
	checkAlertRules(s)

	s.connect("dev")
	dev := object{"client_id": "dev"}
	s.change("/session/subscribe", object{"client_id": "dev", "filter": "t"})
	s.change("/session/unsubscribe", object{"client_id": "dev", "filter": "t"})
	s.session("dev")
	s.change("/session/reset-counters", dev)
	s.change("/session/disconnect", dev)
	s.count("/session/purge", dev)
	s.count("/session/remove", dev)
	s.count("/sessions/prune", object{"offline_for_seconds": 60})
	s.count("/retained/delete", object{"filter": "none"})
	s.expect(http.StatusBadRequest, http.MethodPost, "/publish", object{"topic": strings.Repeat("deep/", 300)})
	s.count("/alarms/clear", object{"name": "limit/max_topic_levels"})
	for _, path := range []string{"/alarms", "/diagnostics", "/status", "/history", "/sessions", "/retained", "/login"} {
		s.get(path)
	}
	s.expect(http.StatusOK, http.MethodPost, "/reload", nil)
	s.expect(http.StatusOK, http.MethodPost, "/revert", nil)
	s.expect(http.StatusOK, http.MethodPost, "/login", object{"token": s.token("admin")})
	s.expect(http.StatusNoContent, http.MethodPost, "/logout", nil)
	s.send(http.MethodGet, "/healthz", nil)
	rig.Check(t, s.spec.checkJSON(s.spec.Paths["/api/v1/link"]["get"].Responses["200"].json(), []byte(s.Run("login", "--json"))))

	for path, operations := range s.spec.Paths {
		for method := range operations {
			if !s.succeeded[method+" "+path] && !socketOnly(path) {
				t.Errorf("%s %s is described but was not tried", method, path)
			}
		}
	}
}

func socketOnly(path string) bool { return path == "/api/v1/link" || path == "/api/v1/backup" }

func TestRetainedValuesArePagedCutAndDeleted(t *testing.T) {
	s := startSite(t, "")
	p := s.publisher()
	for i := range 2500 {
		p.Send(rig.Message{Topic: fmt.Sprintf("v/%04d", i), Payload: "aäb", Retain: true})
	}
	p.Send(rig.Message{Topic: "w", Payload: "other", QoS: 1, Retain: true})
	type retainedPage struct {
		Messages []message
		Next     string
	}
	first := parse[retainedPage](t, s.get("/retained?filter=v/%2B&limit=2&max_payload=2"))
	equal(t, "cut between characters", first.Messages[1], message{"v/0001", "a", "utf8", 4, true})
	equal(t, "next page", parse[retainedPage](t, s.get("/retained?after="+url.QueryEscape(first.Next))).Messages[0].Topic, "v/0002")
	equal(t, "all pages", len(parse[retainedPage](t, s.Run("retained", "list", "v/#", "--json")).Messages), 2500)

	equal(t, "preview", s.count("/retained/delete", object{"filter": "v/#", "preview": true}), 2500)
	equal(t, "deleted", s.count("/retained/delete", object{"filter": "v/#"}), 2500)
	equal(t, "the broker's own", s.count("/retained/delete", object{"filter": "$SYS/#"}), 0)
	contains(t, s.get("/status"), `"retained":{"count":1,`)
	s.expect(http.StatusBadRequest, http.MethodGet, "/retained?filter=a%23", nil)
}

func TestPublishRefusesWhatNoClientCouldSend(t *testing.T) {
	s := startSite(t, "[limits]\nmax_packet_size = \"1KiB\"")
	for _, bad := range []object{
		{"topic": ""}, {"topic": "a/#"}, {"topic": "$SYS/broker/version"}, {"topic": "a", "qos": 2},
		{"topic": "a", "payload": "!", "encoding": "base64"}, {"topic": "a", "encoding": "hex"}, {"topic": "a", "payload": strings.Repeat("x", 2000)},
	} {
		s.expect(http.StatusBadRequest, http.MethodPost, "/publish", bad)
	}
	equal(t, "sessions left behind", s.list("").Total, 0)
}

func TestLiveViewsAreBoundedAndLeaveNothingBehind(t *testing.T) {
	s := startSite(t, "")
	s.expect(http.StatusBadRequest, http.MethodGet, "/watch?filter=$share/g/t", nil)
	var streams []stream
	for range 7 {
		streams = append(streams, s.watch("filter=quiet"))
	}
	slow := s.watch("filter=t&max_payload=0")
	s.expect(http.StatusTooManyRequests, http.MethodGet, "/watch?filter=t", nil)

	p, large := s.publisher(), strings.Repeat("x", 256<<10)
	rig.Eventually(t, "the reader that does not read to miss messages", func() bool {
		for range 20 {
			p.Publish("t", large)
		}
		return strings.Contains(s.get("/sessions"), "queue_full")
	})
	equal(t, "it is told", parse[struct{ Count int }](t, slow.await("dropped")).Count > 0, true)

	for _, w := range append(streams, slow) {
		w.body.Close()
	}
	rig.Eventually(t, "the sessions to end", func() bool { return s.list("").ids() == "publisher" })
	contains(t, s.get("/status"), `"dropped":{}`) // What a live view misses is not lost.
	s.watch("filter=t")
	s.Stop() // An open stream does not hold it up.
}
