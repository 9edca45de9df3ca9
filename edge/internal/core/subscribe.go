package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const subscriptionBytes = 320 // charged beside its filter

func filterBytes(filter string) int64 { return int64(memory.Allocated(len(filter))) }

// Subscription is a topic filter with its options.
type Subscription = store.Subscription

// The values of Subscription.RetainHandling.
const (
	retainedAlways = 0
	retainedIfNew  = 1
	RetainedNever  = 2
)

// MaxSubscriptionID is the highest identifier that MQTT has.
const MaxSubscriptionID = 1<<28 - 1

// Exclude is the ID of an in-process client's subscription that keeps all that it
// matches from the session. No MQTT identifier is so high.
const Exclude uint32 = MaxSubscriptionID + 1

func (s *Session) excludes(name []byte) bool {
	return s.Internal() && slices.ContainsFunc(s.subscriptions, func(sub *subscription) bool {
		return sub.ID == Exclude && topic.Match(sub.Filter, name)
	})
}

type subscription struct {
	Subscription
	session *Session
	ids     []uint32                    // the ID, as messages share it
	entry   *topic.Entry[*subscription] // nil for a member of a group
	group   *group
	// owedRetained says that it is in its session's replay.
	owedRetained bool
}

func (sub *subscription) set(options Subscription) {
	sub.Subscription, sub.ids = options, nil
	if options.ID != 0 {
		sub.ids = []uint32{options.ID}
	}
}

// CheckFilter returns a filter without its $share/NAME/, or why it is no filter.
func CheckFilter(filter string) (inner string, shared bool, err error) {
	group, inner, err := topic.SplitShared(filter)
	if err == nil {
		err = topic.CheckFilter(inner)
	}
	return inner, group != "", err
}

func (c *Conn) onSubscribe(h mqtt.Header, body []byte) {
	var p mqtt.Subscribe
	if err := p.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return
	}
	for _, wanted := range p.Subscriptions {
		if _, shared, err := CheckFilter(wanted.Filter); err != nil {
			c.disconnect(mqtt.MalformedPacket, "a bad topic filter: "+err.Error())
			return
		} else if shared && wanted.NoLocal {
			c.disconnect(mqtt.ProtocolError, "No Local on a shared subscription") // [MQTT-3.8.3-4]
			return
		}
	}
	s := c.session
	ack := mqtt.Suback{Type: mqtt.TypeSuback, PacketID: p.PacketID}
	for _, wanted := range p.Subscriptions {
		ack.Reasons = append(ack.Reasons, c.subscribe(Subscription{
			Filter: wanted.Filter, ID: p.ID, QoS: wanted.QoS, RetainHandling: wanted.RetainHandling,
			NoLocal: wanted.NoLocal || c.isBridge, RetainAsPublished: wanted.RetainAsPublished || c.isBridge,
		}))
	}
	if s.Resubscribe {
		s.Resubscribe = false
		s.queue.SavePresence(c.broker.store.FlushDue())
	}
	c.subacksOwed++
	c.reply(reply{receipt: after(s.savedAt), packet: ack.Append(nil, c.version), Ack: mqtt.Ack{Type: ack.Type}})
	if s.replay != nil && c.subacksOwed == 0 && s.eagerReplays < eagerReplaysMax {
		s.eagerReplays++
		s.replayRetained() // Ahead of whatever is published next.
	}
}

func (c *Conn) subscribe(options Subscription) mqtt.Reason {
	if inner, _, _ := CheckFilter(options.Filter); c.principal.Access != nil && !c.principal.Access.MaySubscribe(inner) {
		c.broker.log.Warn("subscription denied", c.who(), logs.Text("filter", options.Filter))
		return mqtt.NotAuthorized
	}
	reason, err := c.session.subscribe(options)
	if err != nil {
		c.broker.log.Warn("subscription refused", c.who(), logs.Text("filter", options.Filter), logs.Text("cause", err.Error()))
	}
	return reason
}

