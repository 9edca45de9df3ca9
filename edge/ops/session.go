package ops

import (
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// SessionInfo is a session as an operator sees it.
type SessionInfo struct {
	ClientID  string    `json:"client_id"`
	NodeID    string    `json:"node_id"`
	Type      core.Kind `json:"type"`
	Connected bool      `json:"connected"`
	// Paused is a bridge's queue that is not being sent.
	Paused  bool   `json:"paused,omitempty"`
	Address string `json:"address,omitempty"`
	User    string `json:"user,omitempty"`
	// Credential is the name of an AuthMethod, or "internal".
	Credential       string    `json:"credential"`
	MQTTVersion      string    `json:"mqtt_version,omitempty"`
	ConnectedAt      time.Time `json:"connected_at,omitzero"`
	DisconnectedAt   time.Time `json:"disconnected_at,omitzero"`
	KeepAliveSeconds uint16    `json:"keep_alive_seconds"`
	CleanStart       bool      `json:"clean_start"`
	Persistent       bool      `json:"persistent"`
	// ExpirySeconds is what the client asked for, or nil for never.
	ExpirySeconds *int64 `json:"expiry_seconds,omitempty"`
	// MaxExpirySeconds is the config's limit, where that is less.
	MaxExpirySeconds int64     `json:"max_expiry_seconds,omitempty"`
	EndsAt           time.Time `json:"ends_at,omitzero"`
	// Members is how many a shared subscription has.
	Members int `json:"members,omitempty"`

	// QueuedMessages and QueuedBytes include those in flight.
	QueuedMessages    int64   `json:"queued_messages"`
	QueuedBytes       int64   `json:"queued_bytes"`
	MaxQueuedBytes    int64   `json:"max_queued_bytes,omitempty"`
	Inflight          int     `json:"inflight"`
	OldestAgeSeconds  float64 `json:"oldest_age_seconds,omitempty"`
	SubscriptionCount int     `json:"subscription_count"`

	Received  stats.Counts `json:"received"`
	Sent      stats.Counts `json:"sent"`
	Dropped   stats.Drops  `json:"dropped"`
	WillTopic string       `json:"will_topic,omitempty"`
	Actions   []Action     `json:"actions"`
}

// SessionDetail is a session with its subscriptions.
type SessionDetail struct {
	Session       SessionInfo    `json:"session"`
	Subscriptions []Subscription `json:"subscriptions"`
}

// Subscription is a filter with its options.
type Subscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	NoLocal           bool   `json:"no_local"`
	RetainAsPublished bool   `json:"retain_as_published"`
	RetainHandling    byte   `json:"retain_handling"`
	Identifier        uint32 `json:"identifier"`
	// SharedBacklog is what is queued for a shared subscription of which this is the last member.
	SharedBacklog int64 `json:"shared_backlog,omitempty"`
}

// Session describes one session, with its subscriptions in the order of their filters.
func (o Operator) Session(ctx context.Context, clientID string) (SessionDetail, error) {
	return core.Get(ctx, o.broker, func() (SessionDetail, error) {
		s, err := o.findSession(clientID)
		if err != nil {
			return SessionDetail{}, err
		}
		d := SessionDetail{Session: o.describe(s), Subscriptions: []Subscription{}}
		for sub := range s.Subscriptions {
			d.Subscriptions = append(d.Subscriptions, Subscription{
				Filter: sub.Filter, QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished,
				RetainHandling: sub.RetainHandling, Identifier: sub.ID, SharedBacklog: o.sharedBacklog(sub.Filter),
			})
		}
		return d, nil
	})
}

func (o Operator) findSession(clientID string) (*core.Session, error) {
	if s := o.inside.Sessions()[clientID]; s != nil {
		return s, nil
	}
	return nil, core.Refuse(core.ErrNotFound, "no session has the client id %.200q; one without an expiry interval ends with its connection", clientID)
}

func (o Operator) describe(s *core.Session) SessionInfo {
	load := s.Queue().Load()
	received, sent := s.Traffic()
	members, _ := s.Members()
	maxExpiry, maxQueuedBytes := s.Limits()
	info := SessionInfo{
		ClientID: s.ClientID, NodeID: o.inside.Settings().NodeID, Type: s.Type(), Connected: s.Connected(),
		Paused:  core.Kind(s.Kind) == core.Bridge && s.HasClient() && !s.Receiving(),
		Address: s.Address, User: s.User, Credential: core.AuthMethod(s.AuthMethod).String(),
		KeepAliveSeconds: s.KeepAlive, CleanStart: s.CleanStart, Persistent: s.Queue().Stored() && s.Expiry > 0, EndsAt: o.wallTime(s.ExpiresAt()),
		QueuedMessages: load.Count, QueuedBytes: load.Bytes, Inflight: s.Queue().InFlight(), OldestAgeSeconds: s.OldestAge().Seconds(),
		SubscriptionCount: s.SubscriptionCount(), Members: members, Actions: actions(s),
		Received: stats.CountsOf(received), Sent: stats.CountsOf(sent), Dropped: stats.DropsOf(s.Queue().Drops()),
	}
	if s.Version != 0 {
		info.MQTTVersion = mqtt.Version(s.Version).String()
	}
	if s.Internal() {
		info.Credential = "internal"
	}
	switch {
	case members > 0:
	case !s.HasClient():
		info.ConnectedAt, info.DisconnectedAt = o.wallTime(s.ConnectedAt), o.wallTime(s.DisconnectedAt)
	case !info.Paused:
		info.ConnectedAt = o.wallTime(s.ConnectedAt)
	}
	if members == 0 && maxExpiry < s.Expiry {
		info.MaxExpirySeconds = int64(maxExpiry / time.Second)
	}
	if s.Expiry != core.Never {
		info.ExpirySeconds = new(int64(s.Expiry / time.Second))
	}
	if maxQueuedBytes != core.Unlimited {
		info.MaxQueuedBytes = maxQueuedBytes
	}
	if s.WillArmed {
		info.WillTopic = string(s.Will.Topic)
	}
	return info
}

// wallTime says when t is by the wall clock as it is set now. Forever is the zero time.
func (o Operator) wallTime(t store.Time) time.Time {
	if t == store.Forever {
		return time.Time{}
	}
	return time.Now().Add(t.Sub(o.inside.Now())).UTC().Truncate(time.Millisecond)
}
