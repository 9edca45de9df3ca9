package mosquitto

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

const (
	largestPacket = 256 << 20
	largestCount  = 10_000_000
	// packetOverhead is room for a topic and properties beside a payload.
	packetOverhead = 1 << 10
)

func (t *translation) storage() {
	t.begin("[storage]")
	if !t.flag(t.global.take("persistence"), false) {
		t.comment("Mosquitto had no persistence. Remove this line to survive restarts and power cuts.")
		t.setText("durability", "memory")
		return
	}
	t.setText("durability", "sync")
	location := t.global.take("persistence_location")
	if location == nil {
		return
	}
	location.note = "Mosquitto's saved sessions and retained messages are not read"
	if dir := filepath.Clean(location.locate(location.value)); dir == "/var/lib/mosquitto" {
		location.note += "; Limpet uses its default directory"
	} else {
		t.setText("dir", filepath.Join(dir, "limpet"))
	}
}

func (t *translation) sessions() {
	t.begin("[sessions]")
	t.setText("max_expiry", t.expiry(t.global.take("persistent_client_expiration")))
	if o := t.global.take("max_inflight_messages"); o != nil {
		t.setNumber("max_inflight", o.within(cmp.Or(t.number(o), math.MaxUint16), 1, math.MaxUint16))
	}
	if o := t.global.take("max_queued_bytes"); t.number(o) > 0 {
		t.setText("max_queued_bytes", bind.FormatSize(o.within(t.number(o), 1<<10, math.MaxInt64)))
	} else if o != nil {
		o.note = "every queue has a bound; see sessions.max_queued_bytes"
	}
	t.setText("when_full", "drop-newest")
	if t.queuesQoS0() {
		t.setBool("queue_qos0", true)
	}
}

func (t *translation) queuesQoS0() bool { return t.flag(t.global.take("queue_qos0_messages"), false) }

// expiry translates a time like "2m", in which m is a month.
func (t *translation) expiry(o *option) string {
	if o == nil {
		return "never"
	}
	value := strings.ToLower(firstWord(o.value))
	digits := strings.TrimRight(value, "shdwmy")
	n, err := strconv.ParseUint(digits, 10, 32)
	unit := value[len(digits):]
	days := map[string]uint64{"d": 1, "w": 7, "m": 30, "y": 365}[unit]
	switch {
	case err != nil || len(unit) != 1:
		t.refuse(o, "a number and one of h, d, w, m or y")
		return ""
	case n == 0 || n*days > 100*365:
		return "never"
	case days == 0:
		return value
	default:
		return strconv.FormatUint(n*days, 10) + "d"
	}
}

func (t *translation) limits() {
	t.begin("[limits]")
	t.packetLimit()
	t.connectionLimit()
	if o := t.global.take("max_keepalive"); t.number(o) > 0 {
		t.setSeconds("max_keep_alive", min(t.number(o), math.MaxUint16))
		o.note = "applies to MQTT 5 clients only; others keep their own keep-alive"
	}
	if o := t.global.take("global_max_clients"); t.number(o) > 0 {
		t.setNumber("max_sessions", o.within(t.number(o), 1, largestCount))
	} else if o != nil {
		o.note = "there is always a limit; see limits.max_sessions"
	}
	if o := t.global.take("memory_limit"); t.number(o) > 0 {
		t.setText("max_memory", bind.FormatSize(o.within(t.number(o), 1<<20, math.MaxInt64)))
	} else if o != nil {
		o.note = "there is always a limit; see limits.max_memory"
	}
}

func (t *translation) packetLimit() {
	var limits []int64
	if o := t.global.take("max_packet_size"); o != nil {
		limits = append(limits, o.within(cmp.Or(t.number(o), largestPacket), 64, largestPacket))
	}
	if o := t.global.take("message_size_limit"); t.number(o) > 0 {
		limits = append(limits, min(t.number(o), largestPacket-packetOverhead)+packetOverhead)
		o.note = "Limpet limits the whole packet, so 1KiB was added for the topic"
	} else if o != nil {
		o.note = "there is always a limit; see limits.max_packet_size"
	}
	if len(limits) > 0 {
		t.setText("max_packet_size", bind.FormatSize(slices.Min(limits)))
	}
}

// connectionLimit adds up the listeners' limits, if each of them has one.
func (t *translation) connectionLimit() {
	if o := t.global.take("global_max_connections"); t.number(o) > 0 {
		t.setNumber("max_connections", o.within(t.number(o), 1, largestCount))
		return
	} else if o != nil {
		o.note = "there is always a limit; see limits.max_connections"
	}
	listeners := t.listenersInUse()
	if slices.ContainsFunc(listeners, func(l *scope) bool { return t.number(l.peek("max_connections")) <= 0 }) {
		return
	}
	var total int64
	for _, l := range listeners {
		o := l.take("max_connections")
		if total += min(t.number(o), largestCount); len(listeners) > 1 {
			o.note = "added to the other listeners' limits, as Limpet has one for all"
		}
	}
	t.setNumber("max_connections", min(total, largestCount))
}

// log takes the most talkative of the types that were asked for.
func (t *translation) log() {
	var asked []string
	for _, o := range t.global.takeAll("log_type") {
		asked = append(asked, strings.ToLower(firstWord(o.value)))
	}
	has := func(types string) bool {
		return slices.ContainsFunc(asked, func(name string) bool { return isOneOf(name, types) })
	}
	t.begin("[log]")
	switch {
	case len(asked) == 0:
	case has("all debug subscribe unsubscribe websockets"):
		t.setText("level", "debug")
	case has("information notice"):
		t.setText("level", "info")
	case has("warning"):
		t.setText("level", "warn")
	default:
		t.setText("level", "error")
	}
}
