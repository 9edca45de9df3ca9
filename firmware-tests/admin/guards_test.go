package admin

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const ownToken = "a-token-of-our-own-choosing"

// statusOf is the answer to a request for the status, with only these headers.
func (s *site) statusOf(headers ...string) int {
	s.t.Helper()
	return s.send(http.MethodGet, "/api/v1/status", nil, headers...).StatusCode
}

// logIn returns the headers with the cookie and its key.
func (s *site) logIn(token string) []string {
	s.t.Helper()
	a := s.send(http.MethodPost, "/api/v1/login", object{"token": token})
	equal(s.t, "login", a.StatusCode, http.StatusOK)
	cookie := a.Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, token) {
		s.t.Fatalf("the cookie is not safe: %v", cookie)
	}
	var login struct{ Key string }
	rig.Check(s.t, json.Unmarshal([]byte(a.text), &login))
	return []string{"Cookie", cookie.Name + "=" + cookie.Value, "Limpet-Key", login.Key}
}

func TestEveryOperationNeedsItsToken(t *testing.T) {
	s := startSite(t, "")
	for path, operations := range s.spec.Paths {
		for name, op := range operations {
			if op.Security != nil {
				continue
			}
			method, what := strings.ToUpper(name), name+" "+path
			equal(t, what+" without a token", s.send(method, path, nil).StatusCode, http.StatusUnauthorized)
			equal(t, what+" with a wrong token", s.send(method, path, nil, bearer("wrong")...).StatusCode, http.StatusUnauthorized)
			refused := s.send(method, path, nil, bearer(s.token("read-only"))...).StatusCode == http.StatusForbidden
			equal(t, what+" is refused to the read-only token", refused, method == http.MethodPost || socketOnly(path) || path == "/api/v1/diagnostics")
			if socketOnly(path) {
				equal(t, what, s.send(method, path, nil, bearer(s.token("admin"))...).StatusCode, http.StatusForbidden)
			}
		}
	}
	equal(t, "an empty token", s.statusOf("Authorization", "Bearer"), http.StatusUnauthorized)
	equal(t, "refusals logged", strings.Count(s.Log(), "admin token refused"), 1)
	equal(t, "a token is logged", strings.Contains(s.Log(), s.token("admin")), false)
	for _, name := range []string{"admin.token", "read-only.token", "admin.sock"} {
		info, err := os.Stat(filepath.Join(s.DataDir, name))
		rig.Check(t, err)
		equal(t, name, info.Mode().Perm(), 0o600)
	}
}

func TestACookieLastsUntilLogoutOrANewToken(t *testing.T) {
	s := startSite(t, "")
	_, token, _ := strings.Cut(strings.TrimSpace(s.Run("login")), s.url+"/#token=")
	equal(t, "a wrong token", s.send(http.MethodPost, "/api/v1/login", object{"token": ""}).StatusCode, http.StatusUnauthorized)
	first, second, reader := s.logIn(token), s.logIn(token), s.logIn(s.token("read-only"))
	equal(t, "a change by a reader", s.send(http.MethodPost, "/api/v1/reload", nil, reader...).StatusCode, http.StatusForbidden)
	equal(t, "a changed cookie", s.statusOf("Cookie", strings.Replace(first[1], "=", "=9", 1), first[2], first[3]), http.StatusUnauthorized)
	equal(t, "a cookie as another port of the host gets it", s.statusOf(first[:2]...), http.StatusUnauthorized)
	equal(t, "another login's key", s.statusOf(slices.Concat(first[:2], second[2:])...), http.StatusUnauthorized)
	s.Stop()
	s.Start()
	equal(t, "after a restart", s.statusOf(first...), http.StatusOK)
	s.send(http.MethodPost, "/api/v1/logout", nil, first...)
	equal(t, "after logout", s.statusOf(first...), http.StatusUnauthorized)
	s.Stop()
	s.Start()
	equal(t, "after logout and a restart", s.statusOf(first...), http.StatusUnauthorized)
	equal(t, "another login", s.statusOf(second...), http.StatusOK)

	live := s.watch("filter=t")
	rig.Check(t, os.Remove(filepath.Join(s.DataDir, "admin.token")))
	s.Run("reload")
	equal(t, "the old token's cookie", s.statusOf(second...), http.StatusUnauthorized)
	equal(t, "the old token", s.statusOf(bearer(token)...), http.StatusUnauthorized)
	equal(t, "the other token's cookie", s.statusOf(reader...), http.StatusOK)
	_, err := io.Copy(io.Discard, live.lines)
	rig.Check(t, err) // The stream has ended.
	s.get("/status")
}

