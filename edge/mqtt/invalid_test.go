package mqtt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type violation struct {
	clause  string
	version Version
	wire    string
	want    Reason
}

func violations() []violation {
	return []violation{
		{"2.1.2 type 0", V5, "00", MalformedPacket},
		{"1.5.5 five length bytes", V311, "30 80808080", MalformedPacket},
		{"MQTT-1.5.5-1 padded remaining length", V5, "30 8400 'a 00", MalformedPacket},
		{"MQTT-1.5.5-1 padded CONNECT length", V5, "10 8d00 'MQTT 05 02 0000 00 '", MalformedPacket},
		{"MQTT-1.5.5-1 padded property length", V5, "30 ['a 8000]", MalformedPacket},
		{"MQTT-1.5.5-1 padded property identifier", V5, "30 ['a [8100 01]]", MalformedPacket},
		{"MQTT-1.5.5-1 padded subscription identifier", V5, "82 [0001 [0b 8100] 'a 00]", MalformedPacket},
		{"MQTT-2.2.2-1 no property length", V5, "30 ['a]", MalformedPacket},
		{"2.2.2.1 properties overrun the packet", V5, "30 ['a 05 0101]", MalformedPacket},
		{"2.2.2.1 a value overruns the properties", V5, "30 ['a [02 0000] 0000]", MalformedPacket},
		{"MQTT-2.2.1-3 PUBLISH id 0", V311, "32 ['a 0000]", ProtocolError},
		{"MQTT-2.2.1-3 SUBSCRIBE id 0", V5, "82 [0000 [] 'a 00]", ProtocolError},
		{"MQTT-2.2.1-3 UNSUBSCRIBE id 0", V311, "a2 [0000 'a]", ProtocolError},
		{"MQTT-2.2.1-5 PUBACK id 0", V5, "40 [0000]", ProtocolError},
		{"MQTT-2.2.1-6 SUBACK id 0", V311, "90 [0000 00]", ProtocolError},

		{"MQTT-3.1.2-1 protocol name", V5, "10 ['HTTP 04 02 0000 ']", ProtocolError},
		{"MQTT-3.1.2-2 level 6", V5, "10 ['MQTT 06]", UnsupportedProtocolVersion},
		{"MQTT-3.1.2-2 level 3 under the new name", V5, "10 ['MQTT 03 02 0000 'a]", UnsupportedProtocolVersion},
		{"MQTT-3.1.2-2 level 4 under the old name", V5, "10 ['MQIsdp 04 02 0000 'a]", UnsupportedProtocolVersion},
		{"MQTT-3.1.2-2 try_private in MQTT 5", V5, "10 ['MQTT 85 02 0000 [] ']", UnsupportedProtocolVersion},
		{"MQTT-3.1.2-3 reserved flag", V311, "10 ['MQTT 04 03 0000 ']", MalformedPacket},
		{"MQTT-3.1.2-9 will flag without a will", V5, "10 ['MQTT 05 06 0000 [] ']", MalformedPacket},
		{"MQTT-3.1.2-11 will QoS without a will", V5, "10 ['MQTT 05 0a 0000 [] ']", MalformedPacket},
		{"MQTT-3.1.2-12 will QoS 3", V311, "10 ['MQTT 04 1e 0000 ' 'a ']", MalformedPacket},
		{"MQTT-3.1.2-13 will retain without a will", V311, "10 ['MQTT 04 22 0000 ']", MalformedPacket},
		{"MQTT-3.1.2-16 user without its flag", V5, "10 ['MQTT 05 02 0000 [] ' 'u]", MalformedPacket},
		{"MQTT-3.1.2-17 user flag without a user", V311, "10 ['MQTT 04 82 0000 ']", MalformedPacket},
		{"MQTT-3.1.2-19 password flag without a password", V5, "10 ['MQTT 05 c2 0000 [] ' 'u]", MalformedPacket},
		{"MQTT-3.1.2-22 of 3.1.1 password without user", V311, "10 ['MQTT 04 42 0000 ' 'p]", MalformedPacket},
		{"3.1.2.11.10 authentication data alone", V5, "10 ['MQTT 05 02 0000 [16 'd] ']", ProtocolError},
		{"MQTT-4.7.3-1 empty will topic", V311, "10 ['MQTT 04 06 0000 ' ' ']", ProtocolError},
		{"MQTT-4.7.0-1 wildcard in the will topic", V311, "10 ['MQTT 04 06 0000 ' 'a/# ']", ProtocolError},

		{"MQTT-3.2.2-1 reserved flags", V311, "20 [02 00]", MalformedPacket},
		{"MQTT-3.2.2-6 refusal with a session", V5, "20 [01 87 []]", ProtocolError},
		{"MQTT-3.2.2-8 unknown code", V5, "20 [00 01 []]", ProtocolError},
		{"3.2.2.3 of 3.1.1 unknown code", V311, "20 [00 06]", ProtocolError},
		{"3.2.2.3.1 no property length", V5, "20 [00 00]", MalformedPacket},

		{"MQTT-3.3.1-2 DUP at QoS 0", V311, "38 ['a]", MalformedPacket},
		{"MQTT-3.3.1-4 QoS 3", V31, "36", MalformedPacket},
		{"MQTT-3.3.2-2 + in the topic", V311, "30 ['a+b]", ProtocolError},
		{"MQTT-3.3.2-2 # in the topic", V5, "30 ['é/# []]", ProtocolError},
		{"MQTT-4.7.3-1 empty topic", V311, "30 [']", ProtocolError},
		{"3.3.2.1 empty topic without alias", V5, "30 [' []]", ProtocolError},
		{"MQTT-3.3.2-8 alias 0", V5, "30 ['a [23 0000]]", TopicAliasInvalid},
		{"MQTT-3.3.2-14 wildcard in the response topic", V5, "30 ['a [08 '+]]", ProtocolError},
		{"MQTT-4.7.3-1 empty response topic", V5, "30 ['a [08 ']]", ProtocolError},
		{"3.3.2.2 no packet identifier", V311, "32 ['a]", MalformedPacket},
		{"3.4.1 of 3.1.1 PUBACK with a reason", V311, "40 [0001 00]", MalformedPacket},
		{"3.4.3 PUBACK with a payload", V5, "40 [0001 00 [] 00]", MalformedPacket},

		{"MQTT-3.8.3-2 empty SUBSCRIBE", V5, "82 [0001 []]", ProtocolError},
		{"MQTT-3.8.3-3 of 3.1.1 empty SUBSCRIBE", V311, "82 [0001]", ProtocolError},
		{"3.8.3 no options", V311, "82 [0001 'a]", MalformedPacket},
		{"MQTT-3-8.3-4 of 3.1.1 QoS 3", V311, "82 [0001 'a 03]", MalformedPacket},
		{"MQTT-3-8.3-4 of 3.1.1 reserved bits", V311, "82 [0001 'a 04]", MalformedPacket},
		{"MQTT-3.8.3-4 No Local when shared", V5, "82 [0001 [] '$share/g/a 04]", ProtocolError},
		{"MQTT-3.8.3-5 reserved bits", V5, "82 [0001 [] 'a 40]", MalformedPacket},
		{"3.8.3.1 QoS 3", V5, "82 [0001 [] 'a 03]", ProtocolError},
		{"3.8.3.1 Retain Handling 3", V5, "82 [0001 [] 'a 30]", ProtocolError},
		{"3.9.3 empty SUBACK", V311, "90 [0001]", ProtocolError},
		{"MQTT-3.9.3-2 unknown code", V5, "90 [0001 [] 03]", ProtocolError},
		{"MQTT-3.10.3-2 empty UNSUBSCRIBE", V5, "a2 [0001 []]", ProtocolError},
		{"MQTT-3.11.3-2 unknown code", V5, "b0 [0001 [] 01]", ProtocolError},
		{"3.11.3 of 3.1.1 UNSUBACK with a payload", V311, "b0 [0001 00]", MalformedPacket},
		{"3.12.3 PINGREQ with a body", V311, "c0 01", MalformedPacket},
		{"3.14.3 of 3.1.1 DISCONNECT with a body", V311, "e0 [00]", MalformedPacket},
		{"MQTT-3.14.2-1 unknown code", V5, "e0 [01]", ProtocolError},
	}
}

