package admin

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const loginLifetime = 7 * 24 * time.Hour

// keyHeader carries a login's nonce. A browser sends cookies to every port of a
// host, so a cookie alone must be of no use.
const keyHeader = "Limpet-Key"

// A cookie travels as EXPIRY.SIGNATURE, signed with its role's token. So it outlives
// a restart, ends with its token, and does not give the token away.
type cookie struct {
	role   role
	expiry int64 // Unix seconds
	nonce  string
}

// identity is who a request speaks for.
type identity struct {
	Role    string `json:"role"`
	NodeID  string `json:"node_id"`
	Version string `json:"version"`
	Key     string `json:"key,omitempty"` // for keyHeader, on logging in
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

func (k cookie) signed(a *access) string {
	expiry := strconv.FormatInt(k.expiry, 10)
	mac := hmac.New(sha256.New, []byte(a.tokens[k.role]))
	mac.Write([]byte(expiry + "." + k.nonce))
	return expiry + "." + hex.EncodeToString(mac.Sum(nil))
}

// cookieOf returns the request's cookie. Unless that is valid, its role is nobody.
func (s *Server) cookieOf(c *call) cookie {
	sent, err := c.r.Cookie(cookieName(c.r))
	if err != nil {
		return cookie{}
	}
	expiry, _, _ := strings.Cut(sent.Value, ".")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	if err != nil || seconds < time.Now().Unix() {
		return cookie{}
	}
	for _, r := range []role{admin, reader} {
		k := cookie{r, seconds, c.r.Header.Get(keyHeader)}
		if hmac.Equal([]byte(k.signed(c.access)), []byte(sent.Value)) && !s.logouts.has(k) {
			return k
		}
	}
	return cookie{}
}

// stillLoggedIn is for an answer that may outlast the cookie that it began with.
func (s *Server) stillLoggedIn(c *call) bool {
	return !c.byCookie || s.cookieOf(c).role != nobody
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
	if c.access == nil {
		return s.showLogin(c)
	}
	if err := s.checkToken(c, request.Token); err != nil {
		return err
	}
	k := cookie{c.role, time.Now().Add(loginLifetime).Unix(), rand.Text()}
	setCookie(c, k.signed(c.access), loginLifetime)
	s.log.Info("console login", "role", c.role.String(), "from", c.r.RemoteAddr)
	return s.identify(c, k.nonce)
}

func (s *Server) showLogin(c *call) error { return s.identify(c, "") }

func (s *Server) identify(c *call, key string) error {
	stats, err := s.broker.Stats(c.ctx)
	return c.reply(identity{Role: c.role.String(), NodeID: stats.NodeID, Version: stats.Version, Key: key}, err)
}

func (s *Server) logOut(c *call) error {
	if c.access == nil {
		return c.done(nil)
	}
	if k := s.cookieOf(c); k.role != nobody {
		if err := s.logouts.add(k); err != nil {
			s.log.Warn("a logout will be forgotten at a restart; replace the token to end its logins for good", "cause", err)
		}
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
