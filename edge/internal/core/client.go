package core

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	// clientInbox is how many of a Client's publishes may wait for the core, beside one
	// that is over clientLargeBytes.
	clientInbox      = 64
	clientLargeBytes = 16 << 10
)

// Message is what an in-process client publishes and receives.
type Message struct {
	Topic   string
	Payload []byte
	// QoS is 0 or 1. A message published at QoS 2 is delivered at 1.
	QoS    byte
	Retain bool
	// Properties is as in mqtt.Publish.
	Properties []byte
	// Expiry is the time that the message has left, or zero if it has no end.
	Expiry time.Duration
	// Waited is how long at most it waited elsewhere before it reached the broker,
	// or Never if nobody can tell.
	Waited time.Duration
	// Stamped says that the payload has a captured_at by this machine's clock, taken
	// Waited before the broker received it. Publish adds its own delay to Waited.
	Stamped bool
	// Transient keeps a published message off the disk, also as a retained value.
	Transient bool
	// Follows keeps pipelined publishes in order: if the client's previous one was
	// refused with ErrNoRoom, so is this one.
	Follows bool
}

func (m *Message) size() int { return len(m.Topic) + len(m.Payload) + len(m.Properties) }

func (m *Message) content(now store.Time) store.Content {
	c := store.Content{
		Topic: []byte(m.Topic), Payload: m.Payload, Properties: m.Properties,
		QoS: min(m.QoS, 1), Retain: m.Retain, Received: now, Expires: store.Forever, Waited: m.Waited, Stamped: m.Stamped,
	}
	if m.Expiry > 0 {
		c.Expires = now.Add(m.Expiry)
	}
	return c
}

// ClientOptions describes an in-process client.
type ClientOptions struct {
	// ID must start with "$", which no network client's can.
	ID   string
	Kind Kind
	// Family joins clients for No Local: none receives what another published.
	Family string
	// Persistent sessions are stored, and never expire while their Client is
	// open. After that they stay, still subscribed, until sessions.max_expiry.
	Persistent bool
	// MaxQueuedBytes of zero leaves only storage.max_size.
	MaxQueuedBytes int64
	// WhenFull of zero follows the setting for all sessions.
	WhenFull WhenFull
	// Unhurried says that nobody waits for the client's publishes, so they are
	// synced within the flush interval instead of the commit delay.
	Unhurried bool
}

// OperatorFamily is the Family of an operator's clients, which only sample the traffic.
const OperatorFamily = reservedIDPrefix + "admin"

// Client is a session's client inside this process. Its methods may be called
// from any goroutine but the core's.
type Client struct {
	options ClientOptions
	slots   [2]chan struct{} // small and large: one for each publish in inbox, or on its way there
	gone    chan struct{}
	note    atomic.Pointer[string]

	// The core's.
	connection
	inbox memory.Ring[publishRequest]
	outlet
}

type publishRequest struct {
	Message
	since time.Time // when Publish was called, if the message is Stamped
	done  func(error)
}

// OpenClient opens or resumes a session, without waiting for the disk. The
// client starts paused: it can publish, and receives nothing until Resume.
func (b *Broker) OpenClient(ctx context.Context, o ClientOptions) (*Client, error) {
	if !strings.HasPrefix(o.ID, reservedIDPrefix) || strings.HasPrefix(o.ID, "$share/") || o.ID == statusOrigin {
		return nil, fmt.Errorf("%w: %q is no id for an in-process client", ErrInvalid, o.ID)
	}
	// Once the core has opened it, the caller must get it, or nobody could close it.
	return Get(context.WithoutCancel(ctx), b, func() (*Client, error) {
		cl := &Client{options: o, gone: make(chan struct{})}
		cl.slots = [2]chan struct{}{make(chan struct{}, clientInbox), make(chan struct{}, 1)}
		cl.connection = connection{broker: b, endpoint: cl, timer: timer{owner: cl}, state: connected, unhurried: o.Unhurried}
		b.clients = append(b.clients, cl)
		who := store.Identity{ClientID: o.ID, Kind: byte(max(o.Kind, Device)), Family: o.Family}
		if o.Persistent {
			who.Expiry = Never
		}
		s, _, _ := b.claimSession(&who, !o.Persistent, "")
		s.options, s.abandoned = &cl.options, false
		s.join(&cl.connection, who, store.Presence{ConnectedAt: b.now, Online: true, CleanStart: !o.Persistent})
		cl.note.Store(new(s.Note))
		return cl, nil
	})
}

