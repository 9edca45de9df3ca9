package mqtt

import (
	"bytes"
	"testing"
)

type example struct {
	clause  string
	version Version
	wire    string
	packet  packet
}

// canonical holds packets with exactly the bytes that Append writes for them.
func canonical() []example {
	a := []byte("a")
	return []example{
		{"3.1 CONNECT in 3.1", V31, "10 ['MQIsdp 03 02 003c 'id]",
			&connect{Connect{Version: V31, ClientID: "id", CleanStart: true, KeepAlive: 60}}},
		{"try_private", V311, "10 ['MQTT 84 00 0000 ']", &connect{Connect{Version: V311, Bridge: true}}},
		{"MQTT-3.1.3-1 order of the payload", V311, "10 ['MQTT 04 f4 0000 'id 'a 'bye 'u 0002 00ff]",
			&connect{Connect{Version: V311, ClientID: "id", User: "u", HasUser: true, Password: []byte{0, 0xff}, HasPassword: true,
				Will: &Will{Publish: Publish{Topic: a, Payload: []byte("bye"), QoS: 2, Retain: true}}}}},
		{"3.1.2.9 password without user", V5, "10 ['MQTT 05 40 0000 [] ' 'a]", &connect{Connect{Version: V5, Password: a, HasPassword: true}}},
		{"3.1.2.11 CONNECT properties", V5, "10 ['MQTT 05 00 0000 [11 ffffffff 15 'm 21 0002 27 00000003 22 0004] ']",
			&connect{Connect{Version: V5, SessionExpiry: 1<<32 - 1, AuthMethod: "m", HasAuthMethod: true,
				ReceiveMaximum: 2, MaxPacketSize: 3, TopicAliasMaximum: 4}}},
		{"3.1.3.2 will properties", V5, "10 ['MQTT 05 04 0000 [] ' [18 00000005 02 00000006 03 't] 'a ']",
			&connect{Connect{Version: V5, Will: &Will{Publish{Topic: a, Expiry: 6, HasExpiry: true, Properties: wire("03 't")}, 5}}}},

		{"3.2.2.1.1 session present", V311, "20 [01 00]", &Connack{SessionPresent: true}},
		{"3.2.2.3 of 3.1.1 return code", V311, "20 [00 04]", &Connack{Reason: BadUserNameOrPassword}},
		{"3.2.2.2 refusal", V5, "20 [00 8c [1f 'no]]", &Connack{Reason: BadAuthenticationMethod, ReasonString: "no"}},
		{"3.2.2.3 CONNACK properties", V5, "20 [00 00 [11 00000000 13 0000 12 'id 21 0001 27 00000002 22 0003 2400 2500 2800 2900 2a00]]",
			&Connack{SessionExpiry: new(uint32(0)), ServerKeepAlive: new(uint16(0)), AssignedClientID: "id", ReceiveMaximum: 1,
				MaxPacketSize: 2, TopicAliasMaximum: 3, MaxQoS: new(byte(0)), RetainUnavailable: true, WildcardsUnavailable: true,
				SubscriptionIDsUnavailable: true, SharedUnavailable: true}},

		{"3.3.3 empty payload", V311, "31 ['a]", &Publish{Topic: a, Retain: true}},
		{"3.3.1 flags", V311, "3c ['a 0102 61]", &Publish{Topic: a, Payload: a, QoS: 2, Dup: true, PacketID: 258}},
		{"MQTT-1.5.4-3 U+FEFF stays", V5, "30 [0003 efbbbf []]", &Publish{Topic: []byte("\ufeff")}},
		{"3.3.2.3.4 alias alone", V5, "30 [' [23 0007]]", &Publish{TopicAlias: 7}},
		{"3.3.2.3 PUBLISH properties", V5, "32 ['a 0001 [02 00000000 26 'k 'v 26 'k 'v 0101 0b 01 0b ffffff7f] 61]",
			&Publish{Topic: a, Payload: a, QoS: 1, PacketID: 1, HasExpiry: true,
				Properties: wire("26 'k 'v 26 'k 'v 0101"), SubscriptionIDs: []uint32{1, 1<<28 - 1}}},

		{"3.4.2.1 success is left out", V5, "40 [0001]", &Ack{TypePuback, 1, Success}},
		{"3.5.2.1 PUBREC reason", V5, "50 [0001 97]", &Ack{TypePubrec, 1, QuotaExceeded}},
		{"MQTT-3.6.1-1 PUBREL flags", V311, "62 [ffff]", &Ack{TypePubrel, 65535, Success}},
		{"a code that PUBCOMP does not have", V5, "70 [0001 ee]", &Ack{TypePubcomp, 1, 0xee}},

		{"3.8.3 of 3.1.1", V311, "82 [0001 'a/# 01 '+ 02]", &Subscribe{1, 0, []Subscription{{Filter: "a/#", QoS: 1}, {Filter: "+", QoS: 2}}}},
		{"3.8.3.1 options", V5, "82 [0001 [0b 8001] 'a 2d]", &Subscribe{1, 128, []Subscription{{"a", 1, true, true, 2}}}},
		{"3.9.3 SUBACK", V5, "90 [0001 [] 02 87]", &Suback{TypeSuback, 1, []Reason{GrantedQoS2, NotAuthorized}}},
		{"3.10.3 UNSUBSCRIBE", V5, "a2 [0001 [] 'a 'b]", &Unsubscribe{1, []string{"a", "b"}}},
		{"3.11 of 3.1.1", V311, "b0 [0001]", &Suback{Type: TypeUnsuback, PacketID: 1}},
		{"3.11.3 UNSUBACK", V5, "b0 [0001 [] 00 11]", &Suback{TypeUnsuback, 1, []Reason{Success, NoSubscriptionExisted}}},

		{"3.12 PINGREQ", V5, "c0 []", &ping{TypePingreq}},
		{"3.13 PINGRESP", V31, "d0 []", &ping{TypePingresp}},
		{"3.14.2.1 normal", V5, "e0 []", &Disconnect{}},
		{"3.14.2.2 DISCONNECT properties", V5, "e0 [04 [11 00000009 1f 'x]]", &Disconnect{DisconnectWithWill, new(uint32(9)), "x"}},
	}
}

