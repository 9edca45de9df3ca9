package fleet

import (
	"crypto/ed25519"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// DefaultTopic is where a gateway reports, unless it is told otherwise.
const DefaultTopic = "limpet/{node_id}"

// The topics below a gateway's own.
const (
	healthLeaf      = "/health"
	statusLeaf      = "/status"
	pushLeaf        = "/push"
	echoLeaf        = "/echo"
	diagnoseLeaf    = "/diagnose"
	diagnosticsLeaf = "/diagnostics"
)

const (
	topicBytesMax = 255
	online        = "online"
)

// Settings is the [fleet] table.
type Settings struct {
	Bridge        string        `config:"bridge"`
	Topic         string        `config:"topic"`
	PublicKeyFile string        `config:"public_key_file,file"`
	Probation     time.Duration `config:"probation"`

	// NodeID and Keys are set by whoever loads the config.
	NodeID string
	Keys   []ed25519.PublicKey

	presence *Presence
}

// SetDefaults sets what holds for keys that are left out.
func (s *Settings) SetDefaults() {
	s.Topic = DefaultTopic
	s.Probation = 5 * time.Minute
}

// topicOf fills a node id into a gateway's topic.
func topicOf(template, node string) string {
	return strings.TrimSuffix(strings.ReplaceAll(template, "{node_id}", node), "/")
}

func (s *Settings) topic() string { return topicOf(s.Topic, s.NodeID) }

// Check reports each problem with its key.
func (s *Settings) Check(report func(key, problem string)) {
	own := s.topic()
	if err := topic.CheckName(own); err != nil || len(own) > topicBytesMax || strings.HasPrefix(own, "$") {
		report("topic", `must be a topic of up to 255 bytes, without wildcards or a leading $, like "limpet/{node_id}"`)
	}
	if s.Probation < time.Second || s.Probation > 24*time.Hour {
		report("probation", "is out of range; use 1s to 24h, and more than the uplink takes to connect")
	}
}

// Attach makes b the bridge that carries the fleet's messages. A connection has
// only one will, so a status topic of the bridge's own stays, and health names it.
func (s *Settings) Attach(b *bridge.Settings) {
	own := s.topic()
	if b.StatusTopic == "" {
		b.StatusTopic = own + statusLeaf
	}
	if b.StatusTopic != own+statusLeaf || b.OnlinePayload != online {
		s.presence = &Presence{Topic: b.StatusTopic, Online: b.OnlinePayload}
	}
	b.ReservedTopics = []string{own + healthLeaf, own + statusLeaf, own + pushLeaf, own + echoLeaf, own + diagnoseLeaf, own + diagnosticsLeaf}
	b.ControlTopics = []string{own + pushLeaf, own + echoLeaf, own + diagnoseLeaf}
}