// Abandon says that no bridge is about to open a spool. Until one does, it goes
// on collecting as any offline session does.
func (b *Broker) Abandon(ctx context.Context, id string) error {
	return b.do(ctx, func() error {
		if s := b.sessions[id]; s != nil && s.conn == nil && !s.abandoned {
			s.abandoned = true
			s.applyPolicy()
		}
		return nil
	})
}

// SessionIDs returns, sorted, the client ids that start with prefix.
func (b *Broker) SessionIDs(ctx context.Context, prefix string) ([]string, error) {
	ids, err := Get(ctx, b, func() (ids []string, _ error) {
		for id := range b.sessions {
			if strings.HasPrefix(id, prefix) {
				ids = append(ids, id)
			}
		}
		return ids, nil
	})
	slices.Sort(ids)
	return ids, err
}

// post runs task on the core, unless the client has closed by then.
func (cl *Client) post(task func(s *Session)) {
	cl.broker.Post(func() {
		if cl.state != closed {
			task(cl.session)
		}
	})
}

// askClient is Ask for a request that needs the client to be open.
func askClient[T any](ctx context.Context, cl *Client, request func(s *Session, answer func(T, error))) (T, error) {
	return Ask(ctx, cl.broker, func(answer func(T, error)) {
		if cl.state == closed {
			var nothing T
			answer(nothing, ErrClosed)
			return
		}
		request(cl.session, answer)
	})
}

func (cl *Client) do(ctx context.Context, request func(s *Session) error) error {
	_, err := askClient(ctx, cl, func(s *Session, answer func(struct{}, error)) { answer(struct{}{}, request(s)) })
	return err
}

// SetSubscriptions replaces the session's subscriptions. An unchanged one costs
// nothing and brings no retained values again.
func (cl *Client) SetSubscriptions(ctx context.Context, wanted []Subscription) error {
	return cl.do(ctx, func(s *Session) error {
		keep := make(map[string]bool, len(wanted))
		for _, options := range wanted {
			keep[options.Filter], options.QoS = true, min(options.QoS, 1)
			if i, existed := s.findSubscription(options.Filter); existed && s.subscriptions[i].Subscription == options {
				continue
			}
			if _, err := s.subscribe(options); err != nil {
				return fmt.Errorf("subscribe to %q: %w", options.Filter, err)
			}
		}
		for _, sub := range slices.Clone(s.subscriptions) {
			if !keep[sub.Filter] {
				s.Unsubscribe(sub.Filter)
			}
		}
		return nil
	})
}

// Publish hands m, and its slices, to the broker. It blocks only while too many
// of the client's publishes wait for the core or the store.
//
// Unless Publish fails, done is called once, in order, on the core, where it
// must not block. It gets nil when a network client would get its PUBACK. It may
// be nil itself.
func (cl *Client) Publish(ctx context.Context, m Message, done func(error)) error {
	var since time.Time
	if m.Stamped {
		since = time.Now()
	}
	if err := cl.takeSlot(ctx, cl.slotsFor(&m)); err != nil {
		return err
	}
	if done == nil {
		done = func(error) {}
	}
	cl.broker.Post(func() {
		if cl.state == closed {
			done(ErrClosed)
			return
		}
		if cl.inbox.Push(publishRequest{m, since, done}); !cl.paused {
			cl.publishWaiting()
		}
	})
	return nil
}

func (cl *Client) slotsFor(m *Message) chan struct{} {
	return cl.slots[index(m.size() > clientLargeBytes)]
}

