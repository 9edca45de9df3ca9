package configs

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	kib, mib = 1 << 10, 1 << 20
	// largestPacket is the most that MQTT's length field can say.
	largestPacket = 256 * mib
	// longestExpiry is the most that MQTT's 32 bits of seconds can say, rounded down.
	longestExpiry = 49000 * 24 * time.Hour
	largestCount  = 10_000_000
	noMaximum     = math.MaxInt64
)

// check reports what is wrong with the decoded values, and loads the files that they name.
func (l *loader) check() {
	l.checkNodeID()
	l.checkStorage()
	l.checkSessions()
	l.checkTopics()
	l.checkLimits()
	l.checkChoice("log.level", strings.Replace(l.config.Log.Level, "warning", "warn", 1), "debug", "info", "warn", "error")
	l.checkChoice("log.format", l.config.Log.Format, "text", "json")
	l.checkListeners()
	l.checkAdmin()
	l.loadAccess()
	l.checkNamedFiles()
	l.checkFleet()
	l.checkBridges()
	l.checkSerials()
	l.config.HomeAssistant.Check(l.reporter("homeassistant"))
}

func (l *loader) checkNodeID() {
	id := l.config.NodeID
	isUnfit := func(r rune) bool { return strings.ContainsRune("+#", r) || !unicode.IsPrint(r) }
	if strings.TrimSpace(id) == "" || len(id) > 128 || strings.ContainsFunc(id, isUnfit) {
		l.reportf("node_id", `goes into topics and client ids; use 1 to 128 characters without + or #, like "gw-17"`)
	}
}

func (l *loader) checkStorage() {
	s := l.config.Storage
	if s.Dir == "" {
		l.reportf("storage.dir", `is empty; name a directory, or set durability = "memory" to store no messages`)
	} else {
		l.checkVolatile()
	}
	l.checkTime("storage.commit_delay", s.CommitDelay, 0, time.Minute)
	l.checkTime("storage.flush_interval", s.FlushInterval, time.Millisecond, time.Hour)
	l.checkTime("storage.timeout", s.Timeout, 10*time.Millisecond, time.Hour)
	if s.CommitDelay >= s.Timeout && !l.failed["storage.commit_delay"] && !l.failed["storage.timeout"] {
		l.reportf(l.firstSet("storage.timeout", "storage.commit_delay"),
			"a request would time out after %s while its commit is still held back for %s; make timeout longer than commit_delay",
			bind.FormatDuration(s.Timeout), bind.FormatDuration(s.CommitDelay))
	}
	if s.MaxSize != edge.Auto {
		l.checkSize("storage.max_size", s.MaxSize, mib, noMaximum)
	}
	if s.Durability == edge.Memory && len(l.config.Bridges) > 0 {
		l.warnf("storage.durability", `with durability = "memory", what a bridge has not yet sent is lost at a restart`)
	}
}

func (l *loader) checkSessions() {
	s := l.config.Sessions
	l.checkTimeOrNever("sessions.max_expiry", s.MaxExpiry, longestExpiry)
	l.checkCount("sessions.max_inflight", s.MaxInflight, math.MaxUint16)
	l.checkSize("sessions.max_queued_bytes", s.MaxQueuedBytes, kib, noMaximum)
	for i, p := range s.Profiles {
		l.checkProfile(fmt.Sprintf("sessions.profile[%d]", i), p)
	}
}

// checkProfile refuses a zero that was written, since the broker would take it for "not set".
func (l *loader) checkProfile(key string, p edge.Profile) {
	if p.User == "" && p.ClientID == "" && !l.failed[key+".user"] && !l.failed[key+".client_id"] {
		l.reportf(key, `does not say whose sessions it is for; add user = "NAME" or client_id = "PATTERN"`)
	}
	if l.failed[key+".type"] || p.Type > edge.Application {
		l.replaceProblem(key+".type", `is not a type of client; write "device" or "application"`)
	}
	if l.isSet(key + ".max_expiry") {
		l.checkTimeOrNever(key+".max_expiry", p.MaxExpiry, longestExpiry)
	}
	if l.isSet(key + ".max_inflight") {
		l.checkCount(key+".max_inflight", p.MaxInflight, math.MaxUint16)
	}
	if l.isSet(key + ".max_queued_bytes") {
		l.checkSize(key+".max_queued_bytes", p.MaxQueuedBytes, kib, noMaximum)
	}
}