func TestOtherPagesCannotUseALogin(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	s.configure("", `allowed_hosts = ["GW.example", "*.sites.example"]`)
	s.Start()
	cookie := s.logIn(s.token("admin"))
	_, port, _ := net.SplitHostPort(s.address)
	for _, c := range []struct {
		headers []string
		want    int
	}{
		{[]string{"Origin", s.url}, http.StatusOK},
		{[]string{"Sec-Fetch-Site", "same-origin", "Origin", "https://proxy.example"}, http.StatusOK},
		{[]string{"Origin", "http://other.example"}, http.StatusForbidden},
		{[]string{"Origin", "http://127.0.0.1:1"}, http.StatusForbidden},
		{[]string{"Origin", "null"}, http.StatusForbidden},
		{[]string{"Sec-Fetch-Site", "same-site"}, http.StatusForbidden},
		{[]string{"Sec-Fetch-Site", "cross-site"}, http.StatusForbidden},
		{[]string{"Content-Type", "text/plain"}, http.StatusBadRequest},
		{[]string{"Host", "localhost:" + port}, http.StatusOK},
		{[]string{"Host", "[::1]:" + port}, http.StatusOK},
		{[]string{"Host", "gw.example:" + port}, http.StatusOK},
		{[]string{"Host", "a.sites.example:" + port}, http.StatusOK},
		{[]string{"Host", "websites.example:" + port}, http.StatusForbidden},
		{[]string{"Host", "localhost.other.example:" + port, "Sec-Fetch-Site", "same-origin"}, http.StatusForbidden},
	} {
		got := s.send(http.MethodPost, "/api/v1/reload", nil, slices.Concat(cookie, c.headers)...).StatusCode
		equal(t, strings.Join(c.headers, " "), got, c.want)
	}
	equal(t, "a scraper by any name", s.send(http.MethodGet, "/metrics", nil, append(bearer(s.token("read-only")), "Host", "limpet")...).StatusCode, http.StatusOK)

	page := s.send(http.MethodGet, "/", nil, "Sec-Fetch-Site", "cross-site")
	equal(t, "a link to the login page", page.StatusCode, http.StatusOK)
	contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'self'", "frame-ancestors 'none'")
	equal(t, "unchanged", s.send(http.MethodGet, "/", nil, "If-None-Match", page.Header.Get("ETag")).StatusCode, http.StatusNotModified)
	equal(t, "outside the console", s.send(http.MethodGet, "/../admin.token", nil).StatusCode, http.StatusNotFound)
}

func TestRequestsAreBounded(t *testing.T) {
	s := startSite(t, "")
	s.expect(http.StatusRequestEntityTooLarge, http.MethodPost, "/login", object{"token": strings.Repeat("x", 5000)})
	s.expect(http.StatusRequestEntityTooLarge, http.MethodPost, "/session/remove", bytes.Repeat([]byte(" "), 1281<<10))
	for _, body := range []string{"", "{", "[]", `{"client_id":1}`, `{"client_id":"a"}{}`} {
		s.expect(http.StatusBadRequest, http.MethodPost, "/session/remove", []byte(body))
	}
	s.expect(http.StatusMethodNotAllowed, http.MethodGet, "/session/remove", nil)
	s.expect(http.StatusNotFound, http.MethodGet, "/nothing", nil)
}

