package mosquitto

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const serviceDataDir = "/var/lib/limpet"

const (
	largestPacket = 256 << 20
	// roomyPacket stands in for Mosquitto's lack of a limit. Zigbee2MQTT's list
	// of devices takes a megabyte or two, and a 512 MB board has room for this.
	roomyPacket = 4 << 20
	// packetsInMemory is how many of the largest packets max_memory must hold.
	packetsInMemory = 16
	largestCount    = 10_000_000
	// mosquittoQueue is the default of max_queued_messages.
	mosquittoQueue = 1000
)

func (t *translation) storage() {
	t.begin("[storage]", nil)
	persists := t.flag(t.global.take("persistence", "retained_persistence"), false)
	if !persists && !t.usesSQLite {
		t.comment("Mosquitto had no persistence. Remove this line to survive restarts and power cuts.")
		t.setText("durability", "memory")
		return
	}
	t.setText("durability", "sync")
	dir, name := "", "mosquitto.db"
	location := t.global.take("persistence_location")
	if location != nil {
		dir = filepath.Clean(location.locate(location.value))
	}
	if file := t.global.take("persistence_file"); file != nil {
		name = file.value
	}
	if persists {
		t.database = filepath.Join(dir, name)
	}
	// Mosquitto's own directory is closed to other users, and goes with its package.
	if dir != "" && dir != "/var/lib/mosquitto" {
		t.dataDir = filepath.Join(dir, "limpet")
		t.comment("The packaged service keeps to " + serviceDataDir + "; remove this line if you use it.")
		t.setText("dir", t.dataDir)
		t.credit(location)
	}
}

func (t *translation) sessions() {
	t.begin("[sessions]", nil)
	t.setText("max_expiry", t.expiry(t.global.take("persistent_client_expiration")))
	if o := t.global.take("max_inflight_messages"); o != nil {
		t.setNumber("max_inflight", o.within(cmp.Or(max(t.number(o), 0), math.MaxUint16), 1, math.MaxUint16))
	}
	t.queueLimit()
	if t.queuesQoS0() {
		t.setBool("queue_qos0", true)
	}
}

// queueLimit drops only at a size that the setup gave. Limpet has no limit in
// messages, and dropping without one would hit every queue once the store is full.
func (t *translation) queueLimit() {
	messages, bytes := t.global.take("max_queued_messages"), t.global.take("max_queued_bytes")
	instead := "once there is no room, publishers are refused. A forgotten session can bring that about; see max_queued_bytes, when_full and max_expiry in [sessions]"
	if t.number(bytes) > 0 {
		t.queueBytes = bytes.within(t.number(bytes), 1<<10, math.MaxInt64)
		t.setText("max_queued_bytes", bind.FormatSize(t.queueBytes))
		t.setText("when_full", "drop-newest")
		t.differ(bytes, "as in Mosquitto, a queue or spool of this size drops new messages; so does any once the store is full")
		instead = "only max_queued_bytes bounds it"
	}
	if messages == nil || t.number(messages) > 0 {
		t.differ(messages, fmt.Sprintf("a queue no longer drops after %d messages: %s", cmp.Or(t.number(messages), mosquittoQueue), instead))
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
	const day = 24 * time.Hour
	each := map[string]time.Duration{"s": time.Second, "h": time.Hour, "d": day, "w": 7 * day, "m": 30 * day, "y": 365 * day}[unit]
	switch {
	case err != nil || each == 0:
		t.refuse(o, "a number and one of h, d, w, m or y")
		return ""
	case n == 0 || n > uint64(100*365*day/each):
		return "never"
	default:
		return bind.FormatDuration(time.Duration(n) * each)
	}
}

func (t *translation) limits() {
	t.begin("[limits]", nil)
	t.packetLimit()
	t.connectionLimit()
	t.differ(nil, "connections, sessions, subscriptions, retained values, memory and disk always have limits; limpet check --print shows them")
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
		t.setText("max_memory", bind.FormatSize(o.within(t.number(o), max(packetsInMemory*t.packetBytes, 1<<20), math.MaxInt64)))
		t.credit(o)
	} else if o != nil {
		o.note = "there is always a limit; see limits.max_memory"
	}
}

// packetLimit takes a limit at MQTT's own maximum for none.
func (t *translation) packetLimit() {
	whole, payload := t.global.take("max_packet_size"), t.global.take("message_size_limit")
	limit := int64(mqtt.MaxBodyBytes)
	if n := t.number(whole); n > 0 && n < limit {
		limit, t.packetBytes = n, whole.within(n, 64, largestPacket)
	} else {
		t.packetBytes = roomyPacket
		t.differ(whole, "packets always have a limit: one over 4MiB now disconnects its client, and raises an alarm; see limits.max_packet_size")
	}
	if n := t.number(payload); n > 0 && n < limit {
		payload.block("Mosquitto drops a larger message and keeps its client, where Limpet disconnects it; write max_packet_size if that will do, or remove the line")
	}
	if t.packetBytes > roomyPacket {
		whole.note = "a packet must also fit in a sixteenth of limits.max_memory; limpet check says if that has to be raised"
	}
	t.setText("max_packet_size", bind.FormatSize(t.packetBytes))
	t.credit(whole)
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
	t.begin("[log]", nil)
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
