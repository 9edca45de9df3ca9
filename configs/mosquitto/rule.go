package mosquitto

import (
	"cmp"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// mostRules is all that a bridge may have.
const mostRules = 1000

// A rule is one direction of a topic line.
type rule struct {
	source        *option
	direction     string
	pattern       string
	local, remote string // prefixes
	qos           int64
	// spoolsQoS0 keeps what was published at QoS 0 through an outage.
	spoolsQoS0 bool
}

// filter is what the rule matches on the side that its messages come from.
func (r rule) filter() string {
	if r.direction == "in" {
		return r.remote + r.pattern
	}
	return r.local + r.pattern
}

func (r rule) overlaps(other rule) bool {
	valid := topic.CheckFilter(r.filter()) == nil && topic.CheckFilter(other.filter()) == nil
	return valid && r.direction == other.direction && topic.Overlap(r.filter(), other.filter())
}

// rules returns a bridge's rules in the order that gives Mosquitto's result.
//
// In Limpet the first rule that matches decides everything. In Mosquitto the first
// that has a prefix names a message, and any that asks for QoS 1 gets it.
func (t *translation) rules(connection *option, lines []*option) (ordered []rule) {
	if len(lines) == 0 || len(lines) > mostRules {
		t.refuse(connection, "1 to 1000 topic lines below it")
		return nil
	}
	var renaming, plain []rule
	for _, o := range lines {
		for _, r := range t.parseRule(o) {
			if r.local+r.remote != "" {
				renaming = append(renaming, r)
			} else {
				plain = append(plain, r)
			}
		}
	}
	for _, r := range slices.Concat(renaming, plain) {
		place := slices.IndexFunc(ordered, func(earlier rule) bool { return earlier.qos < r.qos && earlier.overlaps(r) })
		if place < 0 {
			place = len(ordered)
		}
		renamesOtherwise := func(passed rule) bool {
			return passed.overlaps(r) && (passed.local != r.local || passed.remote != r.remote)
		}
		if slices.ContainsFunc(ordered[place:], renamesOtherwise) {
			r.source.block("another topic line renames some of its messages, at a lower QoS; give the two the same QoS or the same prefixes")
		}
		ordered = slices.Insert(ordered, place, r)
	}
	return ordered
}

// parseRule reads "topic PATTERN [DIRECTION [QOS [LOCAL-PREFIX REMOTE-PREFIX]]]".
func (t *translation) parseRule(o *option) (rules []rule) {
	words := []string{"", "out", "0", "", ""}
	copy(words, topicWords(o.value))
	direction := strings.ToLower(words[1])
	if o.value == "" || !isOneOf(direction, "out in both") || !isOneOf(words[2], "0 1 2") {
		t.refuse(o, "a pattern, then optionally out, in or both, a QoS, and two prefixes")
		return nil
	}
	r := rule{source: o, pattern: words[0], local: words[3], remote: words[4], qos: 1}
	switch words[2] {
	case "0":
		r.qos = 0
	case "2":
		o.note = "QoS 2 became 1: nothing is lost, but a message may cross twice"
	}
	if direction != "in" {
		out := r
		out.direction = "out"
		if t.queuesQoS0() {
			out.qos = 1
			out.spoolsQoS0 = true
		}
		if out.qos != r.qos {
			o.note = "sent at QoS 1, which is how Limpet keeps messages through an outage, as queue_qos0_messages asks"
		}
		rules = append(rules, out)
	}
	if direction != "out" {
		r.direction = "in"
		rules = append(rules, r)
	}
	return rules
}

// topicWords splits at spaces outside double quotes, and stops at a comment
// after the first word, which may itself be #.
func topicWords(value string) (words []string) {
	for value != "" && (len(words) == 0 || value[0] != '#') {
		var word string
		if rest, quoted := strings.CutPrefix(value, `"`); quoted {
			word, value, _ = strings.Cut(rest, `"`)
			value = strings.TrimSpace(value)
		} else {
			word, value = cutWord(value)
		}
		words = append(words, word)
	}
	return words
}

func (t *translation) writeRules(rules []rule, keepsRetain bool) {
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(b.direction, a.direction) })
	for _, r := range rules {
		t.begin("[[bridge."+r.direction+"]]", r.source)
		t.setText("filter", r.pattern)
		t.setNumber("qos", r.qos)
		if r.local != "" {
			t.setText("local_prefix", r.local)
		}
		if r.remote != "" {
			t.setText("remote_prefix", r.remote)
		}
		if r.direction == "out" && r.qos == 1 {
			t.setBool("queue_qos0", r.spoolsQoS0)
		}
		if r.direction == "out" && !keepsRetain {
			t.setBool("retain", false)
		}
	}
}
