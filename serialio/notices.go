package serialio

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// noticeRetry is the pause before a notice that the broker did not take is offered again.
const noticeRetry = time.Second

// A notice is a retained value that describes a source. The zero notice is none.
type notice struct {
	text string
	// durable ones are stored. Availability is not: after a power cut, "online" would be a lie.
	durable bool
}

// notices keeps a port's retained topics as they should be, however often the broker refuses.
type notices struct {
	broker *edge.Broker
	client *edge.Client

	mu sync.Mutex
	// sent is what the broker was last offered, and owed the topics on which it refused that.
	wanted, sent map[string]notice
	owed         map[string]bool
	retry        *time.Timer
	closed       bool
}

func newNotices(broker *edge.Broker, client *edge.Client) *notices {
	return &notices{broker: broker, client: client, sent: map[string]notice{}, owed: map[string]bool{}}
}

// recall takes note of what an earlier run left on these topics, so that it is not written again.
func (n *notices) recall(topics []string) {
	ctx, cancel := context.WithTimeout(context.Background(), publishWait)
	defer cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, topic := range topics {
		// A failure costs one message.
		_ = n.broker.VisitRetained(ctx, topic, "", func(d edge.Delivery) bool {
			n.sent[topic] = notice{text: string(d.Payload), durable: true}
			return false
		})
	}
}

func (n *notices) holds(topic string) notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sent[topic]
}

// set makes wanted all that is retained.
func (n *notices) set(wanted map[string]notice, waitUntil time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.wanted = wanted
	n.flush(waitUntil)
}

func (n *notices) flush(waitUntil time.Time) {
	topics := slices.AppendSeq(slices.Collect(maps.Keys(n.wanted)), maps.Keys(n.sent))
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) {
		next, last := n.wanted[topic], n.sent[topic]
		isNews := next.text != last.text
		if !isNews && !n.owed[topic] {
			continue
		}
		if next.text == "" {
			next.durable = last.durable
		}
		m := edge.Message{Topic: topic, Payload: []byte(next.text), QoS: 1, Retain: true, Transient: !next.durable}
		err := offer(n.client, m, waitUntil, func(err error) {
			if err != nil && !errors.Is(err, edge.ErrInvalid) {
				go n.refused(m, isNews) // This runs on the broker's core, which must not wait.
			}
		})
		if err != nil {
			n.retryLater()
			return
		}
		delete(n.owed, topic)
		if n.sent[topic] = next; next.text == "" {
			delete(n.sent, topic)
		}
	}
}

func (n *notices) refused(m edge.Message, wasNews bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sent[m.Topic].text != string(m.Payload) {
		return // Another has followed it.
	}
	n.sent[m.Topic], n.owed[m.Topic] = notice{string(m.Payload), !m.Transient}, true
	n.retryLater()
	if wasNews && m.Transient {
		// QoS 0 needs no room in a queue, so at least those who listen now are told the truth.
		ctx, cancel := context.WithTimeout(context.Background(), retryFirst)
		defer cancel()
		m.QoS = 0
		_ = ops.On(n.broker).Publish(ctx, m) // The retry follows in any case.
	}
}

func (n *notices) retryLater() {
	if n.retry != nil || n.closed {
		return
	}
	n.retry = time.AfterFunc(noticeRetry, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.retry = nil
		n.flush(time.Now())
	})
}

func (n *notices) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed = true; n.retry != nil {
		n.retry.Stop()
	}
}
