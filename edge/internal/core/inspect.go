package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// ErrNotFound is in the error for a session or subscription that does not exist.
var ErrNotFound = errors.New("not found")

// SessionInfo is a session as an operator sees it.
type SessionInfo struct {
	ClientID  string `json:"client_id"`
	NodeID    string `json:"node_id"`
	Type      Kind   `json:"type"`
	Connected bool   `json:"connected"`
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

	Received  Counts   `json:"received"`
	Sent      Counts   `json:"sent"`
	Dropped   Drops    `json:"dropped"`
	WillTopic string   `json:"will_topic,omitempty"`
	Actions   []Action `json:"actions"`
}

// SubscriptionInfo is a subscription as an operator sees it.
type SubscriptionInfo struct {
	Subscription
	// SharedBacklog is what is queued for a shared subscription of which this is the last member.
	SharedBacklog int64
}

// Session describes one session, with its subscriptions in the order of their filters.
func (b *Broker) Session(ctx context.Context, clientID string) (SessionInfo, []SubscriptionInfo, error) {
	type detail struct {
		info          SessionInfo
		subscriptions []SubscriptionInfo
	}
	d, err := get(ctx, b, func() (d detail, _ error) {
		s, err := b.findSession(clientID)
		if err != nil {
			return d, err
		}
		for _, sub := range s.subscriptions {
			d.subscriptions = append(d.subscriptions, SubscriptionInfo{sub.Subscription, sub.sharedBacklog()})
		}
		d.info = s.info()
		return d, nil
	})
	return d.info, d.subscriptions, err
}

func (b *Broker) findSession(clientID string) (*session, error) {
	if s := b.sessions[clientID]; s != nil {
		return s, nil
	}
	return nil, refuse(ErrNotFound, "no session has the client id %.200q; one without an expiry interval ends with its connection", clientID)
}

func (s *session) info() SessionInfo {
	b, load := s.broker, s.queue.Load()
	info := SessionInfo{
		ClientID: s.ClientID, NodeID: b.settings.NodeID, Type: s.kind(), Connected: s.isConnected(),
		Paused:  Kind(s.Kind) == Bridge && s.conn != nil && s.online() == nil,
		Address: s.Address, User: s.User, Credential: AuthMethod(s.AuthMethod).String(), MQTTVersion: versionName(mqtt.Version(s.Version)),
		KeepAliveSeconds: s.KeepAlive, CleanStart: s.CleanStart, Persistent: s.queue.Stored() && s.Expiry > 0, EndsAt: b.wallTime(s.expiresAt()),
		QueuedMessages: load.Count, QueuedBytes: load.Bytes, Inflight: s.queue.InFlight(), OldestAgeSeconds: s.oldestAge().Seconds(),
		SubscriptionCount: len(s.subscriptions), Actions: s.actions(),
		Received: countsOf(s.traffic.received), Sent: countsOf(s.traffic.sent), Dropped: dropsOf(s.queue.Drops()),
	}
	if s.isInternal() {
		info.Credential = "internal"
	}
	switch {
	case s.group != nil:
		info.Members = len(s.group.members)
	case s.conn == nil:
		info.ConnectedAt, info.DisconnectedAt = b.wallTime(s.ConnectedAt), b.wallTime(s.DisconnectedAt)
	case !info.Paused:
		info.ConnectedAt = b.wallTime(s.ConnectedAt)
	}
	if s.group == nil && s.policy.maxExpiry < s.Expiry {
		info.MaxExpirySeconds = int64(s.policy.maxExpiry / time.Second)
	}
	if s.Expiry != Never {
		info.ExpirySeconds = new(int64(s.Expiry / time.Second))
	}
	if limit := s.policy.queue.MaxBytes; limit != math.MaxInt64 {
		info.MaxQueuedBytes = limit
	}
	if s.WillArmed {
		info.WillTopic = string(s.Will.Topic)
	}
	return info
}

// isInternal reports whether the session is a bridge's, a port's, a shared
// subscription's or another that no network client can have.
func (s *session) isInternal() bool { return strings.HasPrefix(s.ClientID, reservedIDPrefix) }

// isConnected goes, for a bridge, by its upstream.
func (s *session) isConnected() bool { return s.receiving() || s.conn != nil && Kind(s.Kind) != Bridge }

// oldestAge is zero if the queue is empty, or its head has not been read yet.
func (s *session) oldestAge() time.Duration {
	if oldest := s.queue.Oldest(); oldest != store.Forever {
		return max(0, s.broker.now.Sub(oldest))
	}
	return 0
}

func versionName(v mqtt.Version) string {
	switch v {
	case mqtt.V31:
		return "3.1"
	case mqtt.V311:
		return "3.1.1"
	case mqtt.V5:
		return "5"
	default:
		return ""
	}
}

// wallTime says when t is by the wall clock as it is set now. Forever is the zero time.
func (b *Broker) wallTime(t store.Time) time.Time {
	if t == store.Forever {
		return time.Time{}
	}
	return time.Now().Add(t.Sub(b.now)).UTC().Truncate(time.Millisecond)
}

// refusal is one of the package's errors, in words that need no prefix.
type refusal struct {
	kind    error
	message string
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }
