package core

import (
	"bytes"
	"math/bits"
	"unsafe"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	aliasesMax    = 64 // each way, on one connection
	aliasBytesMax = 5  // that an alias can add to a packet, lengths included
	aliasOverhead = 56 // for a place in the map
	// aliasedTopicMax keeps the names that we choose to remember small.
	aliasedTopicMax = 256
	// longAliasBytesMax is a turn's share of the longer ones that a client has chosen.
	longAliasBytesMax = 64 << 10
)

// aliases is a connection's topic aliases, or nil if it has no use for any.
type aliases struct {
	inbound     [][]byte // by alias, less one
	outbound    map[string]uint16
	outboundMax int
	charged     int64
	longBytes   int // that aliases have stood for in the turn at longAt
	longAt      store.Time
}

func newAliases(clientMax uint16) *aliases {
	if clientMax == 0 {
		return nil
	}
	return &aliases{outboundMax: min(int(clientMax), aliasesMax)}
}

func (a *aliases) sends() bool { return a != nil && a.outboundMax > 0 }

func (a *aliases) bytes() int64 {
	if a == nil {
		return 0
	}
	return a.charged
}

func (c *Conn) chargeAlias(bytes int) bool {
	if budget := &c.broker.budget.State; bytes <= 0 || budget.Allows(c.aliases.charged, int64(bytes)) {
		budget.Charge(int64(bytes))
		c.aliases.charged += int64(bytes)
		return true
	}
	return false
}

// resolveAlias learns or fills in the topic of a PUBLISH that has an alias, or
// ends the connection.
func (c *Conn) resolveAlias(p *mqtt.Publish) bool {
	if p.TopicAlias > aliasesMax {
		c.disconnect(mqtt.TopicAliasInvalid, "a topic alias above the maximum") // [MQTT-3.3.2-9]
		return false
	}
	if c.aliases == nil {
		c.aliases = new(aliases)
	}
	a := c.aliases
	if int(p.TopicAlias) > len(a.inbound) {
		places := 1 << bits.Len16(p.TopicAlias-1)
		if !c.chargeAlias(aliasListBytes(places) - aliasListBytes(len(a.inbound))) {
			c.refuseAlias()
			return false
		}
		a.inbound = append(make([][]byte, 0, places), a.inbound...)[:places]
	}
	switch known := &a.inbound[p.TopicAlias-1]; {
	case len(p.Topic) == 0 && *known == nil:
		c.disconnect(mqtt.ProtocolError, "a topic alias that was never set") // 3.3.4
	case len(p.Topic) == 0:
		p.Topic = *known
	case bytes.Equal(p.Topic, *known):
	case c.chargeAlias(memory.Allocated(len(p.Topic)) - memory.Allocated(len(*known))):
		*known = bytes.Clone(p.Topic)
	default:
		c.refuseAlias()
	}
	return c.state != closed
}

func aliasListBytes(places int) int { return memory.Allocated(places * int(unsafe.Sizeof([]byte{}))) }

func (c *Conn) refuseAlias() {
	c.disconnect(mqtt.QuotaExceeded, "no memory for its topic alias; see limits.max_memory")
}

// affordsAlias reports whether a PUBLISH with an alias may be handled in this
// turn. A few bytes of input can stand for a topic of 64 KiB, and cost as much.
func (c *Conn) affordsAlias(name []byte) bool {
	a, now := c.aliases, c.broker.now
	if len(name) <= aliasedTopicMax {
		return true
	}
	if a.longAt != now {
		a.longAt, a.longBytes = now, 0
	}
	if a.longBytes >= longAliasBytesMax {
		c.wakeBy(now + 1)
		return false
	}
	a.longBytes += len(name)
	return true
}

// applyAlias gives the first topics that a client gets an alias each, for good.
func (c *Conn) applyAlias(p *mqtt.Publish) {
	a := c.aliases
	if alias, known := a.outbound[string(p.Topic)]; known {
		p.Topic, p.TopicAlias = nil, alias
		return
	}
	if len(a.outbound) < a.outboundMax && len(p.Topic) <= aliasedTopicMax && c.chargeAlias(memory.Allocated(len(p.Topic))+aliasOverhead) {
		if a.outbound == nil {
			a.outbound = make(map[string]uint16)
		}
		p.TopicAlias = uint16(len(a.outbound) + 1)
		a.outbound[string(p.Topic)] = p.TopicAlias
	}
}
