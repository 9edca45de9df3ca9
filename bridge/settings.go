package bridge

import (
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

// Settings is one [[bridge]] block. Start from SetDefaults, and call Check
// before handing it to a Manager.
type Settings struct {
	// NodeID is the gateway's name, set by whoever loads the config.
	NodeID string

	// ControlTopics are upstream topics whose messages go to the Manager's
	// Controller alone. No rule may send to or take from ReservedTopics.
	ControlTopics, ReservedTopics []string

	// Name identifies the spool: a renamed bridge starts with an empty one.
	Name   string `config:"name"`
	Preset string `config:"preset,fold"`
	// URLs lists the upstream's address, then its fallbacks.
	URLs     []string `config:"urls"`
	ClientID string   `config:"client_id,node"`
	// ProtocolVersion is "auto", "5", "3.1.1" or "3.1".
	ProtocolVersion string `config:"protocol_version,fold"`

	Username     string   `config:"username,node"`
	Password     string   `config:"password,secret"`
	PasswordFile string   `config:"password_file,file"`
	CAFile       string   `config:"ca_file,file"`
	CertFile     string   `config:"cert_file,file"`
	KeyFile      string   `config:"key_file,file"`
	ServerName   string   `config:"server_name"`
	VerifyName   bool     `config:"verify_name"`
	ALPN         []string `config:"alpn"`

	KeepAlive  time.Duration `config:"keep_alive"`
	AckTimeout time.Duration `config:"ack_timeout"`
	MaxBackoff time.Duration `config:"max_backoff"`
	// ReturnAfter is how long a fallback is used before the first URL is tried again.
	ReturnAfter time.Duration `config:"return_after"`

	// CleanStart asks the upstream to keep no session. If nil, a session is
	// kept when there are In rules. The spool does not depend on it.
	CleanStart    *bool         `config:"clean_start"`
	SessionExpiry time.Duration `config:"session_expiry,never"`
	// TryPrivate offers Mosquitto's bridge bit over MQTT 3. If nil, it is
	// offered when In and Out rules overlap.
	TryPrivate *bool `config:"try_private"`
	// Peer is the node id of an upstream Limpet that has a bridge back to this
	// one. Messages are then marked with the nodes that they have passed.
	Peer string `config:"peer"`

	// StatusTopic is an upstream topic that retains whether the bridge is up.
	StatusTopic    string `config:"status_topic,node"`
	OnlinePayload  string `config:"online_payload,verbatim"`
	OfflinePayload string `config:"offline_payload,verbatim"`
	// StateTopic is a local topic that retains 1 or 0 for the same.
	StateTopic string `config:"state_topic,node"`

	// The upstream's limits. Zero leaves each to the upstream and the preset.
	MaxInflight      int     `config:"max_inflight"`
	MaxInflightBytes int64   `config:"max_inflight_bytes,size"`
	MaxRate          float64 `config:"max_rate"` // messages a second
	MaxPacketSize    int64   `config:"max_packet_size,size"`
	MaxTopicBytes    int     `config:"max_topic_bytes"`
	MaxTopicLevels   int     `config:"max_topic_levels"`

	MaxBytesPerDay     int64         `config:"max_bytes_per_day,size"`
	MaxInboundSize     int64         `config:"max_inbound_size,size"`
	MaxQueuedBytes     int64         `config:"max_queued_bytes,size,unlimited"`
	WhenFull           edge.WhenFull `config:"when_full"`
	MaxDeadLetterBytes int64         `config:"max_dead_letter_bytes,size"`

	Out []Rule `config:"out"`
	In  []Rule `config:"in"`
}

// Rule is one [[bridge.out]] or [[bridge.in]] block. It takes the messages
// that match its own side's prefix followed by Filter, and swaps that prefix
// for the other side's. To map topics both ways, give the same rule twice.
type Rule struct {
	Filter       string `config:"filter,node"`
	LocalPrefix  string `config:"local_prefix,node"`
	RemotePrefix string `config:"remote_prefix,node"`
	// RemoteTopic sends all that an out rule matches to one topic.
	RemoteTopic string `config:"remote_topic,node"`
	// QoS is 1, or 0 for messages that are not worth keeping.
	QoS int `config:"qos"`
	// QueueQoS0, unless false, makes an out rule at QoS 1 spool QoS 0 too.
	QueueQoS0 *bool `config:"queue_qos0"`
	// Retain sets or clears the retain flag. If nil, it crosses as it is.
	Retain *bool `config:"retain"`
	// Priority lets an out rule's messages pass those with a lower one.
	Priority int           `config:"priority"`
	TTL      time.Duration `config:"ttl"`

	// Stamp is where a late message says its time: "property", "payload" or "none".
	Stamp string `config:"stamp,fold"`
	// Summary is the window for which each topic's readings leave as one message.
	Summary time.Duration `config:"summary"`
	// Batch is the longest that a message waits to travel with others.
	Batch       time.Duration `config:"batch"`
	BatchTopic  string        `config:"batch_topic,node"`
	Compression string        `config:"compression,fold"`
	// Unbatch makes an in rule publish the messages of each batch that it takes.
	Unbatch bool `config:"unbatch"`
}

// SetDefaults sets what holds for keys that are left out.
func (s *Settings) SetDefaults() {
	s.ProtocolVersion = "auto"
	s.VerifyName = true
	s.KeepAlive = time.Minute
	s.AckTimeout = 30 * time.Second
	s.MaxBackoff = 2 * time.Minute
	s.ReturnAfter = 5 * time.Minute
	s.OnlinePayload = "online"
	s.OfflinePayload = "offline"
	s.MaxInboundSize = 4 << 20
	s.MaxDeadLetterBytes = 16 << 20
}

// SetDefaults sets what holds for keys that are left out.
func (r *Rule) SetDefaults() { r.QoS = 1 }

// Spool returns the options of the session that queues the rules of priority 0.
// What is put there under its local topic is sent by the out rule that matches.
func (s *Settings) Spool() edge.ClientOptions {
	id := spool.SessionPrefix + s.Name
	return edge.ClientOptions{ID: id, Family: id, Kind: edge.Bridge, Persistent: true, MaxQueuedBytes: s.MaxQueuedBytes, WhenFull: s.WhenFull}
}
