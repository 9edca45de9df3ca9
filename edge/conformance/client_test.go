package conformance

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A client is one name in a conversation, over as many connections as it makes.
type client struct {
	*gateway
	name    string
	version int
	socket  net.Conn // nil between connections
	conn    net.Conn
	reader  *bufio.Reader
	early   []packet // passed over while waiting for an acknowledgement
	lastID  int
}

func (g *gateway) client(name string) *client {
	if g.clients[name] == nil {
		g.clients[name] = &client{gateway: g, name: name, version: g.version, lastID: 1000}
	}
	return g.clients[name]
}

func (c *client) open() {
	if c.socket != nil {
		return
	}
	c.socket = c.dial()
	conn, err := c.carrier.wrap(c.socket, c.clientTLS)
	c.check(err)
	c.use(conn)
}

func (c *client) use(conn net.Conn) { c.conn, c.reader = conn, bufio.NewReader(conn) }

func (c *client) close() {
	if c.socket != nil {
		_ = c.socket.Close()
		c.socket, c.early = nil, nil
	}
}

// write ignores failure, as the broker may rightly have hung up. If it has not,
// the next expectation fails.
func (c *client) write(data []byte) {
	c.open()
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience))
	_, _ = c.conn.Write(data)
}

func (c *client) send(p packet) {
	p.fields = slices.Clone(p.fields)
	for i, f := range p.fields {
		if value, bound := c.vars[f.value]; bound && takesVariable(f) {
			p.fields[i].value = value
		}
	}
	if p.name == "CONNECT" {
		if p.has("version") {
			c.version = versionNamed(p.get("version"))
		}
		p.byDefault("client-id", c.name)
		p.byDefault("clean", "1")
	}
	c.write(encode(p, c.version))
}

func (c *client) read() (packet, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	return readPacket(c.reader, c.version)
}

func (c *client) next() packet {
	c.t.Helper()
	if len(c.early) > 0 {
		p := c.early[0]
		c.early = c.early[1:]
		return p
	}
	p, err := c.read()
	if err != nil {
		c.fatalf("%s got no packet: %v", c.name, err)
	}
	return p
}

func (c *client) verify(want, got packet) {
	c.t.Helper()
	if difference := mismatch(want, got, c.version, c.vars); difference != "" {
		c.fatalf("%s got a packet that differs in %s\n got %v\nwant %v with %v", c.name, difference, got, want, c.vars)
	}
}

func (c *client) expect(want packet) { c.t.Helper(); c.verify(want, c.next()) }

// awaitAck expects an acknowledgement, which other flows may overtake.
func (c *client) awaitAck(name, id string) {
	c.t.Helper()
	var passed []packet
	got := c.next()
	for got.name != name && got.name != "DISCONNECT" {
		passed, got = append(passed, got), c.next()
	}
	c.early = append(passed, c.early...)
	c.verify(ack(name, id), got)
}

func ack(name, id string) packet { return packet{name, []field{{"id", id}}} }

func (c *client) newID() string {
	c.lastID++
	return strconv.Itoa(c.lastID)
}

// expectNothing pings twice, with time between for what would come from disk.
func (c *client) expectNothing() {
	c.t.Helper()
	for _, pause := range []time.Duration{0, 30 * time.Millisecond} {
		time.Sleep(pause)
		c.send(packet{name: "PINGREQ"})
		c.expect(packet{name: "PINGRESP"})
	}
}

func (c *client) expectClosed() {
	c.t.Helper()
	if len(c.early) > 0 {
		c.fatalf("%s got %v, want the connection closed", c.name, c.early[0])
	}
	if p, err := c.read(); err == nil {
		c.fatalf("%s got %v, want the connection closed", c.name, p)
	} else if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		c.fatalf("%s is still connected", c.name)
	}
	c.close()
}

// connect fills in the password that goes with a user name.
func (c *client) connect(p packet, present string) {
	c.t.Helper()
	if p.has("username") {
		p.byDefault("password", p.get("username")+"-secret")
	}
	c.close()
	c.send(p)
	c.expect(packet{"CONNACK", []field{{"present", present}}})
}

func persistent(connect packet) packet {
	connect.byDefault("clean", "0")
	connect.byDefault("session-expiry", "3600")
	return connect
}

func (c *client) subscribe(p packet) {
	c.t.Helper()
	p.add("id", c.newID())
	c.send(p)
	c.expect(packet{"SUBACK", []field{{"id", p.get("id")}, {"code", strconv.Itoa(p.int("qos"))}}})
}

// publish returns once the broker has dealt with the message, even at QoS 0.
func (c *client) publish(p packet) {
	c.t.Helper()
	id := c.newID()
	p.add("id", id)
	c.send(p)
	switch p.int("qos") {
	case 0:
		c.send(packet{name: "PINGREQ"})
		c.awaitAck("PINGRESP", "none")
	case 1:
		c.awaitAck("PUBACK", id)
	case 2:
		c.awaitAck("PUBREC", id)
		c.send(ack("PUBREL", id))
		c.awaitAck("PUBCOMP", id)
	}
}

// receive expects these messages in any order, and acknowledges them.
func (c *client) receive(wanted []packet) {
	c.t.Helper()
	for len(wanted) > 0 {
		got := c.next()
		i := max(0, slices.IndexFunc(wanted, func(want packet) bool { return mismatch(want, got, c.version, variables{}) == "" }))
		c.verify(wanted[i], got)
		wanted = slices.Delete(wanted, i, i+1)
		c.acknowledge(got)
	}
}

func (c *client) acknowledge(p packet) {
	c.t.Helper()
	switch id := p.get("id"); p.int("qos") {
	case 1:
		c.send(ack("PUBACK", id))
	case 2:
		c.send(ack("PUBREC", id))
		c.awaitAck("PUBREL", id)
		c.send(ack("PUBCOMP", id))
	}
}

// vanish hangs up beneath TLS and WebSocket, and returns once the broker has too.
func (c *client) vanish() {
	c.check(c.socket.(interface{ CloseWrite() error }).CloseWrite())
	c.check(c.socket.SetReadDeadline(time.Now().Add(patience)))
	if _, err := io.Copy(io.Discard, c.socket); errors.Is(err, os.ErrDeadlineExceeded) {
		c.fatalf("the broker did not notice that %s hung up", c.name)
	}
	c.close()
}

// returnCodes are the CONNACK codes of MQTT 3 for those of MQTT 5.
var returnCodes = map[string]string{"0x84": "1", "0x85": "2", "0x88": "3", "0x89": "3", "0x97": "3", "0x86": "4", "0x87": "5"}

func (c *client) expectRefusal(reasons string) {
	c.t.Helper()
	if c.version < v5 {
		var codes []string
		for reason := range strings.SplitSeq(reasons, "|") {
			if code, exists := returnCodes[reason]; exists {
				codes = append(codes, code)
			}
		}
		reasons = strings.Join(codes, "|")
	}
	if reasons != "" {
		c.expect(packet{"CONNACK", []field{{"reason", reasons}}})
	}
	c.expectClosed()
}

func (c *client) expectDrop(reasons string) {
	c.t.Helper()
	if c.version == v5 {
		c.expect(packet{"DISCONNECT", []field{{"reason", reasons}, {"session-expiry", "none"}}})
	}
	c.expectClosed()
}
