package mqtt

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A drawer makes random valid packets of one version.
type drawer struct {
	*rapid.T
	version Version
}

func (d drawer) flag() bool         { return rapid.Bool().Draw(d.T, "flag") }
func (d drawer) upTo(n byte) byte   { return rapid.ByteMax(n).Draw(d.T, "small") }
func (d drawer) uint16() uint16     { return rapid.Uint16().Draw(d.T, "uint16") }
func (d drawer) uint32() uint32     { return rapid.Uint32().Draw(d.T, "uint32") }
func (d drawer) id() uint16         { return max(d.uint16(), 1) }
func (d drawer) varint() uint32     { return max(d.uint32()&MaxBodyBytes, 1) }
func (d drawer) failure() Reason    { return UnspecifiedError + Reason(d.upTo(0x7f)) }
func (d drawer) optional() bool     { return d.version == V5 && d.flag() }
func (d drawer) topicName() []byte  { return []byte("t" + d.text()) }
func (d drawer) binaryData() []byte { return bytes.Repeat([]byte{d.upTo(255)}, d.length()) }
func (d drawer) text() string       { return strings.Repeat(string("a /"[d.upTo(2)]), d.length()) + "é𪛔" }

// length straddles the sizes at which a variable byte integer grows.
func (d drawer) length() int { return []int{0, 100, 16_350}[d.upTo(2)] + int(d.upTo(40)) }

func (d drawer) properties() (p Properties) {
	if d.optional() {
		p = Properties{d.flag(), d.text(), string(d.topicName()), d.binaryData(), nil}
	}
	for d.optional() && len(p.User) < 3 {
		p.User = append(p.User, UserProperty{d.text(), d.text()})
	}
	return p
}

func (d drawer) message() Publish {
	properties := d.properties()
	p := Publish{Topic: d.topicName(), Payload: d.binaryData(), QoS: d.upTo(2), Retain: d.flag(), Properties: properties.Append(nil)}
	if d.optional() {
		p.Expiry, p.HasExpiry = d.uint32(), true
	}
	return p
}

func (d drawer) publish() packet {
	p := d.message()
	if p.QoS > 0 {
		p.PacketID, p.Dup = d.id(), d.flag()
	}
	if d.optional() {
		p.TopicAlias, p.SubscriptionIDs = d.uint16(), []uint32{d.varint(), d.varint()}
	}
	return &p
}

func (d drawer) connect() packet {
	p := Connect{Version: d.version, Bridge: d.version != V5 && d.flag(), ClientID: d.text(), CleanStart: d.flag(), KeepAlive: d.uint16()}
	if p.HasUser = d.flag(); p.HasUser {
		p.User = d.text()
	}
	if p.HasPassword = p.HasUser && d.flag() || d.optional(); p.HasPassword {
		p.Password = d.binaryData()
	}
	if d.flag() {
		if p.Will = (&Will{Publish: d.message()}); d.optional() {
			p.Will.Delay = d.uint32()
		}
	}
	if d.optional() {
		p.SessionExpiry, p.ReceiveMaximum, p.MaxPacketSize, p.TopicAliasMaximum = d.uint32(), d.uint16(), d.uint32(), d.uint16()
		p.AuthMethod, p.HasAuthMethod = d.text(), true
	}
	return &connect{p}
}

func (d drawer) connack() packet {
	if d.optional() {
		return &Connack{d.flag(), Success, d.text(), new(d.uint32()), new(d.uint16()), d.text(), d.uint16(), d.uint32(),
			d.uint16(), new(d.upTo(1)), d.flag(), d.flag(), d.flag(), d.flag()}
	}
	return &Connack{Reason: returnCodes[d.upTo(5)]}
}

func (d drawer) ack() packet {
	p := &Ack{Type: TypePuback + Type(d.upTo(3)), PacketID: d.id()}
	if d.optional() {
		p.Reason = d.failure()
	}
	return p
}

