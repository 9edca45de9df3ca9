package compose

import (
	"hash/maphash"
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// rememberedMax bounds the table of values last sent. A device that invents
// more names than this gets some unchanged values sent again.
const rememberedMax = 4096

// changes decides which values are news. It keeps hashes, so that an entry's
// size does not depend on what the device sends.
type changes struct {
	all       bool // every field counts, not only those with a deadband
	banded    bool // some field has one
	heartbeat time.Duration
	seed      maphash.Seed
	sent      map[uint64]sentValue
}

type sentValue struct {
	at       time.Time
	hash     uint64
	number   float64
	isNumber bool
}

func (c *changes) enabled() bool { return c.all || c.banded }

// admit reports whether a message of these fields should go to topic, and if
// so remembers them. Comparing with what was last sent, not last read, lets a
// slow drift add up.
func (c *changes) admit(topic string, values []Published, rs rules, now time.Time) bool {
	watched, news := false, false
	for _, v := range values {
		if band := rs[v.Key].Deadband; band != nil || c.all {
			watched = true
			news = news || c.isNews(topic, v.Named(v.Name), band, now)
		}
	}
	if !news {
		return !watched
	}
	for _, v := range values {
		if rs[v.Key].Deadband != nil || c.all {
			c.remember(topic, v.Named(v.Name), now)
		}
	}
	return true
}

func (c *changes) isNews(topic string, f telemetry.Field, band *float64, now time.Time) bool {
	last, known := c.sent[c.key(topic, f)]
	switch {
	case !known, c.heartbeat > 0 && now.Sub(last.at) >= c.heartbeat:
		return true
	case f.Kind == telemetry.Number && last.isNumber && band != nil && *band > 0:
		// The margin keeps a step of exactly the deadband from passing by a rounding error.
		return math.Abs(f.Float-last.number) > *band*(1+1e-9)
	default:
		return c.hash(f) != last.hash
	}
}

func (c *changes) remember(topic string, f telemetry.Field, now time.Time) {
	key := c.key(topic, f)
	if _, known := c.sent[key]; !known && len(c.sent) >= rememberedMax {
		clear(c.sent)
	}
	c.sent[key] = sentValue{at: now, hash: c.hash(f), number: f.Float, isNumber: f.Kind == telemetry.Number}
}

func (c *changes) key(topic string, f telemetry.Field) uint64 {
	return maphash.Comparable(c.seed, [2]string{topic, f.Name})
}

func (c *changes) hash(f telemetry.Field) uint64 {
	if f.Kind == telemetry.Text {
		return ^maphash.String(c.seed, f.Text) // Its JSON would make all invalid bytes alike.
	}
	return maphash.Bytes(c.seed, f.AppendJSON(nil))
}