// tolerated holds other spellings that must be understood.
func tolerated() []example {
	a := []byte("a")
	return []example{
		{"3.1 ignores unused connect flags", V31, "10 ['MQIsdp 03 39 0000 'id]", &connect{Connect{Version: V31, ClientID: "id"}}},
		{"3.1 may omit announced credentials", V31, "10 ['MQIsdp 03 c0 0000 'id]", &connect{Connect{Version: V31, ClientID: "id"}}},
		{"3.1 does not use the CONNACK flags", V31, "20 [ff 00]", &Connack{}},
		{"3.1 ignores DUP at QoS 0", V31, "38 ['a]", &Publish{Topic: a}},
		{"3.1 resends PUBREL with DUP", V31, "6a [0001]", &Ack{Type: TypePubrel, PacketID: 1}},
		{"3.1 resends SUBSCRIBE with DUP", V31, "8a [0001 'a 00]", &Subscribe{1, 0, []Subscription{{Filter: "a"}}}},
		{"3.1.1 allows a padded length", V311, "30 8300 'a", &Publish{Topic: a}},
		{"an old server refuses MQTT 5", V5, "20 [00 01]", &Connack{Reason: UnsupportedProtocolVersion}},
		{"a refusal without a property length", V5, "20 [00 87]", &Connack{Reason: NotAuthorized}},
		{"3.1.2.11 unused properties", V5, "10 ['MQTT 05 00 0000 [1701 1900 26 'k 'v] ']", &connect{Connect{Version: V5}}},
		{"3.2.2.3 defaults spelled out", V5, "20 [00 00 [2501 2801 2901 2a01 1a 'r 1c 's]]", &Connack{}},
		{"MQTT-3.3.2-18 order survives what lies between", V5, "30 ['a [26 'k '1 23 0001 03 't 02 00000002 26 'k '2 09 'c]]",
			&Publish{Topic: a, TopicAlias: 1, Expiry: 2, HasExpiry: true, Properties: wire("26 'k '1 03 't 26 'k '2 09 'c")}},
		{"3.4.2.2 PUBACK properties", V5, "40 [0001 10 [1f 'x 26 'k 'v]]", &Ack{TypePuback, 1, NoMatchingSubscribers}},
		{"3.14.2.2.1 no property length", V5, "e0 [8e]", &Disconnect{Reason: SessionTakenOver}},
	}
}

