package storage

import (
	"bufio"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// violation is a broken promise, as opposed to a connection lost with the power.
type violation struct{ error }

func violated(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

// wire is an MQTT 5 connection with no state of its own. The actors keep the
// client's half of each session themselves, so that it outlasts the power cuts.
type wire struct {
	conn           net.Conn
	sessionPresent bool
	in             *bufio.Reader
	out            *bufio.Writer
}

func dial(addr, id string, persistent bool) (*wire, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	w := &wire{conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn)}
	connect := &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: !persistent, Properties: &packets.Properties{}}
	if persistent {
		connect.Properties.SessionExpiryInterval = new(uint32(7 * 24 * 3600))
	}
	connack, err := ask[*packets.Connack](w, connect)
	if err == nil {
		err = accepted("CONNECT", connack.ReasonCode)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	w.sessionPresent = connack.SessionPresent
	return w, nil
}

// resume is dial for a session that must exist.
func resume(addr, id string) (*wire, error) {
	w, err := dial(addr, id, true)
	if err == nil && !w.sessionPresent {
		w.hangUp()
		return nil, violated("the session of %s is gone", id)
	}
	return w, err
}

func (w *wire) hangUp() { w.conn.Close() }

// send only buffers. A failure shows in the next receive.
func (w *wire) send(p packets.Packet) { _, _ = p.WriteTo(w.out) }

func (w *wire) receive() (packets.Packet, error) {
	if w.in.Buffered() == 0 {
		_ = w.conn.SetDeadline(time.Now().Add(rig.Patience))
		if err := w.out.Flush(); err != nil {
			return nil, err
		}
	}
	p, err := packets.ReadPacket(w.in)
	if err != nil {
		return nil, err
	}
	return p.Content, nil
}

// ask sends a request, and expects its answer to be the next packet.
func ask[Answer packets.Packet](w *wire, request packets.Packet) (answer Answer, err error) {
	w.send(request)
	p, err := w.receive()
	answer, ok := p.(Answer)
	if err == nil && !ok {
		err = violated("the answer to %T was %v", request, p)
	}
	return answer, err
}

func accepted(what string, reason byte) error {
	if reason >= 0x80 {
		return violated("%s: %w", what, rig.Refusal(reason))
	}
	return nil
}

func (w *wire) publish(topic, payload string, retain bool) error {
	ack, err := ask[*packets.Puback](w, &packets.Publish{
		Topic: topic, Payload: []byte(payload), QoS: 1, Retain: retain, PacketID: 1, Properties: &packets.Properties{},
	})
	if err != nil {
		return err
	}
	return accepted("PUBLISH to "+topic, ack.ReasonCode)
}

// publishMany publishes at QoS 1, with many messages in flight.
func (w *wire) publishMany(count int, message func(i int) *packets.Publish) error {
	const window = 100
	for sent, acknowledged := 0, 0; acknowledged < count; acknowledged++ {
		for ; sent < min(count, acknowledged+window); sent++ {
			p := message(sent)
			p.QoS, p.PacketID, p.Properties = 1, uint16(sent%window+1), &packets.Properties{}
			w.send(p)
		}
		p, err := w.receive()
		if err != nil {
			return err
		}
		if ack, ok := p.(*packets.Puback); !ok || ack.ReasonCode >= 0x80 {
			return violated("the answer to message %d of %d was %v", acknowledged+1, count, p)
		}
	}
	return nil
}

func (w *wire) subscribe(filter string, qos byte) error {
	ack, err := ask[*packets.Suback](w, subscription(filter, qos))
	if err != nil {
		return err
	}
	return accepted("SUBSCRIBE", ack.Reasons[0])
}

func subscription(filter string, qos byte) *packets.Subscribe {
	return &packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}, Properties: &packets.Properties{}}
}

func (w *wire) unsubscribe(filter string) error {
	ack, err := ask[*packets.Unsuback](w, &packets.Unsubscribe{PacketID: 1, Topics: []string{filter}, Properties: &packets.Properties{}})
	if err != nil {
		return err
	}
	return accepted("UNSUBSCRIBE", ack.Reasons[0])
}

// collect returns the payloads, by topic, that arrive before one on the fence topic.
func (w *wire) collect(fence string) (map[string]string, error) {
	payloads := map[string]string{}
	for {
		p, err := w.receive()
		if err != nil {
			return nil, err
		}
		if p, ok := p.(*packets.Publish); ok && p.Topic == fence {
			return payloads, nil
		} else if ok {
			payloads[p.Topic] = string(p.Payload)
		}
	}
}
