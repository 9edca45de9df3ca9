package admin

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	loginLifetime = 7 * 24 * time.Hour
	logoutsMax    = 256
)

// logins is the little that is remembered about them. A cookie is
// EXPIRY.NONCE.SIGNATURE, signed with a token, so it outlives a restart, ends
// with its token, and does not give the token away.
type logins struct {
	mu        sync.Mutex
	loggedOut [admin + 1][]string // the latest cookies, by role
}

// identity is who a request speaks for.
type identity struct {
	Role    string `json:"role"`
	NodeID  string `json:"node_id"`
	Version string `json:"version"`
}

// Link is a way into the console.
type Link struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	Role  string `json:"role"`
}

// cookieName has the port, because browsers share cookies among a host's ports,
// and each tunnel to a gateway is a port of localhost.
func cookieName(r *http.Request) string { return "limpet-" + cmp.Or(portOf(r.Host), "default") }

func signCookie(token, claim string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(claim))
	return claim + "." + hex.EncodeToString(mac.Sum(nil))
}

// roleOfCookie returns the request's cookie, and what it is good for.
func (s *Server) roleOfCookie(c *call) (string, role) {
	cookie, err := c.r.Cookie(cookieName(c.r))
	if err != nil {
		return "", nobody
	}
	expiry, rest, _ := strings.Cut(cookie.Value, ".")
	nonce, _, _ := strings.Cut(rest, ".")
	if seconds, err := strconv.ParseInt(expiry, 10, 64); err != nil || seconds < time.Now().Unix() {
		return "", nobody
	}
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	for _, r := range []role{admin, reader} {
		signed := signCookie(c.access.tokens[r], expiry+"."+nonce)
		if hmac.Equal([]byte(signed), []byte(cookie.Value)) && !slices.Contains(s.logins.loggedOut[r], signed) {
			return signed, r
		}
	}
	return "", nobody
}

// stillLoggedIn is for an answer that may outlast the cookie that it began with.
func (s *Server) stillLoggedIn(c *call) bool {
	if !c.byCookie {
		return true
	}
	_, r := s.roleOfCookie(c)
	return r != nobody
}

func setCookie(c *call, value string, maxAge time.Duration) {
	http.SetCookie(c.w, &http.Cookie{
		Name: cookieName(c.r), Value: value, Path: "/", MaxAge: int(maxAge / time.Second),
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || strings.HasPrefix(c.r.Header.Get("Origin"), "https:"),
	})
}

func (s *Server) checkToken(c *call, token string) error {
	if c.role = c.access.roleOf(strings.TrimSpace(token)); c.role != nobody {
		return nil
	}
	s.quiet.Warn("admin token refused", "from", c.r.RemoteAddr)
	return failf(unauthorized, "that token is wrong, or has been replaced; run 'limpet login' on the gateway")
}

func (s *Server) logIn(c *call) error {
	var request struct {
		Token string `json:"token"`
	}
	if err := c.decode(&request, tokenBodyMax); err != nil {
		return err
	}
	if c.access != nil {
		if err := s.checkToken(c, request.Token); err != nil {
			return err
		}
		claim := strconv.FormatInt(time.Now().Add(loginLifetime).Unix(), 10) + "." + rand.Text()
		setCookie(c, signCookie(c.access.tokens[c.role], claim), loginLifetime)
		s.log.Info("console login", "role", c.role.String(), "from", c.r.RemoteAddr)
	}
	return s.showLogin(c)
}

func (s *Server) showLogin(c *call) error {
	stats, err := s.broker.Stats(c.ctx)
	return c.reply(identity{Role: c.role.String(), NodeID: stats.NodeID, Version: stats.Version}, err)
}

func (s *Server) logOut(c *call) error {
	if c.access == nil {
		return c.done(nil)
	}
	if cookie, r := s.roleOfCookie(c); r != nobody {
		s.logins.mu.Lock()
		kept := s.logins.loggedOut[r]
		s.logins.loggedOut[r] = append(kept[max(0, len(kept)+1-logoutsMax):], cookie)
		s.logins.mu.Unlock()
	}
	setCookie(c, "", -time.Second)
	return c.done(nil)
}

// showLink puts the token in the fragment, which a browser sends to no server.
func (s *Server) showLink(c *call) error {
	r, a := admin, s.access.Load()
	if c.flag("read_only", false) {
		r = reader
	}
	if a == nil {
		return failf(conflict, `the console is off: admin.address is "", or the log says why it could not be bound`)
	}
	return c.reply(Link{URL: a.url + "/#token=" + url.QueryEscape(a.tokens[r]), Token: a.tokens[r], Role: r.String()}, c.badQuery)
}
