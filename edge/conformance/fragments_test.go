package conformance

import (
	"slices"
	"testing"

	"github.com/coder/websocket"
)

// monologue is all that a client has to say in a session, sent unasked.
func monologue(version int) []byte {
	var data []byte
	for _, line := range [][]string{
		{"CONNECT", "client-id=a", "clean", "will-topic=w", "will-payload=x", "will-property=k:v"},
		{"SUBSCRIBE", "id=1", "sub-id=300", "filter=t/+"},
		{"PUBLISH", "topic=t/é", "payload=x^130", "property=k:v"},
		{"PINGREQ"},
	} {
		data = append(data, encode(parsePacket(line[0], line[1:]), version)...)
	}
	return data
}

func (c *client) expectAnswersToMonologue() {
	c.t.Helper()
	c.play("a < CONNACK\na < SUBACK id=1 code=0")
	c.awaitAck("PINGRESP", "none")
	c.play("a < PUBLISH topic=t/é payload=x^130 property=k:v sub-id=300\na leaves")
}

func TestPacketsMayBeSplitAtAnyByte(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends many packets")
	}
	t.Parallel()
	for _, over := range usualCarriers {
		for version, name := range versionNames {
			if over != overTCP && version != v5 {
				continue
			}
			t.Run(over.name+"/"+name, func(t *testing.T) {
				a, data := newGateway(t, over, version).client("a"), monologue(version)
				for cut := 1; cut < len(data); cut++ {
					a.write(data[:cut])
					a.settle()
					a.write(data[cut:])
					a.expectAnswersToMonologue()
				}
				for single := range slices.Chunk(data, 1) {
					a.write(single)
					a.settle()
				}
				a.expectAnswersToMonologue()
			})
		}
	}
}

// [MQTT-6.0.0-2]
func TestWebSocketFramesNeedNotAlignWithPackets(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overWS, v5)
	a := g.client("a")
	a.socket = g.dial()
	ws, _, err := upgrade(a.socket, &websocket.DialOptions{Subprotocols: []string{"mqtt"}})
	g.check(err)
	a.use(websocket.NetConn(t.Context(), ws, websocket.MessageBinary))

	// One message of many frames, with empty ones between.
	g.check(ws.Write(t.Context(), websocket.MessageBinary, nil))
	message := must(ws.Writer(t.Context(), websocket.MessageBinary))
	for piece := range slices.Chunk(monologue(v5), 7) {
		must(message.Write(piece))
		must(message.Write(nil))
	}
	g.check(message.Close())
	a.expectAnswersToMonologue()
}