// subscribe adds or replaces a subscription, which is on disk with s.savedAt.
// The error explains a reason that is a failure.
func (s *Session) subscribe(options Subscription) (mqtt.Reason, error) {
	b := s.broker
	inner, shared, err := CheckFilter(options.Filter)
	if err != nil {
		return mqtt.TopicFilterInvalid, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if shared && options.Upgrade {
		return mqtt.TopicFilterInvalid, fmt.Errorf("%w: a shared subscription cannot upgrade QoS 0; leave out Upgrade", ErrInvalid)
	}
	if s.options == nil && topic.Levels(inner) > b.settings.Limits.MaxTopicLevels {
		b.report(overTopicLevels, s.ClientID, "")
		return mqtt.TopicFilterInvalid, fmt.Errorf("%w: the filter is over limits.max_topic_levels", ErrInvalid)
	}
	if coversStatistics(options.Filter) {
		b.refreshStatistics() // First, so that they arrive once, as retained values.
		b.statistics.readers[s] = struct{}{}
	}
	i, existed := s.findSubscription(options.Filter)
	if !existed || s.subscriptions[i].Subscription != options {
		if limit := s.subscriptionLimit(options.Filter, existed, shared); limit != "" {
			b.report(limit, s.ClientID, "")
			return mqtt.QuotaExceeded, fmt.Errorf("%w: at %s", ErrNoRoom, limit.key())
		}
		s.addSubscription(options)
		s.savedAt = s.queue.SaveSubscription(options, b.now)
		if g := s.subscriptions[i].group; g != nil && s.policy.stores(&s.Identity) {
			g.persistFor(s)
		}
	}
	if !shared && (options.RetainHandling == retainedAlways || options.RetainHandling == retainedIfNew && !existed) {
		s.startReplay(s.subscriptions[i])
	}
	return mqtt.Reason(options.QoS), nil
}

// subscriptionLimit names the limit that a change would break, if any.
func (s *Session) subscriptionLimit(filter string, existed, shared bool) event {
	b, growth := s.broker, subscriptionBytes+filterBytes(filter)
	switch {
	case s.options != nil:
		return "" // The config asked for it.
	case s.queue.Stored() && b.store.Room(0) == store.Full:
		return b.storeLimit()
	case existed:
		return ""
	case len(s.subscriptions) >= b.settings.Limits.MaxSubscriptions:
		return overSubscriptions
	case shared && b.sessions[filter] == nil && len(b.sessions) >= b.settings.Limits.MaxSessions:
		return overSessions // which counts shared subscriptions
	case !b.budget.Spares(growth) || !b.budget.State.Allows(int64(len(s.subscriptions))*subscriptionBytes+s.filterBytes, growth):
		return overMemory
	default:
		return ""
	}
}

func (s *Session) findSubscription(filter string) (int, bool) {
	return slices.BinarySearchFunc(s.subscriptions, filter, func(sub *subscription, filter string) int {
		return strings.Compare(sub.Filter, filter)
	})
}

// addSubscription changes memory only.
func (s *Session) addSubscription(options Subscription) {
	b := s.broker
	i, existed := s.findSubscription(options.Filter)
	if existed {
		sub := s.subscriptions[i]
		options.Filter = sub.Filter // The string that the tree holds.
		if sub.set(options); sub.group != nil {
			sub.group.raiseQoS(sub.QoS)
		}
		return
	}
	sub := &subscription{session: s}
	sub.set(options)
	s.subscriptions = slices.Insert(s.subscriptions, i, sub)
	b.budget.State.Charge(subscriptionBytes + filterBytes(sub.Filter))
	s.filterBytes += filterBytes(sub.Filter)
	b.totals.subscriptions++
	if _, shared, _ := CheckFilter(sub.Filter); shared {
		b.groupFor(sub.Filter).add(sub)
	} else {
		sub.entry = b.subscriptions.Add(sub.Filter, sub)
		sub.Filter = sub.entry.Filter()
	}
}

// Unsubscribe removes a subscription, which is off the disk with s.savedAt. What
// it has queued already is still delivered.
func (s *Session) Unsubscribe(filter string) (existed bool) {
	b := s.broker
	i, existed := s.findSubscription(filter)
	if !existed {
		return false
	}
	sub := s.subscriptions[i]
	if s.subscriptions = slices.Delete(s.subscriptions, i, i+1); len(s.subscriptions) < cap(s.subscriptions)/4 {
		s.subscriptions = append([]*subscription(nil), s.subscriptions...) // Nothing pays for the spare room.
	}
	s.savedAt = s.queue.SaveUnsubscribe(filter, b.now)
	s.stopReplay(sub)
	b.budget.State.Charge(-subscriptionBytes - filterBytes(filter))
	s.filterBytes -= filterBytes(filter)
	b.totals.subscriptions--
	if sub.group != nil {
		sub.group.remove(sub)
	} else {
		b.subscriptions.Remove(sub.entry)
	}
	return true
}

func (c *Conn) onUnsubscribe(h mqtt.Header, body []byte) {
	var p mqtt.Unsubscribe
	if err := p.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return
	}
	for _, filter := range p.Filters {
		if _, _, err := CheckFilter(filter); err != nil {
			c.disconnect(mqtt.MalformedPacket, "a bad topic filter: "+err.Error())
			return
		}
	}
	ack := mqtt.Suback{Type: mqtt.TypeUnsuback, PacketID: p.PacketID}
	for _, filter := range p.Filters {
		reason := mqtt.NoSubscriptionExisted
		if c.session.Unsubscribe(filter) {
			reason = mqtt.Success
		}
		ack.Reasons = append(ack.Reasons, reason)
	}
	c.reply(reply{receipt: after(c.session.savedAt), packet: ack.Append(nil, c.version), Ack: mqtt.Ack{Type: ack.Type}})
}
