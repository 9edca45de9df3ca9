package cloud

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// Limits is what an upstream will take. Zero means no limit.
type Limits struct {
	Inflight      int
	InflightBytes int64
	Rate          float64 // messages a second
	ByteRate      float64
	PacketSize    int64
	TopicBytes    int
	TopicLevels   int
	// ingestPrefix, and the level after it, do not count towards the topic limits.
	ingestPrefix string
	retainBytes  int           // a larger payload is sent without the retain flag
	retainGap    time.Duration // the least time between two retained publishes on a topic
	NoRetain     bool
	OnlyQoS0     bool
}

// MayRetain reports whether the upstream takes the retain flag on a payload.
func (l *Limits) MayRetain(payload []byte) bool {
	return !l.NoRetain && (l.retainBytes == 0 || len(payload) <= l.retainBytes)
}

// Objection says why the upstream would never take a packet, or returns "".
func (l *Limits) Objection(name string, size int) string {
	if err := topic.CheckName(name); err != nil {
		return fmt.Sprintf("its upstream topic is not valid: %v", err)
	}
	if rest, ok := strings.CutPrefix(name, l.ingestPrefix); ok && l.ingestPrefix != "" {
		_, name, _ = strings.Cut(rest, "/")
	}
	switch levels := topic.Levels(name); {
	case l.PacketSize > 0 && int64(size) > l.PacketSize:
		return fmt.Sprintf("too large: its packet has %d bytes and the upstream takes %d", size, l.PacketSize)
	case l.TopicBytes > 0 && len(name) > l.TopicBytes:
		return fmt.Sprintf("its upstream topic has %d bytes and the upstream takes %d", len(name), l.TopicBytes)
	case l.TopicLevels > 0 && levels > l.TopicLevels:
		return fmt.Sprintf("its upstream topic has %d levels and the upstream takes %d", levels, l.TopicLevels)
	}
	return ""
}

// timerSlack is how much lateness a Pacer makes up for. Without it a late
// timer would lower the rate; with more, idle time would buy a burst.
const timerSlack = 10 * time.Millisecond

// A Pacer spaces messages evenly.
type Pacer struct {
	Next time.Time // when the next message may go
	// NextRetained has, by topic, when one may next go with the retain flag.
	NextRetained map[string]time.Time
}

// Charge counts a packet that is being sent.
func (p *Pacer) Charge(now time.Time, l *Limits, publish *mqtt.Publish, size int) {
	if publish.Retain && l.retainGap > 0 {
		maps.DeleteFunc(p.NextRetained, func(_ string, next time.Time) bool { return next.Before(now) })
		p.NextRetained[string(publish.Topic)] = now.Add(l.retainGap)
	}
	var seconds float64
	if l.Rate > 0 {
		seconds = 1 / l.Rate
	}
	if l.ByteRate > 0 {
		seconds = max(seconds, float64(size)/l.ByteRate)
	}
	if now.Sub(p.Next) > timerSlack {
		p.Next = now
	}
	p.Next = p.Next.Add(time.Duration(seconds * float64(time.Second)))
}
