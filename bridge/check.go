package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	nameBytesMax = 64
	inflightMax  = 4096
	priorityMax  = 255
	rulesMax     = 1000
	rateMin      = 0.001
)

// Check fills in derived defaults and reports each problem under its key. It
// reads the files that the settings name, and does not touch the network.
func (s *Settings) Check(report func(key, problem string)) { s.plan(report, report) }

// when reports a problem if wrong is true.
func (report reporter) when(wrong bool, key, format string, args ...any) {
	if wrong {
		report(key, fmt.Sprintf(format, args...))
	}
}

func (report reporter) oneOf(key, value string, allowed ...string) bool {
	known := slices.Contains(allowed, value)
	report.when(!known, key, `%q is not one of "%s"`, value, strings.Join(allowed, `", "`))
	return known
}

func (report reporter) oneTopic(key, name string) {
	err := topic.CheckName(name)
	report.when(err != nil && name != "", key, "%v; give one topic without wildcards", err)
}

func (report reporter) upToADay(key string, d time.Duration) {
	report.when(d < 10*time.Millisecond || d > upstream.Day, key, "%v is out of range; use 10ms to 24h", d)
}

func (p *plan) check(report reporter) {
	report.when(!validName(p.Name), "name",
		`a bridge needs a name of 1 to %d ASCII letters, digits, "-", "_" or ".", such as name = "cloud"`, nameBytesMax)
	presets := slices.Sorted(maps.Keys(cloud.Presets))
	report.when(p.Preset != "" && !slices.Contains(presets, p.Preset), "preset",
		"%q is not one of %s", p.Preset, strings.Join(presets, ", "))
	report.when(len(p.URLs) == 0, "urls", `a bridge needs an upstream, such as urls = ["mqtts://broker.example.com:8883"]`)
	p.checkProtocol(report)
	p.checkTimes(report)
	p.checkLimits(report)
	p.checkRules(report)
}

func validName(name string) bool {
	foreign := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("-_.", c)
	}
	return strings.Trim(name, ".") != "" && len(name) <= nameBytesMax && !strings.ContainsFunc(name, foreign)
}

func (p *plan) checkProtocol(report reporter) {
	switch v := p.ProtocolVersion; {
	case !report.oneOf("protocol_version", v, "auto", "5", "3.1.1", "3.1"):
	case p.preset.Only311 && v != "auto" && v != "3.1.1":
		report("protocol_version", fmt.Sprintf("%s speaks only MQTT 3.1.1; remove this key", p.Preset))
	case p.Peer != "" && p.dialects()[0].Version != mqtt.V5:
		report("peer", "the marks that stop loops between peers need MQTT 5; remove protocol_version and preset")
	case p.Peer != "" && p.Peer == p.NodeID:
		report("peer", "this is the gateway's own node_id; name the other Limpet, and give each its own node_id")
	}
	report.oneTopic("status_topic", p.StatusTopic)
	report.oneTopic("state_topic", p.StateTopic)
	report.when(isStatus(p.StateTopic) && !topic.Match("$SYS/broker/connection/+/state", p.StateTopic), "state_topic",
		"topics under $SYS are the broker's own; use another, or $SYS/broker/connection/NAME/state")
	report.when(max(len(p.OnlinePayload), len(p.OfflinePayload)) > mqtt.MaxStringBytes, "status_topic",
		"its payloads may have at most %d bytes; shorten them", mqtt.MaxStringBytes)
}

func (p *plan) checkTimes(report reporter) {
	least, most := max(time.Second, p.preset.MinKeepAlive), cmp.Or(p.preset.MaxKeepAlive, 65535*time.Second)
	report.when(p.KeepAlive < least || p.KeepAlive > most, "keep_alive",
		"%v is out of the upstream's range; use %.0fs to %.0fs", p.KeepAlive, least.Seconds(), most.Seconds())
	report.upToADay("ack_timeout", p.AckTimeout)
	report.upToADay("max_backoff", p.MaxBackoff)
	report.upToADay("return_after", p.ReturnAfter)
	report.when(p.SessionExpiry < 0, "session_expiry", `must not be negative; use a time such as "7d", or "never"`)
}