func (c violation) check(t *testing.T) {
	t.Helper()
	if _, err := decode(c.version, wire(c.wire)); reasonOf(err) != c.want {
		t.Errorf("%s: %s gave %v, want %v", c.clause, c.wire, err, c.want)
	}
}

func TestViolations(t *testing.T) {
	for _, c := range violations() {
		c.check(t)
	}
}

func TestReservedFlags(t *testing.T) {
	for _, c := range canonical() {
		first, want := wire(c.wire)[0], MalformedPacket
		if c.version == V31 {
			want = Success // It reserves none.
		}
		for flip := byte(1); flip < 16 && Type(first>>4) != TypePublish; flip++ {
			violation{"MQTT-2.1.3-1", c.version, fmt.Sprintf("%02x", first^flip) + c.wire[2:], want}.check(t)
		}
	}
}

func TestEveryStringIsChecked(t *testing.T) {
	for _, place := range []string{
		"10 ['MQTT 05 00 0000 [] %s]", "10 ['MQTT 05 80 0000 [] ' %s]", "10 ['MQTT 05 04 0000 [] ' [] %s ']",
		"10 ['MQTT 05 00 0000 [15 %s] ']", "20 [00 00 [12 %s]]", "30 [%s []]", "30 ['a [03 %s]]", "30 ['a [08 %s]]",
		"30 ['a [26 %s 'v]]", "30 ['a [26 'k %s]]", "40 [0001 00 [1f %s]]", "82 [0001 [] %s 00]", "a2 [0001 [] %s]",
	} {
		for _, c := range []violation{
			{"1.5.4 four bytes and a control character", V5, "0005 f0aa9b94 01", Success},
			{"MQTT-1.5.4-1 stray byte", V5, "0001 ff", MalformedPacket},
			{"MQTT-1.5.4-1 surrogate", V5, "0003 eda080", MalformedPacket},
			{"MQTT-1.5.4-1 overlong", V5, "0002 c080", MalformedPacket},
			{"MQTT-1.5.4-2 U+0000", V5, "0002 6100", MalformedPacket},
			{"1.5.4 longer than the packet", V5, "0100 61", MalformedPacket},
		} {
			c.wire = fmt.Sprintf(place, c.wire)
			c.check(t)
		}
	}
}

