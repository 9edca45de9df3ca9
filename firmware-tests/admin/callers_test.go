package admin

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// As netcat does, and as a closed tab looks to the server.
func TestAChangeIsFinishedAndLoggedThoughItsCallerHangsUp(t *testing.T) {
	s := startSite(t, "")
	s.leave("historian")
	for _, filter := range strings.Fields("a b c d e") {
		conn, err := net.Dial("tcp", s.address)
		rig.Check(t, err)
		body := []byte(`{"client_id": "historian", "filter": "` + filter + `"}`)
		rig.Check(t, s.request(http.MethodPost, "/api/v1/session/subscribe", body, bearer(s.token("admin"))...).Write(conn))
		rig.Check(t, conn.(*net.TCPConn).CloseWrite())
		status, err := bufio.NewReader(conn).ReadString('\n')
		rig.Check(t, err)
		conn.Close()
		contains(t, status, "204")
	}
	equal(t, "subscriptions", len(s.session("historian").Subscriptions), 5)
	equal(t, "logged as failed", strings.Contains(s.Log(), "subscribe failed"), false)
}

// openView returns the answer to a request for a live view, which is left open.
func (s *site) openView(headers ...string) (status int, body io.Reader) {
	s.t.Helper()
	response, err := s.client.Do(s.request(http.MethodGet, "/api/v1/watch?filter=t", nil, headers...))
	rig.Check(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	return response.StatusCode, response.Body
}

func TestALiveViewEndsWithItsLogin(t *testing.T) {
	s := startSite(t, "")
	cookie := s.logIn(s.token("admin"))
	status, view := s.openView(cookie...)
	equal(t, "status", status, http.StatusOK)
	s.send(http.MethodPost, "/api/v1/logout", nil, cookie...)
	s.Run("pub", "t", "private")
	seen, err := io.ReadAll(view)
	rig.Check(t, err)
	equal(t, "seen after the logout", strings.Contains(string(seen), "private"), false)
}

func TestReadersLeaveLiveViewsForTheAdmin(t *testing.T) {
	s := startSite(t, "")
	for i := range 8 {
		want := http.StatusOK
		if i >= 4 {
			want = http.StatusTooManyRequests
		}
		status, _ := s.openView(bearer(s.token("read-only"))...)
		equal(t, "a reader's view", status, want)
	}
	s.watch("filter=t")
}

func TestRawPayloadsCannotSteerATerminal(t *testing.T) {
	s := startSite(t, "")
	s.Run("pub", "--retain", "t", "a\x1b[2Jb")
	sub := s.onTerminal("sub", "t", "--raw", "--count", "1")
	sub.answer(`a\x1b[2Jb`, "")
	rig.Check(t, sub.wait())
}

func TestANameThatIsNotUTF8IsNotTakenForAnother(t *testing.T) {
	s := startSite(t, "")
	s.leave("K\uFFFDche")
	for _, args := range [][]string{
		{"sessions", "remove", "K\xfcche"},
		{"sessions", "subscribe", "K\uFFFDche", "K\xfcche"},
		{"retained", "delete", "K\xfcche"},
		{"pub", "K\xfcche", "x"},
	} {
		refused := s.Try(args...)
		equal(t, args[0]+"'s exit code", refused.Code, 2)
		contains(t, refused.Stderr, "UTF-8")
	}
	equal(t, "sessions", s.list("").ids(), "K\uFFFDche")
	s.Run("pub", "t", "\xfc")
}