func (p *plan) checkLimits(report reporter) {
	atLeast := func(key string, value, least int64) {
		report.when(value != 0 && value < least, key, "%d is too small; use %d or more, or remove the key", value, least)
	}
	atLeast("max_inflight", int64(p.MaxInflight), 1)
	atLeast("max_inflight_bytes", p.MaxInflightBytes, 1)
	atLeast("max_packet_size", p.MaxPacketSize, 16)
	atLeast("max_topic_bytes", int64(p.MaxTopicBytes), 1)
	atLeast("max_topic_levels", int64(p.MaxTopicLevels), 1)
	atLeast("max_bytes_per_day", p.MaxBytesPerDay, 1)
	atLeast("max_queued_bytes", p.MaxQueuedBytes, 1)
	report.when(p.MaxInflight > inflightMax, "max_inflight", "%d is too large; use %d or less", p.MaxInflight, inflightMax)
	validRate := p.MaxRate == 0 || p.MaxRate >= rateMin // also refuses NaN
	report.when(!validRate, "max_rate", "%v is too small; give messages a second, %v or more", p.MaxRate, rateMin)
	report.when(p.MaxInboundSize < 1<<10 || p.MaxInboundSize > 256<<20, "max_inbound_size", "is out of range; use 1KiB to 256MiB")
	report.when(p.MaxDeadLetterBytes < 1, "max_dead_letter_bytes", `the dead letters must have a bound; give a size such as "16MiB"`)
}

func (p *plan) checkRules(report reporter) {
	switch n := len(p.Out) + len(p.In); {
	case n == 0 && len(p.ControlTopics) == 0:
		report("name", `this bridge has no rules, so it would forward nothing; add [[bridge.out]] with a filter such as "sensors/#"`)
	case n > rulesMax:
		report("name", fmt.Sprintf("this bridge has %d rules and may have %d; merge some with wildcards", n, rulesMax))
		return
	}
	for i, r := range p.Out {
		if report := under(report, "out", i); r.check(report) {
			r.checkOutbound(report, p)
		}
	}
	guarded := slices.ContainsFunc(p.dialects(), p.allowsOverlap)
	for i, r := range p.In {
		report := under(report, "in", i)
		r.checkInbound(report)
		if r.check(report) && !guarded && p.wouldEcho(p.in[i]) {
			report("filter", fmt.Sprintf("an out rule also sends to %q, and with neither No Local (MQTT 5) nor try_private "+
				"the upstream would send those messages back; give the two directions separate upstream topics, "+
				"or accept that with try_private = false", p.in[i].Filter))
		}
	}
}

// under reports the keys of one rule.
func under(report reporter, list string, i int) reporter {
	return func(key, problem string) { report(fmt.Sprintf("%s[%d].%s", list, i, key), problem) }
}

// check reports whether the rule's topics are sound.
func (r *Rule) check(report reporter) bool {
	report.when(r.QoS != 0 && r.QoS != 1, "qos",
		"%d is not offered, as a bridge delivers at least once; use 1, or 0 for what need not be kept", r.QoS)
	report.when(r.Priority < 0 || r.Priority > priorityMax, "priority",
		"%d is out of range; use 0 (the default) to %d (the most urgent)", r.Priority, priorityMax)
	report.when(r.TTL < 0, "ttl", `must not be negative; use a time such as "1h", or remove the key`)
	report.oneOf("stamp", cmp.Or(r.Stamp, stampProperty), stampProperty, stampPayload, stampNone)
	key, problem := r.topicProblem()
	report.when(problem != "", key, "%s", problem)
	return problem == ""
}

func (r *Rule) topicProblem() (key, problem string) {
	wholeTopic := func(prefix string) bool { return prefix != "" && !strings.HasSuffix(prefix, "/") }
	if r.Filter == "" && (!wholeTopic(r.LocalPrefix) || !wholeTopic(r.RemotePrefix)) {
		return "filter", `a rule needs a filter, such as "sensors/#"`
	}
	if err := topic.CheckFilter(r.Filter); err != nil && r.Filter != "" {
		return "filter", fmt.Sprintf("%q is not a topic filter: %v", r.Filter, err)
	}
	if strings.HasPrefix(r.LocalPrefix+r.Filter, "$share/") {
		return "filter", "a rule cannot be a shared subscription; remove $share/ and the group"
	}
	for _, prefix := range [...]struct{ key, text string }{{"local_prefix", r.LocalPrefix}, {"remote_prefix", r.RemotePrefix}} {
		if strings.ContainsAny(prefix.text, "+#") {
			return prefix.key, "a prefix cannot hold wildcards; move them to the filter"
		}
		if err := topic.CheckFilter(prefix.text + r.Filter); err != nil {
			return prefix.key, fmt.Sprintf(`with the filter it makes %q: %v; end the prefix with "/"`, prefix.text+r.Filter, err)
		}
	}
	if r.RemoteTopic != "" && r.RemotePrefix != "" {
		return "remote_topic", "it replaces the whole topic, so remote_prefix would do nothing; remove one of them"
	}
	if err := topic.CheckName(r.RemoteTopic); err != nil && r.RemoteTopic != "" {
		return "remote_topic", fmt.Sprintf("%v; give one topic without wildcards", err)
	}
	return "", ""
}

