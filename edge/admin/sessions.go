package admin

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// PageMax is the most items in one answer.
const PageMax = 1000

// Target names the session that a request is about.
type Target struct {
	ClientID string `json:"client_id"`
}

// SubscribeRequest adds or edits a subscription.
type SubscribeRequest struct {
	Target
	ops.Subscription
	ops.Edit
}

// UnsubscribeRequest deletes a subscription.
type UnsubscribeRequest struct {
	Target
	Filter        string `json:"filter"`
	DiscardShared bool   `json:"discard_shared,omitempty"`
}

// RemoveRequest ends a session.
type RemoveRequest struct {
	Target
	DiscardShared bool `json:"discard_shared,omitempty"`
	ops.Scope
}

// PurgeRequest empties a session's queue.
type PurgeRequest struct {
	Target
	ops.Scope
}

// PruneRequest removes stale sessions.
type PruneRequest struct {
	OfflineForSeconds float64   `json:"offline_for_seconds"`
	Search            string    `json:"search,omitempty"`
	Type              edge.Kind `json:"type,omitempty"`
	Queued            bool      `json:"queued,omitempty"`
	ops.Scope
}

func (s *Server) listSessions(c *call) error {
	q := ops.SessionQuery{
		Search: c.text("search"), Queued: c.flag("queued", false),
		Offset: c.number("offset", 0, 0, math.MaxInt32), Limit: c.number("limit", 50, 1, PageMax),
	}
	if c.text("state") != "" {
		q.Connected = new(c.either("state", "connected", "offline", false))
	}
	c.choice("type", &q.Type)
	c.choice("sort", &q.Sort)
	if q.Descending = c.either("order", "desc", "asc", q.Sort > ops.ByClientID); c.badQuery != nil {
		return c.badQuery
	}
	// Each list holds a few bytes for every session, so they take turns.
	select {
	case s.listers <- struct{}{}:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	page, err := s.ops.Sessions(c.ctx, q)
	<-s.listers
	if err != nil {
		return err
	}
	return replyList(c, ops.SessionPage{Total: page.Total, Sessions: []ops.SessionInfo{}}, page.Sessions)
}

func (s *Server) showSession(c *call) error {
	detail, err := s.ops.Session(c.ctx, c.text("client_id"))
	if err = cmp.Or(c.badQuery, err); err != nil {
		return err
	}
	return replyList(c, ops.SessionDetail{Session: detail.Session, Subscriptions: []ops.Subscription{}}, detail.Subscriptions)
}

func (s *Server) disconnect(c *call, r Target) error {
	c.changes("disconnect", logs.Text("client_id", r.ClientID))
	return c.done(s.ops.Disconnect(c.ctx, r.ClientID))
}

func (s *Server) remove(c *call, r RemoveRequest) error {
	c.destroys(r.Scope, "remove session", logs.Text("client_id", r.ClientID))
	return c.counted(s.ops.RemoveSession(c.ctx, r.ClientID, r.DiscardShared, r.Scope))
}

func (s *Server) purge(c *call, r PurgeRequest) error {
	c.destroys(r.Scope, "purge queue", logs.Text("client_id", r.ClientID))
	return c.counted(s.ops.PurgeSession(c.ctx, r.ClientID, r.Scope))
}

func (s *Server) resetCounters(c *call, r Target) error {
	c.changes("reset counters", logs.Text("client_id", r.ClientID))
	return c.done(s.ops.ResetCounters(c.ctx, r.ClientID))
}

func (s *Server) subscribe(c *call, r SubscribeRequest) error {
	c.changes("subscribe", logs.Text("client_id", r.ClientID), logs.Text("filter", r.Filter), slog.Int("qos", int(r.QoS)))
	if r.Replaces != "" {
		c.details = append(c.details, logs.Text("replaces", r.Replaces))
	}
	return c.done(s.ops.Subscribe(c.ctx, r.ClientID, r.Subscription, r.Edit))
}

func (s *Server) unsubscribe(c *call, r UnsubscribeRequest) error {
	c.changes("unsubscribe", logs.Text("client_id", r.ClientID), logs.Text("filter", r.Filter))
	return c.done(s.ops.Unsubscribe(c.ctx, r.ClientID, r.Filter, r.DiscardShared))
}

func (s *Server) prune(c *call, r PruneRequest) error {
	if r.OfflineForSeconds < 1 {
		return failf(invalid, "offline_for_seconds must be at least 1")
	}
	offlineFor := time.Duration(min(r.OfflineForSeconds, math.MaxUint32) * float64(time.Second))
	pruned, err := s.ops.Prune(c.ctx, offlineFor, ops.SessionQuery{Search: r.Search, Type: r.Type, Queued: r.Queued}, r.Scope)
	c.destroys(r.Scope, "prune sessions", slog.Duration("offline_for", offlineFor.Round(time.Second)), slog.Int("count", pruned.Count))
	return c.reply(pruned, err)
}