func TestConnectionsAreBounded(t *testing.T) {
	s := startSite(t, "")
	var idle []net.Conn
	for range 65 {
		conn, err := net.Dial("tcp", s.address)
		rig.Check(t, err)
		idle = append(idle, conn)
	}
	_, _ = idle[64].Write([]byte("GET /healthz HTTP/1.0\r\n\r\n"))
	answered, _ := io.ReadAll(idle[64])
	equal(t, "the answer past 64 connections", string(answered), "")
	s.Run("status") // The socket has its own.
	for _, conn := range idle {
		conn.Close()
	}
	rig.Eventually(t, "room again", s.answers)
}

func (s *site) answers() bool {
	response, err := s.client.Do(s.request(http.MethodGet, "/healthz", nil))
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func TestAdminSettingsReloadWhollyOrNotAtAll(t *testing.T) {
	s := startSite(t, "")
	busy, err := net.Listen("tcp", rig.FreeAddr(t))
	rig.Check(t, err)
	defer busy.Close()
	first, oldToken := s.address, s.token("admin")
	rig.WriteFile(t, filepath.Join(s.Dir, "token"), ownToken+"\r\n")

	s.moveTo(busy.Addr().String())
	s.configure(`node_id = "changed"`, `token_file = "token"`)
	refused := s.Try("reload")
	equal(t, "exit code", refused.Code, 1)
	contains(t, refused.Stderr, "cannot serve the console on "+s.address, "address already in use")
	s.moveTo(first)
	equal(t, "half applied", strings.Contains(s.get("/status"), `"node_id":"changed"`), false)

	// The same port under another name cannot be bound beside the old.
	_, port, _ := net.SplitHostPort(first)
	s.address = "localhost:" + port
	s.configure("", "")
	s.Run("reload")
	contains(t, s.Run("login"), "http://localhost:"+port)
	s.get("/status")

	ca := rig.NewCA(t)
	cert := ca.Issue("console")
	s.moveTo(rig.FreeAddr(t))
	s.configure("", "token_file = \"token\"\ncert_file = \""+cert.CertFile+"\"\nkey_file = \""+cert.KeyFile+"\"")
	s.Run("reload")
	s.url, s.client.Transport = "https://"+s.address, &http.Transport{TLSClientConfig: ca.ClientConfig()}
	equal(t, "the new token", s.statusOf(bearer(ownToken)...), http.StatusOK)
	equal(t, "the old token", s.statusOf(bearer(oldToken)...), http.StatusUnauthorized)
	equal(t, "a secure cookie", s.send(http.MethodPost, "/api/v1/login", object{"token": ownToken}).Cookies()[0].Secure, true)
	_, err = net.Dial("tcp", first)
	equal(t, "the old address is closed", err != nil, true)

	rig.WriteFile(t, filepath.Join(s.Dir, "token"), "short\n")
	contains(t, s.Try("reload").Stderr, "admin.token_file", "16 to 512")
	rig.WriteFile(t, filepath.Join(s.Dir, "token"), ownToken+"-2\n")
	rig.Eventually(t, "the saved token", func() bool { return s.statusOf(bearer(ownToken+"-2")...) == http.StatusOK })

	s.Configure("")
	s.Run("reload")
	rig.Eventually(t, "HTTP to end", func() bool { return !s.answers() })
	contains(t, s.Try("login").Stderr, "the console is off")
}

func TestABusyConsolePortDoesNotStopTheData(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewGateway(t))
	busy, err := net.Listen("tcp", s.address)
	rig.Check(t, err)
	s.configure("", "")
	s.Start()
	contains(t, s.Run("status"), "ALARM admin", "address already in use")
	s.Run("reload")
	busy.Close()
	s.Run("reload")
	contains(t, s.get("/status"), `"alarms":[]`)
}
