package mosquittodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
)

// A loader moves one file's records into a broker, a kind at a time.
type loader struct {
	file     *File
	messages *index // their offsets, by id
	config   *configs.Config
	localIDs LocalIDs
	limits   edge.Limits // with "auto" worked out
	to       edge.Importer
	now      time.Time
	// sessions has the clients of the file that have not expired, by id.
	sessions map[string]session
	spools   []*bridge.Settings
	report   Report
}

// A session is where a client's records go.
type session struct {
	// id is empty if the store has the client already.
	id string
	// spool is set if the client is the local end of a bridge.
	spool *bridge.Settings
}

func (l *loader) load(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		l.findSpools, l.loadSessions, l.loadSubscriptions, l.loadRetained, l.loadQueues,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadSessions(ctx context.Context) error {
	return l.file.clients(func(c client) error {
		if _, done := l.sessions[c.id]; done {
			return nil
		}
		expiry := c.timeLeft(l.now)
		switch {
		case expiry <= 0:
			l.report.leave("session", "expired")
			return nil
		case c.id == "" || c.id[0] == '$':
			l.report.leave("session", "Limpet keeps client ids that start with $ for itself")
			return nil
		}
		switch err := l.to.Session(ctx, l.origin(c.id, c.user, c.port), expiry); {
		case errors.Is(err, edge.ErrConflict):
			l.sessions[c.id] = session{}
			l.report.leave("session", alreadyThere)
		case err != nil:
			return err
		default:
			l.sessions[c.id] = session{id: c.id}
			l.report.Sessions++
		}
		return nil
	})
}

func (l *loader) loadSubscriptions(ctx context.Context) error {
	return each(l.file, subscriptionChunk, (*fields).subscription, func(sub subscription) error {
		s := l.sessions[sub.client]
		if s.spool == nil && sub.noLocal() && sub.retainAsPublished() {
			l.report.likeABridge(sub.client)
		}
		if s.id == "" || s.spool != nil {
			return nil
		}
		l.report.Subscriptions++
		err := l.to.Subscription(ctx, s.id, edge.Subscription{
			Filter: sub.filter, ID: sub.id, QoS: sub.qos, NoLocal: sub.noLocal(), RetainAsPublished: sub.retainAsPublished(),
		})
		if err != nil && !errors.Is(err, edge.ErrNotFound) {
			return fmt.Errorf("the subscription of %.80q to %.80q: %w", sub.client, sub.filter, err)
		}
		return nil
	})
}

func (l *loader) loadRetained(ctx context.Context) error {
	return each(l.file, retainedChunk, (*fields).uint64, func(id uint64) error {
		m, left, err := l.read(id)
		if err == nil && left == "" && len(m.payload) > 0 {
			if err = l.to.Retain(ctx, l.forLimpet(m), l.publisher(m)); err == nil {
				l.report.Retained++
			} else if errors.Is(err, edge.ErrConflict) {
				left, err = alreadyThere, nil
			}
		}
		l.report.leave("retained value", left)
		return err
	})
}

// loadQueues takes first the QoS 2 messages that a client may know by their packet
// ids, and last those that Mosquitto had acknowledged but not yet passed on.
func (l *loader) loadQueues(ctx context.Context) error {
	const sent, queued, inbound = 0, 1, 2
	for pass := range inbound + 1 {
		err := each(l.file, entryChunk, (*fields).entry, func(e entry) error {
			s, kind := l.sessions[e.client], queued
			if e.inbound {
				kind = inbound
			} else if e.begun() && s.spool == nil {
				kind = sent
			}
			var err error
			switch {
			case kind != pass:
			case kind == inbound:
				err = l.passOn(ctx, s, e)
			case s.id == "":
				l.report.leave("message", sessionLeft)
			case kind == sent:
				err = l.takeOver(ctx, s, e)
			default:
				err = l.enqueue(ctx, s, e)
			}
			if errors.Is(err, edge.ErrNotFound) {
				l.report.leave("message", sessionLeft)
				return nil
			} else if errors.Is(err, edge.ErrConflict) {
				return fmt.Errorf("%s is damaged: %.80q has two messages with packet id %d", l.file.name, e.client, e.packetID)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) enqueue(ctx context.Context, s session, e entry) error {
	m, left, err := l.read(e.message)
	if l.report.leave("message", left); err != nil || left != "" {
		return err
	}
	if s.spool != nil {
		// Even what the upstream has confirmed goes again, as it may be waiting for a PUBREL.
		return l.spoolUp(ctx, s.spool, m, e.retain)
	}
	err = l.to.Enqueue(ctx, l.forLimpet(m), edge.Copy{ClientID: s.id, QoS: e.qos, Retain: e.retain, SubscriptionID: e.subscriptionID})
	if err == nil {
		l.report.Messages++
	}
	return err
}

// takeOver keeps a packet id even if its message is gone, or the client would
// take a later message with that id for a repeat.
func (l *loader) takeOver(ctx context.Context, s session, e entry) error {
	m, left, err := l.read(e.message)
	if err != nil {
		return err
	}
	to := edge.Copy{
		ClientID: s.id, QoS: 2, Retain: e.retain, SubscriptionID: e.subscriptionID,
		PacketID: e.packetID, Released: e.released() || left != "",
	}
	if to.Released {
		m = message{topic: "released"}
	}
	if err := l.to.Enqueue(ctx, l.forLimpet(m), to); err != nil {
		return err
	}
	if l.report.leave("message", left); left == "" {
		l.report.Messages++
	}
	return nil
}

// passOn publishes a message whose client has had its PUBREC, and will not send it again.
func (l *loader) passOn(ctx context.Context, s session, e entry) error {
	m, left, err := l.read(e.message)
	if err == nil && s.id != "" && s.spool == nil {
		err = l.to.Unreleased(ctx, s.id, e.packetID)
	}
	if l.report.leave("message", left); err != nil || left != "" {
		return err
	}
	l.report.Messages++
	for _, to := range l.spools { // They subscribe only when their bridges start.
		if to != s.spool && forwards(to, m.topic) {
			if err := l.spoolUp(ctx, to, m, m.retain); err != nil {
				return err
			}
		}
	}
	return l.to.Publish(ctx, l.forLimpet(m), l.publisher(m))
}

// read returns a message, or why it is left behind.
func (l *loader) read(id uint64) (m message, left string, err error) {
	offset, err := l.messages.get(id)
	if err != nil || offset == 0 {
		return m, "expired", err // Mosquitto drops those without their references.
	}
	limit := l.limits.LargestPacket()
	switch m, err = l.file.message(int64(offset&^usedBit), limit); {
	case err != nil:
		return m, "", err
	case m.expires != 0 && m.expires <= l.now.Unix():
		return m, "expired", nil
	case m.isStatus():
		return m, "Mosquitto's own status", nil
	case m.topic == receiptTopic:
		return m, "the receipt of an earlier import", nil
	case m.size > limit:
		return m, "", fmt.Errorf("a message on %.80q has %d bytes; set limits.max_packet_size to %dMiB or more, and see whether limpet check wants more memory for that",
			m.topic, m.size, m.size>>20+1)
	default:
		return m, "", nil
	}
}

func (l *loader) forLimpet(m message) edge.Message {
	// Mosquitto does not record when a message came.
	out := edge.Message{Topic: m.topic, Payload: m.payload, Properties: m.properties, QoS: m.qos, Retain: m.retain, Waited: edge.Never}
	if m.expires != 0 {
		out.Expiry = secondsUntil(m.expires, l.now)
	}
	return out
}

// publisher lets No Local keep a message that came over a bridge from going back.
func (l *loader) publisher(m message) edge.Origin {
	if s := l.sessions[m.client]; s.spool != nil {
		return edge.Origin{ClientID: s.id}
	}
	return l.origin(m.client, m.user, m.port)
}

// origin trusts a user name only if the client's listener checks it. If that is
// unknown, all of them must, or its own session might be closed to the client.
func (l *loader) origin(clientID, user string, port uint16) edge.Origin {
	o := edge.Origin{ClientID: clientID, User: user}
	listeners := l.config.Listeners
	for i, listener := range listeners {
		if port != 0 && strings.HasSuffix(listener.Address, fmt.Sprint(":", port)) {
			o.Listener, listeners = listener.Address, listeners[i:i+1]
			break
		}
	}
	for _, listener := range listeners {
		switch {
		case user != "" && listener.UsernameFromCert:
			o.AuthMethod = edge.ByCertificate
		case user != "" && *cmp.Or(listener.PasswordFile, &l.config.Auth.PasswordFile) != "":
			o.AuthMethod = edge.ByPassword
		default:
			o.AuthMethod = edge.Anonymous
			return o
		}
	}
	return o
}