// downgraded holds what MQTT 3 or the standard has no room for.
func downgraded() []example {
	return []example{
		{"3.1 has no session present", V31, "20 [00 00]", &Connack{SessionPresent: true}},
		{"MQTT-3.2.2-6 a refusal has no session", V5, "20 [00 87 []]", &Connack{SessionPresent: true, Reason: NotAuthorized}},
		{"MQTT-3.1.2-2 unknown level", 0, "20 [00 01]", &Connack{Reason: UnsupportedProtocolVersion}},
		{"quota is unavailability", V311, "20 [00 03]", &Connack{Reason: QuotaExceeded, ReasonString: "x"}},
		{"a ban is a lack of authority", V311, "20 [00 05]", &Connack{Reason: Banned}},
		{"3.2.2.3.4 QoS 2 is not stated", V5, "20 [00 00 []]", &Connack{MaxQoS: new(byte(2))}},
		{"MQTT-3.1.2-22 of 3.1.1", V311, "10 ['MQTT 04 c0 0000 ' ' ']", &connect{Connect{Version: V311, HasPassword: true}}},
		{"MQTT-3.3.1-2 no DUP at QoS 0", V311, "30 ['a]", &Publish{Topic: []byte("a"), Dup: true, PacketID: 1, HasExpiry: true, Properties: wire("0101")}},
		{"PUBACK has no reason", V311, "40 [0001]", &Ack{TypePuback, 1, NotAuthorized}},
		{"SUBSCRIBE has only QoS", V311, "82 [0001 'a 01]", &Subscribe{1, 5, []Subscription{{"a", 1, true, true, 2}}}},
		{"MQTT-3.9.3-2 of 3.1.1", V311, "90 [0001 01 80]", &Suback{TypeSuback, 1, []Reason{GrantedQoS1, NotAuthorized}}},
		{"UNSUBACK has no reasons", V311, "b0 [0001]", &Suback{TypeUnsuback, 1, []Reason{Success}}},
		{"DISCONNECT is empty", V311, "e0 []", &Disconnect{Reason: ServerShuttingDown}},
		{"an overlong reason string", V5, "e0 [80 []]", &Disconnect{Reason: UnspecifiedError, ReasonString: string(make([]byte, 1<<16))}},
	}
}

func TestDecode(t *testing.T) {
	for _, c := range append(canonical(), tolerated()...) {
		data := wire(c.wire)
		if got, err := decode(c.version, data); err != nil || !same(got, c.packet) {
			t.Errorf("%s: got %+v, %v; want %+v", c.clause, got, err, c.packet)
		}
		if !bytes.Equal(data, wire(c.wire)) {
			t.Errorf("%s: Decode wrote to the body", c.clause)
		}
	}
}

func TestAppend(t *testing.T) {
	for _, c := range append(canonical(), downgraded()...) {
		if got, want := c.packet.Append([]byte{0xaa}, c.version), wire("aa "+c.wire); !bytes.Equal(got, want) {
			t.Errorf("%s: got %x, want %x", c.clause, got, want)
		}
	}
}

func TestDecodeOverwritesEverything(t *testing.T) {
	used := map[Type]packet{}
	for range 2 {
		for _, c := range append(canonical(), tolerated()...) {
			data := wire(c.wire)
			h, _, _ := ParseHeader(data)
			if used[h.Type] == nil {
				used[h.Type] = newPacket(h.Type)
			}
			if err := used[h.Type].Decode(c.version, h, data[h.Size:]); err != nil || !same(used[h.Type], c.packet) {
				t.Errorf("%s: got %+v, %v", c.clause, used[h.Type], err)
			}
		}
	}
}

func TestRemainingLengthAtEachBoundary(t *testing.T) {
	for spelling, length := range map[string]int{ // 1.5.5
		"00": 0, "7f": 127, "8001": 128, "ff7f": 16_383, "808001": 16_384,
		"ffff7f": 2_097_151, "80808001": 2_097_152, "ffffff7f": MaxBodyBytes,
	} {
		data := wire("30 " + spelling)
		for cut := range data {
			if _, complete, err := ParseHeader(data[:cut]); complete || err != nil {
				t.Errorf("%x: complete %v, %v", data[:cut], complete, err)
			}
		}
		if h, complete, err := ParseHeader(data); h != (Header{TypePublish, 0, length, len(data)}) || !complete || err != nil {
			t.Errorf("%x: got %+v, %v, %v", data, h, complete, err)
		}
		if got := appendVarint(nil, length); !bytes.Equal(got, data[1:]) || varintSize(length) != len(got) {
			t.Errorf("%d is written as %x", length, got)
		}
	}
}

func TestNames(t *testing.T) {
	for want, got := range map[string]string{
		"UNSUBACK": TypeUnsuback.String(), "packet type 16": Type(16).String(),
		"3.1": V31.String(), "3.1.1": V311.String(), "5": V5.String(), "level 6": Version(6).String(),
		"QoS not supported": QoSNotSupported.String(), "reason 0x03": Reason(3).String(), "reason 0xff": Reason(0xff).String(),
		"protocol error: why": (&Error{ProtocolError, "why"}).Error(),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
