package cloud

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// ThingsBoard stamps a reading when it arrives, unless it has the form
// {"ts": ms, "values": {...}}, and keeps one value for each key and millisecond.

// spansMax is how many runs of used milliseconds a Timestamps remembers.
const spansMax = 64

// millisMin tells a time in Unix milliseconds from one in seconds, or an uptime.
const millisMin = 1e12

// ValueName returns the escaped name that a bare value takes from its topic.
func ValueName(topic string) string {
	name := telemetry.AppendString(nil, cmp.Or(topic[strings.LastIndexByte(topic, '/')+1:], "value"))
	return string(name[1 : len(name)-1])
}

// AppendTelemetry appends a message as elements of a telemetry array, each with a
// comma after it, and reports how many. The payload must be UTF-8. ts gives the
// time of the nth element, unless that has its own.
func AppendTelemetry(dst []byte, topic string, payload []byte, ts func(n int) int64) (_ []byte, elements int) {
	var objects []json.RawMessage
	value := telemetry.JSONValue(payload)
	if !bytes.HasPrefix(value, []byte("[")) || json.Unmarshal(value, &objects) != nil || len(objects) == 0 ||
		slices.ContainsFunc(objects, func(o json.RawMessage) bool { return o[0] != '{' }) {
		if value == nil {
			value = telemetry.AppendString(nil, string(payload))
		}
		if value[0] != '{' {
			value = fmt.Appendf(nil, `{"%s":%s}`, ValueName(topic), value)
		}
		objects = []json.RawMessage{value}
	}
	for n, object := range objects {
		dst = append(appendObject(dst, object, func() int64 { return ts(n) }), ',')
	}
	return dst, len(objects)
}

func appendObject(dst, object []byte, ts func() int64) []byte {
	var own int64
	var hasTime, hasValues bool
	var values []byte
	for name, member := range telemetry.Members(object) {
		hasTime = hasTime || string(name) == "ts"
		hasValues = hasValues || string(name) == "values" && member[0] == '{'
		if string(name) == "ts" && json.Unmarshal(member, &own) == nil && own >= millisMin {
			continue
		}
		if string(name) != telemetry.CapturedAt && string(member) != "null" {
			values = fmt.Appendf(values, `"%s":%s,`, name, member)
		}
	}
	if hasTime && hasValues {
		return append(dst, object...)
	}
	if own < millisMin {
		own = ts()
	}
	return fmt.Appendf(dst, `{"ts":%d,"values":{%s}}`, own, bytes.TrimSuffix(values, []byte(",")))
}

// Timestamps gives each message a millisecond of its own, and the same one
// when it is sent again. Its zero value is ready.
type Timestamps struct {
	used  []span                   // the least recently extended first
	given map[uint64]map[int]int64 // by message and element
}

type span struct{ first, last int64 }

// For returns the first free millisecond from the time at which a message was taken.
func (t *Timestamps) For(seq uint64, element int, taken time.Time) int64 {
	if ts, again := t.given[seq][element]; again {
		return ts
	}
	own := span{taken.UnixMilli(), taken.UnixMilli()}
	for {
		i := slices.IndexFunc(t.used, func(s span) bool { return s.first <= own.last && own.last <= s.last+1 })
		if i < 0 {
			break
		}
		own = span{min(own.first, t.used[i].first), t.used[i].last + 1}
		t.used = slices.Delete(t.used, i, i+1)
	}
	t.used = append(t.used[max(0, len(t.used)+1-spansMax):], own)
	if t.given == nil || len(t.given) > math.MaxUint16 { // only purged messages add up to that
		t.given = map[uint64]map[int]int64{}
	}
	if seq != 0 { // QoS 0 has none, and is not sent again
		if t.given[seq] == nil {
			t.given[seq] = map[int]int64{}
		}
		t.given[seq][element] = own.last
	}
	return own.last
}

// Forget follows a message that has left the spool.
func (t *Timestamps) Forget(seq uint64) { delete(t.given, seq) }
