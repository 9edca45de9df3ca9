package home

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A wire is an MQTT 5 client that sends only what it is told to, so that it can
// stop in the middle of an exchange.
type wire struct {
	t       *testing.T
	conn    net.Conn
	unread  []byte
	resumed bool
}

func dial(t *testing.T, addr, clientID string) *wire {
	t.Helper()
	return connect(t, addr, mqtt.Connect{ClientID: clientID, SessionExpiry: 24 * 3600})
}

func connect(t *testing.T, addr string, hello mqtt.Connect) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	w := &wire{t: t, conn: conn}
	hello.Version = mqtt.V5
	w.write(hello.Append(nil))
	var ack mqtt.Connack
	header, body := w.read()
	if err := ack.Decode(mqtt.V5, header, body); err != nil || ack.Reason.Failed() {
		t.Fatalf("connect: %v, %v", ack.Reason, err)
	}
	w.resumed = ack.SessionPresent
	return w
}

func (w *wire) write(packet []byte) {
	w.t.Helper()
	_, err := w.conn.Write(packet)
	rig.Check(w.t, err)
}

func (w *wire) send(p interface {
	Append([]byte, mqtt.Version) []byte
},
) {
	w.t.Helper()
	w.write(p.Append(nil, mqtt.V5))
}

func (w *wire) read() (mqtt.Header, []byte) {
	w.t.Helper()
	for {
		header, complete, err := mqtt.ParseHeader(w.unread)
		rig.Check(w.t, err)
		if end := header.Size + header.Length; complete && len(w.unread) >= end {
			body := w.unread[header.Size:end]
			w.unread = w.unread[end:]
			return header, body
		}
		more := make([]byte, 4096)
		n, err := w.conn.Read(more)
		rig.Check(w.t, err)
		w.unread = append(w.unread, more[:n]...)
	}
}

// next returns the next packet in words. Only QoS 2 shows its packet id.
func (w *wire) next() string {
	w.t.Helper()
	header, body := w.read()
	var p mqtt.Publish
	var ack mqtt.Ack
	switch header.Type {
	case mqtt.TypeSuback, mqtt.TypePingresp:
		return header.Type.String()
	case mqtt.TypePublish:
		rig.Check(w.t, p.Decode(mqtt.V5, header, body))
	default:
		rig.Check(w.t, ack.Decode(mqtt.V5, header, body))
		return fmt.Sprintf("%v #%d", ack.Type, ack.PacketID)
	}
	text := fmt.Sprintf("%s=%s q%d", p.Topic, p.Payload, p.QoS)
	if p.QoS == 2 && p.Dup {
		text += fmt.Sprintf(" again #%d", p.PacketID)
	}
	if p.Retain {
		text += " retained"
	}
	if p.HasExpiry {
		text += fmt.Sprintf(" for %dh", (p.Expiry+1800)/3600)
	}
	for _, id := range p.SubscriptionIDs {
		text += fmt.Sprintf(" sub %d", id)
	}
	properties, err := mqtt.ParseProperties(p.Properties)
	rig.Check(w.t, err)
	for _, property := range properties.User {
		text += fmt.Sprintf(" %s:%s", property.Key, property.Value)
	}
	return text
}

func (w *wire) expect(packets ...string) {
	w.t.Helper()
	for _, want := range packets {
		if got := w.next(); got != want {
			w.t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func (w *wire) subscribe(id uint32, sub mqtt.Subscription) {
	w.t.Helper()
	w.send(&mqtt.Subscribe{PacketID: 1, ID: id, Subscriptions: []mqtt.Subscription{sub}})
	w.expect("SUBACK")
}

// settle returns once the broker has handled all that was sent.
func (w *wire) settle() {
	w.t.Helper()
	w.write(mqtt.AppendPing(nil, mqtt.TypePingreq))
	w.expect("PINGRESP")
}

// leave returns once the broker knows of it.
func (w *wire) leave() {
	w.t.Helper()
	w.send(&mqtt.Disconnect{})
	if n, err := w.conn.Read(make([]byte, 1)); err == nil {
		w.t.Fatalf("%d bytes came after the goodbye", n)
	}
}