func (l *loader) checkTopics() {
	for i, rule := range l.config.Topics {
		key := fmt.Sprintf("topic[%d]", i)
		if rule.Filter == "" {
			l.reportf(key+".filter", `is missing; add the topics that the rule is for, like filter = "debug/#"`)
		} else if err := topic.CheckFilter(rule.Filter); err != nil {
			l.reportf(key+".filter", "%v", err)
		} else if j := slices.IndexFunc(l.config.Topics[:min(i, maxProblems)], func(earlier edge.TopicRule) bool {
			return topic.CheckFilter(earlier.Filter) == nil && topic.Covers(earlier.Filter, rule.Filter)
		}); j >= 0 {
			l.warnf(key, "the rule for %q never applies, because %q comes first; move it up", rule.Filter, l.config.Topics[j].Filter)
		}
		if l.isSet(key + ".ttl") {
			l.checkTime(key+".ttl", rule.TTL, time.Second, longestExpiry)
		}
	}
}

func (l *loader) checkLimits() {
	s := l.config.Limits
	l.checkCount("limits.max_connections", s.MaxConnections, largestCount)
	l.checkSize("limits.max_packet_size", s.MaxPacketSize, 64, largestPacket)
	l.checkCount("limits.max_topic_levels", s.MaxTopicLevels, math.MaxUint16)
	l.checkCount("limits.max_subscriptions", s.MaxSubscriptions, largestCount)
	l.checkCount("limits.max_sessions", s.MaxSessions, largestCount)
	l.checkSize("limits.max_retained_bytes", s.MaxRetainedBytes, kib, noMaximum)
	l.checkTimeOrNever("limits.max_keep_alive", s.MaxKeepAlive, math.MaxUint16*time.Second)
	if s.MaxMemory != edge.Auto {
		l.checkSize("limits.max_memory", s.MaxMemory, mib, noMaximum)
	}
	l.measureMemory()
	if s = l.config.limits(); s.LargestPacket() < s.MaxPacketSize && s.LargestPacket() > 0 {
		l.warnf(l.firstSet("limits.max_packet_size", "limits.max_memory"), "packets above %s are refused, as max_memory is %s; max_packet_size = %s needs a max_memory of %s",
			bind.FormatSize(s.LargestPacket()), bind.FormatSize(s.MaxMemory), bind.FormatSize(s.MaxPacketSize),
			bind.FormatSize(s.MaxPacketSize*(s.MaxMemory/s.LargestPacket())))
	}
}

func (l *loader) checkTimeOrNever(key string, d, most time.Duration) {
	if d != edge.Never && (d < time.Second || d > most) {
		l.reportf(key, `%s is out of range; use 1s to %s, or "never" for no limit`, bind.FormatDuration(d), bind.FormatDuration(most))
	}
}

func (l *loader) checkCount(key string, n, most int) {
	checkRange(l, key, n, 1, most, strconv.Itoa)
}

func (l *loader) checkSize(key string, n, least, most int64) {
	checkRange(l, key, n, least, most, bind.FormatSize)
}

func (l *loader) checkTime(key string, d, least, most time.Duration) {
	checkRange(l, key, d, least, most, bind.FormatDuration)
}

func checkRange[T int | int64 | time.Duration](l *loader, key string, value, least, most T, format func(T) string) {
	switch {
	case value <= 0 && value < least:
		l.reportf(key, `%s does not mean "no limit"; use %s or more, or remove the key`, format(value), format(least))
	case value < least:
		l.reportf(key, "%s is too low; use %s or more", format(value), format(least))
	case value > most:
		l.reportf(key, "%s is too high; use %s or less", format(value), format(most))
	}
}

func (l *loader) checkChoice(key, value string, choices ...string) {
	if slices.Contains(choices, value) {
		return
	}
	if near := bind.Nearest(value, choices); near != "" {
		l.reportf(key, "%.40q is not one of %s; did you mean %q?", value, strings.Join(choices, ", "), near)
	} else {
		l.reportf(key, "%.40q is unknown; use one of %s", value, strings.Join(choices, ", "))
	}
}

// firstSet picks, of two keys that clash, one that the file has a line for.
func (l *loader) firstSet(key, other string) string {
	if l.isSet(key) {
		return key
	}
	return other
}

// replaceProblem is reportf for a key whose type allows more than the key does,
// so that the type's own message would mislead.
func (l *loader) replaceProblem(key, message string) {
	at := l.position(key)
	l.problems = slices.DeleteFunc(l.problems, func(p Problem) bool {
		return p.File == at.File && p.Line == at.Line && strings.HasPrefix(p.Message, bind.Name(key)+":")
	})
	l.reportAt(key, at, message)
}
