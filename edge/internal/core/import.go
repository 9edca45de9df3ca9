package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// An Importer adds another broker's state to this one's. The broker must serve
// nobody, keep everything on disk, and be shut down afterwards.
//
// Nothing is ever dropped to make room. Each method fails instead, with ErrNoRoom
// and the limit's key, or with ErrConflict for what the broker has already.
type Importer struct{ Broker *Broker }

// Origin is the client that a session or a message came from.
type Origin struct {
	// Listener is empty if it is unknown.
	ClientID, User, Listener string
	AuthMethod               AuthMethod
}

func (o *Origin) identity() store.Identity {
	return store.Identity{ClientID: o.ClientID, User: o.User, Listener: o.Listener, AuthMethod: byte(o.AuthMethod), Kind: byte(Device)}
}

// Copy says how one session is to get a message.
type Copy struct {
	ClientID       string
	QoS            byte
	Retain         bool
	SubscriptionID uint32
	// PacketID is set for a QoS 2 message that has been sent, and Released if only
	// its PUBREL is left. These must come before the session's other messages.
	PacketID uint16
	Released bool
}

// Session adds an offline session that has this long left.
func (i Importer) Session(ctx context.Context, from Origin, expiry time.Duration) error {
	b, who := i.Broker, from.identity()
	who.Expiry = expiry
	return i.store(ctx, 0, func() error {
		switch {
		case b.sessions[who.ClientID] != nil:
			return ErrConflict
		case len(b.sessions) >= b.settings.Limits.MaxSessions:
			return overLimit(overSessions)
		case !b.budget.Admits(identityBytes(&who)):
			return overLimit(overMemory)
		}
		s := b.newSession(who.ClientID, nil)
		s.setIdentity(who)
		s.ConnectedAt, s.DisconnectedAt = b.now, b.now
		s.applyPolicy()
		return nil
	})
}

// Subscription adds one to a session, without its retained values.
func (i Importer) Subscription(ctx context.Context, clientID string, sub Subscription) error {
	sub.RetainHandling = RetainedNever
	return i.change(ctx, clientID, 0, func(s *Session) error {
		_, err := s.subscribe(sub)
		return err
	})
}

// Unreleased notes that the client's QoS 2 publish with this id has been passed on.
func (i Importer) Unreleased(ctx context.Context, clientID string, packetID uint16) error {
	return i.change(ctx, clientID, 0, func(s *Session) error {
		if _, known := s.unreleased[packetID]; known {
			return ErrConflict
		}
		s.awaitRelease(packetID, i.Broker.store.FlushDue())
		return nil
	})
}

// Enqueue puts m at the end of one session's queue.
func (i Importer) Enqueue(ctx context.Context, m Message, to Copy) error {
	options := store.DeliveryOptions{QoS: to.QoS, Retain: to.Retain}
	if to.SubscriptionID != 0 {
		options.SubIDs = []uint32{to.SubscriptionID}
	}
	return i.change(ctx, to.ClientID, m.size(), func(s *Session) error {
		c := i.content(&m)
		if to.PacketID == 0 {
			one := single{target: s.target(options)}
			one.mode, one.Durable = durable, true
			one.enqueue(&c, false)
			return nil
		}
		c.Expires = store.Forever // [MQTT-4.3.3-7]
		if !s.queue.TakeOver(&c, options, to.PacketID, to.Released) {
			return ErrConflict
		}
		return nil
	})
}

// Retain makes m its topic's value, and tells no subscriber.
func (i Importer) Retain(ctx context.Context, m Message, from Origin) error {
	b := i.Broker
	return i.store(ctx, m.size(), func() error {
		in := i.publication(&m, &from)
		if _, taken := b.retained.tree.Get(in.Topic); taken {
			return ErrConflict
		} else if !b.mayRetain(in) {
			return overLimit(overRetainedBytes)
		}
		b.replaceRetained(m.Topic, &store.Retained{Content: in.Clone(), Publisher: in.origin, Author: in.author}, b.store.FlushDue())
		return nil
	})
}

// Publish routes m as if its client had just sent it.
func (i Importer) Publish(ctx context.Context, m Message, from Origin) error {
	b := i.Broker
	return i.store(ctx, m.size(), func() error {
		in := i.publication(&m, &from)
		if m.Retain && !b.mayRetain(in) {
			return overLimit(overRetainedBytes)
		}
		b.publishOwn(in)
		return nil
	})
}

// content lets QoS 2 through, unlike an in-process client's.
func (i Importer) content(m *Message) store.Content {
	c := m.content(i.Broker.now)
	c.QoS = m.QoS
	return c
}

func (i Importer) publication(m *Message, from *Origin) *publication {
	return &publication{Content: i.content(m), origin: from.ClientID, author: authorOf(new(from.identity()))}
}

func (i Importer) change(ctx context.Context, clientID string, size int, change func(*Session) error) error {
	return i.store(ctx, size, func() error {
		if s := i.Broker.sessions[clientID]; s != nil {
			return change(s)
		}
		return ErrNotFound // It has expired meanwhile.
	})
}

// store runs write on the core, once the store has room for size more bytes.
func (i Importer) store(ctx context.Context, size int, write func() error) error {
	b := i.Broker
	for {
		err := b.do(ctx, func() error {
			switch room := b.store.Room(size); {
			case room == store.Full:
				return overLimit(b.storeLimit())
			case room == store.Busy, b.store.Congested():
				return errMakingRoom
			default:
				return write()
			}
		})
		if !errors.Is(err, errMakingRoom) {
			return err
		}
		if err := b.Sync(ctx); err != nil {
			return err
		}
	}
}

func overLimit(limit event) error { return fmt.Errorf("%w: at %s", ErrNoRoom, limit.key()) }