func (r *Rule) checkOutbound(report reporter, p *plan) {
	report.when(r.Unbatch, "unbatch", "only in rules use this key; an out rule takes batch")
	report.when(r.Summary != 0 && (r.Summary < time.Second || upstream.Day%r.Summary != 0), "summary",
		`%v does not fit the clock; use 1s or more that divides a day, such as "1m" or "15m"`, r.Summary)
	if r.Batch != 0 {
		report.upToADay("batch", r.Batch)
	}
	route := outRoute(*r, &p.preset)
	if wait := r.Batch + r.Summary; wait > 0 && !route.Upgrade {
		report("qos", "batch and summary gather their messages in the spool; remove qos and queue_qos0")
	} else if r.TTL > 0 && r.TTL <= wait {
		report("ttl", fmt.Sprintf("messages would expire while they wait %v for their batch or summary; raise it", wait))
	}
	for key, value := range map[string]string{"batch_topic": r.BatchTopic, "compression": r.Compression} {
		if value != "" && r.Batch == 0 {
			report(key, `this key does nothing without batch; add batch = "5m", or remove it`)
		} else if value != "" && route.Telemetry {
			report(key, "ThingsBoard takes a batch as a plain array on its telemetry topic; remove this key")
		}
	}
	switch {
	case route.BatchTopic == "":
	case p.Preset == cloud.ThingsBoard:
		report("batch", `ThingsBoard takes batches only of telemetry with its time; remove this key, or the rule's stamp and upstream topic`)
	case topic.CheckName(route.BatchTopic) != nil:
		report.oneTopic("batch_topic", route.BatchTopic)
	case slices.Contains(p.ReservedTopics, route.BatchTopic):
		report("batch_topic", "[fleet] uses this topic; choose another")
	default:
		report.oneOf("compression", route.Compression, batch.Gzip, batch.Zstd, batch.None)
	}
}

func (r *Rule) checkInbound(report reporter) {
	outOnly := func(key string, set bool) { report.when(set, key, "only out rules use this key; remove it") }
	outOnly("priority", r.Priority != 0)
	outOnly("remote_topic", r.RemoteTopic != "")
	outOnly("queue_qos0", r.QueueQoS0 != nil)
	outOnly("summary", r.Summary != 0)
	outOnly("batch", r.Batch != 0)
	outOnly("batch_topic", r.BatchTopic != "")
	outOnly("compression", r.Compression != "")
	report.when(r.Stamp == stampPayload || r.Stamp != "" && !r.Unbatch, "stamp",
		`an in rule takes this key only with unbatch, as "property" or "none"; remove it`)
	report.when(isStatus(r.LocalPrefix+r.Filter), "filter",
		`local topics under $SYS are the broker's own; add a local_prefix such as "upstream/"`)
}

func (p *plan) checkLogin(report reporter) {
	hasPassword := p.Password != "" || p.PasswordFile != ""
	switch {
	case p.Password != "" && p.PasswordFile != "":
		report("password_file", "password is set too; remove one of them")
	case hasPassword && p.Username == "" && p.Preset != cloud.AzureIoTHub:
		report("username", "a password needs a username; add one")
	case max(len(p.ClientID), len(p.Username), len(p.password)) > mqtt.MaxStringBytes:
		report("name", fmt.Sprintf("client_id, username and password may each have %d bytes; shorten them", mqtt.MaxStringBytes))
	}
	report.when(p.CertFile != "" && p.KeyFile == "", "cert_file", "a certificate needs its key; add key_file")
	report.when(p.CertFile == "" && p.KeyFile != "", "key_file", "a key needs its certificate; add cert_file")
	report.when(!p.VerifyName && p.CAFile == "", "verify_name",
		"any public certificate would then do; set ca_file to a private authority, or remove this key")
	secure := slices.ContainsFunc(p.endpoints, func(e upstream.Endpoint) bool { return e.Secure })
	report.when(len(p.endpoints) > 0 && !secure && p.CAFile+p.CertFile != "", "urls",
		"ca_file or cert_file is set, but no URL uses TLS; use mqtts or wss")
	p.checkPresetLogin(report, hasPassword)
}

