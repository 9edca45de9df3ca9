package bridge

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const defaultInflight = 64

// limits is what an upstream will take. Zero means no limit.
type limits struct {
	inflight      int
	inflightBytes int64
	rate          float64 // messages a second
	byteRate      float64
	packetSize    int64
	topicBytes    int
	topicLevels   int
	// ingestPrefix, and the level after it, do not count towards the topic limits.
	ingestPrefix string
	retainBytes  int // a larger payload is sent without the retain flag
	noRetain     bool
	onlyQoS0     bool
}

// limitsFor settles a connection's limits. The config and the upstream's
// CONNACK each override the preset; between those two the stricter wins.
func (p *plan) limitsFor(version mqtt.Version, ack *mqtt.Connack) limits {
	l := p.preset.limits
	l.inflight = stricter(cmp.Or(p.MaxInflight, l.inflight, defaultInflight), int(ack.ReceiveMaximum))
	l.packetSize = cmp.Or(stricter(p.MaxPacketSize, int64(ack.MaxPacketSize)), l.packetSize)
	l.inflightBytes = cmp.Or(p.MaxInflightBytes, l.inflightBytes)
	l.rate = cmp.Or(p.MaxRate, l.rate)
	l.topicBytes = cmp.Or(p.MaxTopicBytes, l.topicBytes)
	l.topicLevels = cmp.Or(p.MaxTopicLevels, l.topicLevels)
	l.noRetain = ack.RetainUnavailable || p.preset.noRetainOn3 && version != mqtt.V5
	l.onlyQoS0 = ack.MaxQoS != nil && *ack.MaxQoS == 0
	return l
}

func stricter[T int | int64](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// mayRetain reports whether the upstream takes the retain flag on a payload.
func (l *limits) mayRetain(payload []byte) bool {
	return !l.noRetain && (l.retainBytes == 0 || len(payload) <= l.retainBytes)
}

// objection says why the upstream would never take a packet, or returns "".
func (l *limits) objection(name string, packetSize int) string {
	if err := topic.CheckName(name); err != nil {
		return fmt.Sprintf("its upstream topic is not valid: %v", err)
	}
	if rest, ok := strings.CutPrefix(name, l.ingestPrefix); ok && l.ingestPrefix != "" {
		_, name, _ = strings.Cut(rest, "/")
	}
	switch levels := topic.Levels(name); {
	case l.packetSize > 0 && int64(packetSize) > l.packetSize:
		return fmt.Sprintf("too large: its packet has %d bytes and the upstream takes %d", packetSize, l.packetSize)
	case l.topicBytes > 0 && len(name) > l.topicBytes:
		return fmt.Sprintf("its upstream topic has %d bytes and the upstream takes %d", len(name), l.topicBytes)
	case l.topicLevels > 0 && levels > l.topicLevels:
		return fmt.Sprintf("its upstream topic has %d levels and the upstream takes %d", levels, l.topicLevels)
	}
	return ""
}

// timerSlack is how much lateness a pacer makes up for. Without it a late
// timer would lower the rate; with more, idle time would buy a burst.
const timerSlack = 10 * time.Millisecond

// A pacer spaces messages evenly.
type pacer struct {
	next time.Time // when the next message may go
}

func (p *pacer) charge(now time.Time, l *limits, packetSize int) {
	var seconds float64
	if l.rate > 0 {
		seconds = 1 / l.rate
	}
	if l.byteRate > 0 {
		seconds = max(seconds, float64(packetSize)/l.byteRate)
	}
	if now.Sub(p.next) > timerSlack {
		p.next = now
	}
	p.next = p.next.Add(time.Duration(seconds * float64(time.Second)))
}