// TestPropertyTable tries every identifier in every list against table 2-4.
func TestPropertyTable(t *testing.T) {
	lists := map[string]string{
		"connect": "10 ['MQTT 05 00 0000 [%s] ']", "will": "10 ['MQTT 05 04 0000 [] ' [%s] 'a ']", "connack": "20 [00 00 [%s]]",
		"publish": "30 ['a [%s]]", "ack": "50 [0001 00 [%s]]", "subscribe": "82 [0001 [%s] 'a 00]",
		"suback": "90 [0001 [%s] 00]", "unsubscribe": "a2 [0001 [%s] 'a]", "disconnect": "e0 [00 [%s]]",
	}
	table := map[int]struct{ value, outOfRange, where string }{
		1: {"01", "02", "publish will"}, 2: {"00000001", "", "publish will"}, 3: {"'t", "", "publish will"},
		8: {"'t", "", "publish will"}, 9: {"0001 00", "", "publish will"}, 11: {"01", "00", "publish subscribe"},
		17: {"00000001", "", "connect connack disconnect"}, 18: {"'t", "", "connack"}, 19: {"0001", "", "connack"},
		21: {"'t", "", "connect connack"}, 22: {"0001 ff 15 'm", "", "connect connack"}, 23: {"01", "02", "connect"},
		24: {"00000001", "", "will"}, 25: {"01", "02", "connect"}, 26: {"'t", "", "connack"},
		28: {"'t", "", "connack disconnect"}, 31: {"'t", "", "connack ack suback disconnect"},
		33: {"0001", "0000", "connect connack"}, 34: {"0000", "", "connect connack"}, 35: {"0001", "", "publish"},
		36: {"01", "02", "connack"}, 37: {"01", "02", "connack"}, 39: {"00000001", "00000000", "connect connack"},
		38: {"'k 'v", "", "connect will connack publish ack subscribe suback unsubscribe disconnect"},
		40: {"01", "02", "connack"}, 41: {"01", "02", "connack"}, 42: {"01", "02", "connack"},
	}
	for list, format := range lists {
		for id := range 256 {
			row := table[id]
			try := func(what, properties string, want Reason) {
				violation{what + " in " + list, V5, fmt.Sprintf(format, properties), want}.check(t)
			}
			once := fmt.Sprintf("%02x %s ", id, row.value)
			if !slices.Contains(strings.Fields(row.where), list) {
				try("2.2.2.2 misplaced", once, MalformedPacket)
				continue
			}
			try("allowed", once, Success)
			try("without a value", once[:2], MalformedPacket)
			if id == 38 || id == 11 && list == "publish" {
				try("repeatable", once+once, Success)
			} else {
				try("repeated", once+once, ProtocolError)
			}
			if row.outOfRange != "" {
				try("out of range", once[:3]+row.outOfRange, ProtocolError)
			}
		}
	}
}

func TestFailedConnectKeepsItsVersion(t *testing.T) {
	for spelling, want := range map[string]Version{
		"10 ['MQTT 05]": V5, "10 ['MQTT 04 01]": V311, "10 ['MQIsdp 83]": V31, "10 ['MQTT 07]": 0, "10 ['SMTP 05]": 0, "10 []": 0,
	} {
		if p, err := decode(0, wire(spelling)); err == nil || p.(*connect).Version != want {
			t.Errorf("%s: got %+v, %v; want version %v and an error", spelling, p, err, want)
		}
	}
}

func TestBodyMustMatchHeader(t *testing.T) {
	var p Publish
	if err := p.Decode(V311, Header{Type: TypePublish, Length: 9, Size: 2}, wire("'a")); reasonOf(err) != MalformedPacket {
		t.Errorf("got %v", err)
	}
}

func TestFiltersAreBounded(t *testing.T) {
	for count, want := range map[int]Reason{maxFilters: Success, maxFilters + 1: QuotaExceeded} {
		for _, p := range []packet{&Subscribe{1, 0, make([]Subscription, count)}, &Unsubscribe{1, make([]string, count)}} {
			if _, err := decode(V5, p.Append(nil, V5)); reasonOf(err) != want {
				t.Errorf("%T with %d filters: %v", p, count, err)
			}
		}
	}
}