func (p *plan) checkPresetLogin(report reporter, hasPassword bool) {
	needs := func(what string, present bool) {
		report.when(!present, "preset", "%s needs %s; add that to this bridge", p.Preset, what)
	}
	hasCert := p.CertFile != ""
	switch p.Preset {
	case cloud.AWSIoT:
		needs("cert_file and key_file, or a username for a custom authorizer", hasCert || p.Username != "")
		report.when(len(p.ClientID) > 128, "client_id", "aws-iot takes at most 128 bytes; shorten it")
	case cloud.AzureEventGrid:
		needs("cert_file and key_file", hasCert)
		needs("the client's authentication name as username", p.Username != "")
	case cloud.AzureIoTHub:
		needs("the device's key as password or password_file, or cert_file and key_file", hasCert || hasPassword)
		if err := p.checkPassword(p.Password); err != nil {
			report("preset", err.Error())
		}
	case cloud.HiveMQCloud:
		needs("username and password", hasCert || hasPassword)
	case cloud.ThingsBoard:
		needs("the device's access token as username, or cert_file and key_file", hasCert || p.Username != "")
	}
}

// Notes returns warnings about settings that are valid but may surprise,
// above all about what will not be kept.
func (s *Settings) Notes() []string {
	var notes []string
	note := func(format string, args ...any) {
		notes = append(notes, fmt.Sprintf("bridge %q: ", s.Name)+fmt.Sprintf(format, args...))
	}
	p := s.outline()
	for i, r := range p.out {
		switch first := p.out[:i].Cover(r.Filter); {
		case first != nil:
			note("the out rule for %q is never used, as the one for %q takes all its messages", r.Filter, first.Filter)
		case r.QoS == 0:
			note("messages on %q are not kept while the link is down; set qos = 1 to spool them", r.Filter)
		case !r.Upgrade:
			note("QoS 0 messages on %q are not kept while the link is down; remove queue_qos0 to spool them", r.Filter)
		case r.TTL > 0:
			note("messages on %q are dropped once they are %v old (ttl)", r.Filter, r.TTL)
		}
		if r.BatchTopic != "" && !batch.MayHold(r.BatchTopic, r.Rename(r.Filter)) {
			note("unbatch would refuse the batches on %q, as their topics %q are not beside or below it", r.BatchTopic, r.Rename(r.Filter))
		}
	}
	if s.MaxQueuedBytes > 0 && s.WhenFull > 0 && s.WhenFull != edge.Reject {
		note(`messages are dropped once the spool holds max_queued_bytes; when_full = "reject" refuses the publisher instead`)
	}
	if s.TryPrivate != nil && !*s.TryPrivate && slices.ContainsFunc(p.in, p.wouldEcho) {
		note("without No Local the upstream sends back what matches rules of both directions, so local subscribers get it twice")
	}
	if kept := p.sessionKept(new(mqtt.Connack)); kept > 0 && len(s.In) > 0 {
		note("%s keeps messages for the in rules through an outage of only %v, unless that is raised in the account", s.Preset, kept)
	}
	if len(s.In) > 0 && p.cleanStart() {
		note("with clean_start, the upstream keeps nothing for the in rules while the link is down")
	}
	if (s.Password+s.PasswordFile != "" || s.UsernameIsSecret()) && slices.ContainsFunc(s.URLs, exposed) {
		note("the password crosses the network unencrypted; use mqtts or wss")
	}
	return notes
}

// exposed reports whether a URL leads off this machine without TLS.
func exposed(raw string) bool {
	e, err := upstream.ParseEndpoint(raw)
	if err != nil || e.Secure || e.URL.Hostname() == "localhost" {
		return false
	}
	ip, err := netip.ParseAddr(e.URL.Hostname())
	return err != nil || !ip.IsLoopback()
}
