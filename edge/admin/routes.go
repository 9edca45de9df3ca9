package admin

import (
	"context"
	"log/slog"
	"mime"
	"net/http"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/logs"
)

const apiPrefix = "/api/v1"

// need is who may use a route.
type need uint8

const (
	anyone need = iota
	anyToken
	adminToken
	socketOnly
)

type route struct {
	method, path string
	need         need
	serve        func(*Server, *call) error
}

// routes is what openapi.json describes. Client ids and topics are never part of
// a path, where slashes and dots would change its meaning.
var routes = []route{
	{http.MethodGet, "/healthz", anyone, (*Server).showHealth},
	{http.MethodGet, "/metrics", anyToken, (*Server).showMetrics},
	{http.MethodPost, apiPrefix + "/login", anyone, (*Server).logIn},
	{http.MethodGet, apiPrefix + "/login", anyToken, (*Server).showLogin},
	{http.MethodPost, apiPrefix + "/logout", anyone, (*Server).logOut},
	{http.MethodGet, apiPrefix + "/link", socketOnly, (*Server).showLink},
	{http.MethodGet, apiPrefix + "/backup", socketOnly, (*Server).backup},
	{http.MethodGet, apiPrefix + "/status", anyToken, (*Server).showStatus},
	{http.MethodGet, apiPrefix + "/history", anyToken, (*Server).showHistory},
	{http.MethodGet, apiPrefix + "/alarms", anyToken, (*Server).listAlarms},
	{http.MethodPost, apiPrefix + "/alarms/clear", adminToken, withBody((*Server).clearAlarm)},
	{http.MethodPost, apiPrefix + "/reload", adminToken, (*Server).reload},
	{http.MethodPost, apiPrefix + "/revert", adminToken, (*Server).revert},
	{http.MethodGet, apiPrefix + "/diagnostics", adminToken, (*Server).diagnose},
	{http.MethodGet, apiPrefix + "/sessions", anyToken, (*Server).listSessions},
	{http.MethodPost, apiPrefix + "/sessions/prune", adminToken, withBody((*Server).prune)},
	{http.MethodGet, apiPrefix + "/session", anyToken, (*Server).showSession},
	{http.MethodPost, apiPrefix + "/session/disconnect", adminToken, withBody((*Server).disconnect)},
	{http.MethodPost, apiPrefix + "/session/remove", adminToken, withBody((*Server).remove)},
	{http.MethodPost, apiPrefix + "/session/purge", adminToken, withBody((*Server).purge)},
	{http.MethodPost, apiPrefix + "/session/reset-counters", adminToken, withBody((*Server).resetCounters)},
	{http.MethodPost, apiPrefix + "/session/subscribe", adminToken, withBody((*Server).subscribe)},
	{http.MethodPost, apiPrefix + "/session/unsubscribe", adminToken, withBody((*Server).unsubscribe)},
	{http.MethodGet, apiPrefix + "/bridges", anyToken, (*Server).listBridges},
	{http.MethodGet, apiPrefix + "/bridges/dead-letters", anyToken, (*Server).listDeadLetters},
	{http.MethodPost, apiPrefix + "/bridges/dead-letters/retry", adminToken, withBody((*Server).retryDeadLetters)},
	{http.MethodPost, apiPrefix + "/bridges/dead-letters/clear", adminToken, withBody((*Server).clearDeadLetters)},
	{http.MethodGet, apiPrefix + "/serial", anyToken, (*Server).listSerialPorts},
	{http.MethodGet, apiPrefix + "/retained", anyToken, (*Server).listRetained},
	{http.MethodPost, apiPrefix + "/retained/delete", adminToken, withBody((*Server).deleteRetained)},
	{http.MethodGet, apiPrefix + "/watch", anyToken, (*Server).watch},
	{http.MethodPost, apiPrefix + "/publish", adminToken, (*Server).publish},
}

// withBody hands serve the request's body, decoded.
func withBody[R any](serve func(*Server, *call, R) error) func(*Server, *call) error {
	return func(s *Server, c *call) error {
		var request R
		if err := c.decode(&request, bodyMax); err != nil {
			return err
		}
		return serve(s, c, request)
	}
}

func findRoute(c *call) (route, error) {
	var allowed []string
	for _, r := range routes {
		if r.path != c.r.URL.Path {
			continue
		}
		if r.method == c.r.Method || r.method == http.MethodGet && c.r.Method == http.MethodHead {
			return r, nil
		}
		allowed = append(allowed, r.method)
	}
	if len(allowed) == 0 {
		return route{}, failf(notFound, "nothing is at %.100q; openapi.json lists the paths", c.r.URL.Path)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return route{}, failf(methodNotAllowed, "%s takes %s", c.r.URL.Path, strings.Join(allowed, " or "))
}

// handler gives every request the same headers, time limit and form of error.
func (s *Server) handler(serve func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		// The core finishes what it has begun, so a request outlives a caller that hangs
		// up: its change is logged as it went, and its connection counts until then.
		ctx, cancel := context.WithTimeout(s.ctx, requestTimeout)
		defer cancel()
		c := &call{ctx: ctx, w: w, r: r, from: r.RemoteAddr}
		if err := serve(c); err != nil {
			c.fail(err)
		}
	})
}

func (s *Server) serveSocket(c *call) error {
	c.role, c.from = admin, socketName
	route, err := findRoute(c)
	if err != nil {
		return err
	}
	return s.serve(c, route)
}

func (s *Server) serveWeb(c *call) error {
	if c.access = s.access.Load(); c.access == nil {
		return failf(unavailable, "the console has been turned off")
	}
	// Probes and scrapers use whatever name they like. A page that rebinds one
	// has no token, and no cookie for that name.
	if path := c.r.URL.Path; path != "/healthz" && path != "/metrics" {
		if err := c.access.checkHost(c.r); err != nil {
			return err
		}
		if !strings.HasPrefix(path, "/api/") {
			return serveConsole(c)
		}
	}
	route, err := findRoute(c)
	if err == nil {
		err = s.admit(c, route.need)
	}
	if err != nil {
		return err
	}
	return s.serve(c, route)
}

func (s *Server) admit(c *call, need need) error {
	if err := checkOrigin(c.r); err != nil {
		return err
	}
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	bearer := strings.EqualFold(scheme, "Bearer")
	switch {
	case need == anyone:
	case bearer:
		if err := s.checkToken(c, token); err != nil {
			return err
		}
	default:
		if c.role = s.cookieOf(c).role; c.role == nobody {
			return failf(unauthorized, "this needs a token; run 'limpet login' on the gateway")
		}
		c.byCookie = true
	}
	mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	switch {
	case need == socketOnly:
		return failf(forbidden, "this is served only on the gateway's own socket")
	case need == adminToken && c.role != admin:
		return failf(forbidden, "the read-only token cannot change anything; 'limpet login' prints the other")
	case c.r.Method == http.MethodPost && !bearer && mediaType != "application/json":
		// No form can send that, even in a browser too old to name its origin.
		return failf(invalid, "a POST needs Content-Type: application/json")
	default:
		return nil
	}
}

// serve runs a route, and logs it if it set out to change something.
func (s *Server) serve(c *call, route route) error {
	err := route.serve(s, c)
	if c.change == "" {
		return err
	}
	c.details = append(c.details, slog.String("from", c.from))
	if err != nil {
		s.log.LogAttrs(c.ctx, slog.LevelWarn, "admin: "+c.change+" failed", append(c.details, logs.Text("cause", err.Error()))...)
	} else {
		s.log.LogAttrs(c.ctx, slog.LevelInfo, "admin: "+c.change, c.details...)
	}
	return err
}