// takeSlot looks at ctx only if it has to wait, so that a caller with no time
// left still gets a slot that is free.
func (cl *Client) takeSlot(ctx context.Context, slots chan struct{}) error {
	select {
	case <-cl.gone:
		return ErrClosed
	default:
	}
	select {
	case slots <- struct{}{}:
		return nil
	default:
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-cl.gone:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (cl *Client) resume() {
	if cl.paused && cl.state != closed {
		cl.publishWaiting()
	}
}

func (cl *Client) publishWaiting() {
	cl.paused = false
	for request := cl.inbox.Front(); request != nil; request = cl.inbox.Front() {
		if cl.paused = cl.busy() || !cl.publishOne(request); cl.paused {
			return
		}
		<-cl.slotsFor(&request.Message)
		cl.inbox.Pop()
	}
}

func (cl *Client) publishOne(request *publishRequest) bool {
	b, c := cl.broker, &cl.connection
	in := &b.router.in
	*in = publication{Content: request.content(b.now), origin: c.session.origin(), transient: request.Transient}
	if in.Stamped && in.Waited != Never {
		in.Waited += time.Since(request.since)
	}
	answer := reply{done: request.done, Ack: mqtt.Ack{Type: mqtt.TypePuback}}
	_, badProperties := mqtt.ParseProperties(in.Properties)
	switch {
	case request.Follows && c.refusedOne:
		answer.Reason = mqtt.QuotaExceeded
	case topic.CheckName(in.Topic) != nil, badProperties != nil:
		answer.Reason = mqtt.TopicNameInvalid
	case int64(in.Size()) > b.largestPacket:
		b.report(overPacketSize, c.session.ClientID, "")
		answer.Reason = mqtt.TopicNameInvalid
	case b.stopping:
		answer.Reason = mqtt.UnspecifiedError
	case !c.publish(in, &answer):
		return false
	}
	c.refusedOne = answer.Reason == mqtt.QuotaExceeded
	b.totals.packetsIn++
	c.reply(answer)
	return true
}

func (cl *Client) mayAnswer(int) bool { return true }

func (cl *Client) answer(r reply) {
	switch {
	case !r.Reason.Failed():
		r.done(nil)
	case r.Reason == mqtt.QuotaExceeded:
		r.done(ErrNoRoom)
	case r.Reason == mqtt.UnspecifiedError:
		r.done(ErrStorage)
	default:
		r.done(ErrInvalid)
	}
}

func (cl *Client) answerHeld()                    {}
func (cl *Client) endTurn()                       {}
func (cl *Client) disconnect(mqtt.Reason, string) { cl.close() }
func (cl *Client) who() slog.Attr                 { return logs.Text("client_id", cl.options.ID) }

func (cl *Client) onTimer() {
	if cl.review(); cl.state != closed {
		cl.poll()
		cl.session.Wake()
	}
}

// Note returns what SaveNote last saved, in this run or an earlier one.
func (cl *Client) Note() []byte { return []byte(*cl.note.Load()) }

// SaveNote keeps a few bytes of the client's own with its persistent session.
// They are on disk within the flush interval, at the price of a commit.
func (cl *Client) SaveNote(note []byte) {
	kept := string(note)
	cl.note.Store(&kept)
	cl.post(func(s *Session) {
		s.Note = kept
		s.queue.SaveIdentity(cl.broker.store.FlushDue())
	})
}

// Close leaves the session, after handing over what was published.
func (cl *Client) Close() { cl.leave(false) }

// Remove is Close that also ends a persistent session.
func (cl *Client) Remove() { cl.leave(true) }

func (cl *Client) leave(remove bool) {
	// It fails only if the client or the broker has closed already.
	_, _ = askClient(context.Background(), cl, func(s *Session, answer func(struct{}, error)) {
		cl.drain(cl.broker.deadline(), func() {
			if cl.close(); remove && !s.ended && s.conn == nil {
				s.end(store.DropPurged)
			}
			answer(struct{}{}, nil)
		})
	})
}

// drain calls done once every publish has its answer, or at the deadline.
func (cl *Client) drain(deadline store.Time, done func()) {
	b := cl.broker
	if cl.inbox.Len()+cl.replies.Len() == 0 || b.now >= deadline {
		done()
		return
	}
	b.afterCommit(b.store.Flush(), func(error) { cl.drain(deadline, done) })
}

func (cl *Client) close() {
	if cl.state == closed {
		return
	}
	b := cl.broker
	b.clients = slices.DeleteFunc(b.clients, func(other *Client) bool { return other == cl })
	close(cl.gone)
	cl.endDeliveries()
	cl.end()
	for cl.inbox.Len() > 0 {
		cl.inbox.Pop().done(ErrClosed)
	}
}
