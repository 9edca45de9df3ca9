package cloud

import (
	"bytes"
	"cmp"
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

// ValueName returns the escaped name that a bare value takes from its topic.
func ValueName(topic string) string {
	name := telemetry.String(cmp.Or(topic[strings.LastIndexByte(topic, '/')+1:], "value")).AppendJSON(nil)
	return string(name[1 : len(name)-1])
}

// AppendTelemetry appends a message as elements of a telemetry array, and
// reports whether it is one element. The payload must be UTF-8. What carries its
// own time already is left as it is.
func AppendTelemetry(dst []byte, topic string, payload []byte, ts int64) (_ []byte, single bool) {
	value := telemetry.JSONValue(payload)
	if list, ok := bytes.CutPrefix(value, []byte("[")); ok && bytes.HasPrefix(bytes.TrimSpace(list), []byte("{")) {
		return append(dst, list[:len(list)-1]...), false
	}
	start, marks := len(dst), 0
	dst = fmt.Appendf(dst, `{"ts":%d,"values":{`, ts)
	switch {
	case value == nil:
		dst = telemetry.String(string(payload)).AppendJSON(fmt.Appendf(dst, `"%s":`, ValueName(topic)))
	case value[0] != '{' && string(value) != "null":
		dst = fmt.Appendf(dst, `"%s":%s`, ValueName(topic), value)
	}
	for name, member := range telemetry.Members(value) {
		if string(name) == "ts" || string(name) == "values" && member[0] == '{' {
			marks++
		}
		if string(name) != telemetry.CapturedAt && string(member) != "null" {
			dst = fmt.Appendf(dst, `"%s":%s,`, name, member)
		}
	}
	if marks == 2 {
		return append(dst[:start], value...), true
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), "}}"...), true
}

// Timestamps gives each message a millisecond of its own, and the same one
// when it is sent again. Its zero value is ready.
type Timestamps struct {
	used  []span // the least recently extended first
	given map[uint64]int64
}

type span struct{ first, last int64 }

// For returns the first free millisecond from the time at which a message was taken.
func (t *Timestamps) For(seq uint64, taken time.Time) int64 {
	if ts, again := t.given[seq]; again {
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
		t.given = map[uint64]int64{}
	}
	if seq != 0 {
		t.given[seq] = own.last
	}
	return own.last
}

// Forget follows a message that has left the spool.
func (t *Timestamps) Forget(seq uint64) { delete(t.given, seq) }
