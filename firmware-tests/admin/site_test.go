package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// object is a request's body.
type object = map[string]any

// A site is a gateway with HTTP on, and a client that holds each exchange to the spec.
type site struct {
	*rig.Gateway
	t       *testing.T
	spec    *spec
	address string
	url     string
	client  *http.Client
	// succeeded has the operations that have, as "get /healthz".
	succeeded map[string]bool
}

func newSite(t *testing.T, g *rig.Gateway) *site {
	s := &site{Gateway: g, t: t, spec: loadSpec(t), succeeded: map[string]bool{}}
	s.client = &http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	s.moveTo(rig.FreeAddr(t))
	return s
}

func startSite(t *testing.T, config string) *site {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	s.configure(config, "")
	s.Start()
	return s
}

func (s *site) moveTo(address string) { s.address, s.url = address, "http://"+address }

func (s *site) configure(config, adminKeys string) {
	s.Configure(fmt.Sprintf("%s\n[admin]\naddress = %q\n%s\n", config, s.address, adminKeys))
}

func (s *site) token(role string) string {
	text, err := os.ReadFile(filepath.Join(s.DataDir, role+".token"))
	rig.Check(s.t, err)
	return strings.TrimSpace(string(text))
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

type answer struct {
	*http.Response
	text string
}

// request builds one. Headers are pairs of a name and a value.
func (s *site) request(method, target string, body []byte, headers ...string) *http.Request {
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+target, bytes.NewReader(body))
	rig.Check(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	return r
}

// send makes a request with only the given headers. A body of []byte goes as it is.
func (s *site) send(method, target string, body any, headers ...string) answer {
	s.t.Helper()
	sent, isRaw := body.([]byte)
	if !isRaw && body != nil {
		sent, _ = json.Marshal(body)
	}
	r := s.request(method, target, sent, headers...)
	response, err := s.client.Do(r)
	rig.Check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Check(s.t, err)
	if err := s.holdToSpec(r, sent, response, text); err != nil {
		s.t.Fatalf("%s %.100s is not as openapi.json says: %v\n%.2000s", method, target, err, text)
	}
	return answer{response, string(text)}
}

func (s *site) holdToSpec(r *http.Request, sent []byte, response *http.Response, text []byte) error {
	method := strings.ToLower(r.Method)
	op, described := s.spec.Paths[r.URL.Path][method]
	want, listed := op.Responses[strconv.Itoa(response.StatusCode)]
	switch {
	case !listed && response.StatusCode >= http.StatusBadRequest:
		return s.spec.checkJSON(s.spec.Components.Schemas["Error"], text)
	case !described && !strings.HasPrefix(r.URL.Path, "/api/"):
		return nil // The console's files.
	case !listed:
		return fmt.Errorf("status %d is not described", response.StatusCode)
	}
	s.succeeded[method+" "+r.URL.Path] = true
	for name := range r.URL.Query() {
		if !slices.Contains(op.Parameters, parameter{name}) {
			return fmt.Errorf("the parameter %s is not described", name)
		}
	}
	if len(sent) > 0 {
		if err := s.spec.checkJSON(op.RequestBody.json(), sent); err != nil {
			return fmt.Errorf("the request: %w", err)
		}
	}
	if want.json() == nil {
		return nil
	}
	return s.spec.checkJSON(want.json(), text)
}

// expect makes a request as the admin, and checks its status.
func (s *site) expect(status int, method, path string, body any) string {
	s.t.Helper()
	a := s.send(method, "/api/v1"+path, body, bearer(s.token("admin"))...)
	if a.StatusCode != status {
		s.t.Fatalf("%s %.100s: got %d %.500s, want %d", method, path, a.StatusCode, a.text, status)
	}
	return a.text
}

func (s *site) get(path string) string {
	s.t.Helper()
	return s.expect(http.StatusOK, http.MethodGet, path, nil)
}

// change is for a POST that has no answer.
func (s *site) change(path string, body object) {
	s.t.Helper()
	s.expect(http.StatusNoContent, http.MethodPost, path, body)
}

// count is for a POST that answers with one.
func (s *site) count(path string, body object) int {
	s.t.Helper()
	return parse[struct{ Count int }](s.t, s.expect(http.StatusOK, http.MethodPost, path, body)).Count
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.3000s", part, text)
		}
	}
}

type counts struct{ Total, QoS0, QoS1, QoS2 int }

type session struct {
	ClientID               string `json:"client_id"`
	Type, User, Credential string
	Connected, Persistent  bool
	Queued                 int `json:"queued_messages"`
	Received, Sent         counts
	Dropped                map[string]int
	Actions                []string
}

type subscription struct {
	Filter            string
	QoS, Identifier   int
	NoLocal           bool `json:"no_local"`
	RetainAsPublished bool `json:"retain_as_published"`
	RetainHandling    int  `json:"retain_handling"`
}

type detail struct {
	Session       session
	Subscriptions []subscription
}

type page struct {
	Total    int
	Sessions []session
}

func (p page) ids() string {
	var ids []string
	for _, s := range p.Sessions {
		ids = append(ids, s.ClientID)
	}
	return strings.Join(ids, " ")
}

func (s *site) session(id string) detail {
	s.t.Helper()
	return parse[detail](s.t, s.get("/session?client_id="+url.QueryEscape(id)))
}

func (s *site) list(query string) page {
	s.t.Helper()
	return parse[page](s.t, s.get("/sessions?"+query))
}

func (s *site) connect(id string) *rig.Client {
	s.t.Helper()
	return rig.Connect(s.t, s.Addr, rig.ClientOptions{ID: id, Persistent: true})
}

// leave makes an offline session with subscriptions at QoS 1.
func (s *site) leave(id string, filters ...string) {
	s.t.Helper()
	c := s.connect(id)
	for _, filter := range filters {
		c.Subscribe(filter, 1)
	}
	c.Close()
	rig.Eventually(s.t, "the session to be offline", func() bool { return !s.session(id).Session.Connected })
}

func (s *site) publisher() *rig.Client {
	s.t.Helper()
	return rig.Connect(s.t, s.Addr, rig.ClientOptions{ID: "publisher"})
}
