package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
)

// ClientOptions describes a Client. The zero value is an anonymous clean session.
type ClientOptions struct {
	ID             string
	Persistent     bool
	User, Password string
	TLS            *tls.Config
	Will           *Message
	KeepAlive      time.Duration // zero: none
}

// Message is a publication, sent or received.
type Message struct {
	Topic, Payload string
	QoS            byte
	Retain         bool
	Properties     *paho.PublishProperties
}

// Client is one connection of Paho's MQTT 5 client. It acknowledges and records
// all that it receives, and never reconnects.
type Client struct {
	Paho           *paho.Client // for whatever has no shorthand here
	SessionPresent bool

	t        T
	conn     net.Conn
	alive    context.Context
	reason   atomic.Uint32
	mu       sync.Mutex
	received []Message
}

// Connect returns a connected client.
func Connect(t T, addr string, options ClientOptions) *Client {
	t.Helper()
	c, err := TryConnect(t, addr, options)
	Check(t, err)
	return c
}

// TryConnect is Connect for a connection that may be refused.
func TryConnect(t T, addr string, options ClientOptions) (*Client, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	closeLater(t, conn)
	c := &Client{t: t, conn: conn}
	if options.TLS != nil {
		conn = tls.Client(conn, options.TLS)
	}
	c.Paho = paho.NewClient(paho.ClientConfig{
		Conn:               packets.NewThreadSafeConn(conn),
		PacketTimeout:      Patience,
		OnPublishReceived:  []func(paho.PublishReceived) (bool, error){c.record},
		OnServerDisconnect: func(d *paho.Disconnect) { c.reason.Store(uint32(d.ReasonCode)) },
	})
	connack, err := c.Paho.Connect(context.Background(), options.packet())
	if err != nil && connack != nil {
		return nil, fmt.Errorf("%w: %w", Refusal(connack.ReasonCode), err)
	} else if err != nil {
		return nil, err
	}
	c.SessionPresent = connack.SessionPresent

	// Paho keeps a request waiting for a reconnection unless its context ends.
	alive, cancel := context.WithCancel(context.Background())
	c.alive = alive
	go func() {
		<-c.Paho.Done()
		cancel()
	}()
	return c, nil
}

func (o ClientOptions) packet() *paho.Connect {
	connect := &paho.Connect{
		ClientID: o.ID, CleanStart: !o.Persistent, KeepAlive: uint16(o.KeepAlive.Seconds()),
		Username: o.User, UsernameFlag: o.User != "",
		Password: []byte(o.Password), PasswordFlag: o.Password != "",
	}
	if o.Persistent {
		connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(7 * 24 * 3600)), RequestProblemInfo: true}
	}
	if will := o.Will; will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: will.Topic, Payload: []byte(will.Payload), QoS: will.QoS, Retain: will.Retain}
	}
	return connect
}

// Refusal is the error for a reason code of 0x80 or more.
type Refusal byte

func (r Refusal) Error() string { return fmt.Sprintf("refused with reason code %#x", byte(r)) }

// Connected reports whether the connection is still up.
func (c *Client) Connected() bool { return c.alive.Err() == nil }

// DisconnectReason returns the code in the broker's DISCONNECT, or 0 if none came.
func (c *Client) DisconnectReason() byte { return byte(c.reason.Load()) }

// Close says goodbye and hangs up.
func (c *Client) Close() { _ = c.Paho.Disconnect(&paho.Disconnect{}) }

// Vanish hangs up without a goodbye, which triggers the will.
func (c *Client) Vanish() { c.conn.Close() }

// Subscribe subscribes, and waits for the grant.
func (c *Client) Subscribe(filter string, qos byte) {
	c.t.Helper()
	_, err := c.Paho.Subscribe(c.alive, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}})
	Check(c.t, err)
}

// Unsubscribe unsubscribes, and waits for the answer.
func (c *Client) Unsubscribe(filter string) {
	c.t.Helper()
	_, err := c.Paho.Unsubscribe(c.alive, &paho.Unsubscribe{Topics: []string{filter}})
	Check(c.t, err)
}

// Publish publishes at QoS 1, and waits for success.
func (c *Client) Publish(topic, payload string) {
	c.t.Helper()
	c.Send(Message{Topic: topic, Payload: payload, QoS: 1})
}

// Send publishes any message, and waits for success if its QoS has an answer.
func (c *Client) Send(m Message) {
	c.t.Helper()
	Check(c.t, c.TrySend(m))
}

// TrySend is Send for a message that may meet a Refusal or a lost connection.
func (c *Client) TrySend(m Message) error {
	answer, err := c.Paho.Publish(c.alive, &paho.Publish{
		Topic: m.Topic, Payload: []byte(m.Payload), QoS: m.QoS, Retain: m.Retain, Properties: m.Properties,
	})
	if answer != nil && answer.ReasonCode >= 0x80 {
		return Refusal(answer.ReasonCode)
	}
	return err
}

func (c *Client) record(r paho.PublishReceived) (bool, error) {
	p := r.Packet
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, Message{p.Topic, string(p.Payload), p.QoS, p.Retain, p.Properties})
	return true, nil
}

// Messages returns what has arrived on a topic, or on all of them for "".
func (c *Client) Messages(topic string) []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	var messages []Message
	for _, m := range c.received {
		if topic == "" || m.Topic == topic {
			messages = append(messages, m)
		}
	}
	return messages
}

// Payloads returns the payloads of Messages.
func (c *Client) Payloads(topic string) []string {
	var payloads []string
	for _, m := range c.Messages(topic) {
		payloads = append(payloads, m.Payload)
	}
	return payloads
}

// Await waits until there are at least count Messages, and returns them.
func (c *Client) Await(topic string, count int) (messages []Message) {
	c.t.Helper()
	if !poll(func() bool { messages = c.Messages(topic); return len(messages) >= count }) {
		c.t.Fatalf("got %d of %d messages on %q (still connected: %t)", len(messages), count, topic, c.Connected())
	}
	return messages
}

// AwaitPayload waits for a message on topic whose payload match accepts, and returns it.
func (c *Client) AwaitPayload(topic string, match func(payload string) bool) (found Message) {
	c.t.Helper()
	var messages []Message
	arrived := poll(func() bool {
		messages = c.Messages(topic)
		for _, found = range messages {
			if match(found.Payload) {
				return true
			}
		}
		return false
	})
	if !arrived {
		c.t.Fatalf("none of %d messages on %q was the awaited one; the last was %q (still connected: %t)",
			len(messages), topic, found.Payload, c.Connected())
	}
	return found
}