func (d drawer) subscribe() packet {
	p := &Subscribe{PacketID: d.id()}
	for range 1 + d.upTo(3) {
		s := Subscription{Filter: d.text(), QoS: d.upTo(2)}
		if d.optional() {
			p.ID, s.NoLocal, s.RetainAsPublished, s.RetainHandling = d.varint(), d.flag(), d.flag(), d.upTo(2)
		}
		p.Subscriptions = append(p.Subscriptions, s)
	}
	return p
}

func (d drawer) unsubscribe() packet { return &Unsubscribe{d.id(), []string{d.text(), d.text()}} }

func (d drawer) suback() packet {
	if d.optional() {
		return &Suback{TypeUnsuback, d.id(), []Reason{NoSubscriptionExisted, d.failure()}}
	}
	return &Suback{TypeSuback, d.id(), []Reason{Reason(d.upTo(2)), UnspecifiedError}}
}

func (d drawer) disconnect() packet {
	if d.optional() {
		return &Disconnect{d.failure(), new(d.uint32()), d.text()}
	}
	return &Disconnect{}
}

func TestRoundTrip(t *testing.T) {
	for name, draw := range map[string]func(drawer) packet{
		"connect": drawer.connect, "connack": drawer.connack, "publish": drawer.publish, "ack": drawer.ack,
		"subscribe": drawer.subscribe, "unsubscribe": drawer.unsubscribe, "suback": drawer.suback, "disconnect": drawer.disconnect,
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			for _, v := range []Version{V31, V311, V5} {
				checkRoundTrip(t, v, draw(drawer{t, v}))
			}
		}))
	}
}

func checkRoundTrip(t rapid.TB, v Version, p packet) {
	data := p.Append(nil, v)
	if got, err := decode(v, data); err != nil || !same(got, p) {
		t.Fatalf("version %v: %+v came back as %+v, %v", v, p, got, err)
	}
	if publish, ok := p.(*Publish); ok {
		if _, err := ParseProperties(publish.Properties); err != nil || publish.Size(v) != len(data) {
			t.Fatalf("Size %d for %d bytes, properties: %v", publish.Size(v), len(data), err)
		}
	}
}

func TestPropertiesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawer{t, V5}.properties()
		if got, err := ParseProperties(want.Append(nil)); err != nil || !same(got, want) {
			t.Fatalf("%+v came back as %+v, %v", want, got, err)
		}
	})
}

// FuzzDecode checks that any input is either refused with a reason or understood
// well enough to be written and read again.
func FuzzDecode(f *testing.F) {
	for _, c := range append(canonical(), tolerated()...) {
		data := wire(c.wire)
		f.Add(byte(c.version), data[0], data[2:])
	}
	for _, c := range violations() {
		data := wire(c.wire)
		f.Add(byte(c.version), data[0], data[min(2, len(data)):])
	}
	f.Fuzz(func(t *testing.T, level, first byte, body []byte) {
		v := V31 + Version(level%3)
		p, err := decode(v, append(appendVarint([]byte{first}, len(body)), body...))
		switch reason := reasonOf(err); {
		case err == nil && v != V5 && (Type(first>>4) == TypeConnack || Type(first>>4) == TypeSuback):
			// Codes of failure are narrowed on the first way out, and stable from then on.
			if p, err = decode(v, p.Append(nil, v)); err != nil {
				t.Fatal(err)
			}
			checkRoundTrip(t, v, p)
		case err == nil:
			checkRoundTrip(t, v, p)
		case reason == UnspecifiedError && Type(first>>4) != TypeAuth:
			t.Fatalf("refused without a reason: %v", err)
		}
	})
}

func FuzzParseHeader(f *testing.F) {
	f.Add(wire("30 ffffff7f 00"))
	f.Add(wire("c0 00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, complete, err := ParseHeader(data)
		if !complete && err == nil && len(data) > maxVarintSize {
			t.Fatal("still waiting after five bytes")
		}
		if !complete {
			return
		}
		again, enough, _ := ParseHeader(data[:h.Size])
		if _, early, err := ParseHeader(data[:h.Size-1]); early || err != nil || !enough || again != h || h.Length > MaxBodyBytes {
			t.Fatalf("%+v depends on where the input is cut", h)
		}
	})
}
