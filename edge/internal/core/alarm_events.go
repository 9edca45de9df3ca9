package core

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// eventLinger is how long an alarm outlasts its last event, unless data was lost.
	eventLinger = 10 * time.Minute
	// An alarm names its first few subjects, so that it changes only a few times.
	subjectsNamed = 3
	subjectBytes  = 160
	// thrownOffTimes within eventLinger make a client's disconnections an alarm.
	thrownOffTimes   = 3
	thrownOffTracked = 64
)

// event is the name of an alarm that tells of what has happened, not of a state.
type event string

// The limits that can refuse a client.
const (
	overConnections   event = "limit/max_connections"
	overSessions      event = "limit/max_sessions"
	overSubscriptions event = "limit/max_subscriptions"
	overPacketSize    event = "limit/max_packet_size"
	overTopicLevels   event = "limit/max_topic_levels"
	overRetainedBytes event = "limit/max_retained_bytes"
	overMemory        event = "limit/max_memory"
	overQueuedBytes   event = "limit/max_queued_bytes"
	overStoreSize     event = "limit/max_size"
	underMinFree      event = "limit/min_free"
	diskTooSlow       event = "storage/slow"
)

// A client's own trouble.
const (
	thrownOff       event = "clients/thrown-off"
	groupHeldUp     event = "clients/group-held-up"
	waitsForMemory  event = "clients/waiting"
	slowClient      event = "clients/slow"
	hung            event = "clients/hung"
	deniedToPublish event = "clients/denied"
	tooLargeForOne  event = "clients/too-large"
	tooLateForOne   event = "clients/dropping"
)

// Losses, whose alarms are stored, and stay until an operator clears them.
const (
	lostToQueueLimit event = "loss/queue-full"
	lostToStoreLimit event = "loss/store-full"
	lostWithSession  event = "loss/session-expired"
	lostByBridge     event = "loss/bridge"
	lostToDamage     event = "storage/damage"
)

// eventTexts has a %s for the subjects in each.
var eventTexts = map[event]string{
	overConnections:   "limits.max_connections is refusing %s; raise it, or disconnect other clients",
	overSessions:      "limits.max_sessions is refusing %s; raise it, or remove old sessions with 'limpet sessions prune'",
	overSubscriptions: "limits.max_subscriptions is refusing subscriptions of %s; raise it, or use wildcards",
	overPacketSize:    "limits.max_packet_size is refusing packets from %s; raise it, or send smaller ones",
	overTopicLevels:   "limits.max_topic_levels is refusing topics from %s; raise it, or use shorter ones",
	overRetainedBytes: "limits.max_retained_bytes is refusing retained values from %s; raise it, or delete some with 'limpet retained delete'",
	overMemory:        "limits.max_memory is refusing %s; raise it, or look for what holds the memory with 'limpet sessions list'",
	overQueuedBytes:   "publishers are being refused because max_queued_bytes is reached by the queue of %s; let it drain, purge it, or raise the limit",
	overStoreSize:     "storage.max_size is refusing what would have to be stored for %s",
	underMinFree:      "storage.min_free is refusing what would have to be stored for %s",

	thrownOff:       "the broker keeps having to disconnect %s",
	groupHeldUp:     "the shared subscription %s has stopped behind messages that no connected member can take; connect one that may read them and accepts their size",
	waitsForMemory:  "large messages from or to %s have to wait for memory that slow clients hold; raise limits.max_memory",
	diskTooSlow:     "publishes from %s are being refused because the disk does not keep up",
	slowClient:      "messages are overflowing from memory to disk, because they come faster than they are taken by %s",
	hung:            "the broker has disconnected %s, and discarded what a clean session had queued",
	deniedToPublish: "the ACL is refusing messages from %s, which MQTT 3 cannot tell a client; the log has the topics",
	tooLargeForOne:  "messages are being dropped because they are over the packet size that is accepted by %s",
	tooLateForOne:   "messages are being dropped because they are not taken in time by %s; 'limpet sessions show' has the counts",

	lostToQueueLimit: "messages were dropped because a queue was full, for %s; 'limpet sessions show' has the counts",
	lostToStoreLimit: "messages were dropped because the store was full, for %s; 'limpet sessions show' has the counts",
	lostWithSession:  "messages were still queued when the session expired, for %s; see sessions.max_expiry",
	lostByBridge:     "a bridge discarded messages, for %s; 'limpet bridge list --json' has the counts",
	lostToDamage: "stored data was lost to damage, and the rest salvaged: %s. 'limpet status' counts the messages, " +
		"and the data directory's damaged folder has any bad bytes",
}

// key returns the config key of a limit, without its table.
func (e event) key() string { return strings.TrimPrefix(string(e), "limit/") }

func (e event) isLoss() bool { return e == lostToDamage || strings.HasPrefix(string(e), "loss/") }

// events is the alarms of that kind that are raised.
type events struct {
	raised    map[event]*eventAlarm
	thrownOff map[string]repeats // by client id
	timer     timer
}

type eventAlarm struct {
	store.Alarm
	detail string // of its first event
	until  store.Time
}

type repeats struct {
	count int
	last  store.Time
}

// report raises the alarm for an event that befell a client or a file, or prolongs
// it. That is cheap enough to be done for every message.
func (b *Broker) report(e event, subject, detail string) {
	subject = subject[:min(len(subject), subjectBytes)]
	alarm := b.events.raised[e]
	if alarm == nil {
		alarm = &eventAlarm{Alarm: store.Alarm{Name: string(e), Since: alarmTime()}, detail: detail, until: store.Forever}
		b.events.raised[e] = alarm
	}
	if !e.isLoss() {
		alarm.until = b.now.Add(eventLinger)
		b.timers.wakeBy(&b.events.timer, alarm.until)
	}
	if len(alarm.Subjects) > subjectsNamed || slices.Contains(alarm.Subjects, subject) {
		return
	}
	alarm.Subjects = append(alarm.Subjects, strings.Clone(subject))
	b.showEvent(alarm)
	if e.isLoss() {
		b.saveLosses(b.store.FlushDue())
	}
}

func (b *Broker) showEvent(alarm *eventAlarm) {
	e := event(alarm.Name)
	message := fmt.Sprintf(eventTexts[e], nameSome(alarm.Subjects))
	if alarm.detail != "" {
		message += " (" + alarm.detail + ")"
	}
	if e.isLoss() {
		message += "; end this alarm with 'limpet alarms clear " + alarm.Name + "'"
	}
	b.raise(Alarm{Name: alarm.Name, Message: message, Since: alarm.Since, Clearable: true}, slog.LevelError)
}

// nameSome lists the first few of names, each in quotes.
func nameSome(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), subjectsNamed)] {
		quoted = append(quoted, strconv.Quote(name[:min(len(name), subjectBytes)]))
	}
	if len(names) > subjectsNamed {
		return strings.Join(quoted, ", ") + " and others"
	}
	return strings.Join(quoted, ", ")
}

func (b *Broker) saveLosses(due store.Time) store.Commit {
	var losses []store.Alarm
	for _, e := range slices.Sorted(maps.Keys(b.events.raised)) {
		if e.isLoss() {
			losses = append(losses, b.events.raised[e].Alarm)
		}
	}
	return b.store.SaveAlarms(losses, due)
}

func (b *Broker) restoreLosses(stored []store.Alarm) {
	for _, loss := range stored {
		if e := event(loss.Name); eventTexts[e] != "" {
			b.events.raised[e] = &eventAlarm{Alarm: loss, until: store.Forever}
			b.showEvent(b.events.raised[e])
		}
	}
}

// endEvents ends the alarms that would have ended by themselves at time t.
func (b *Broker) endEvents(t store.Time) {
	for _, e := range slices.Sorted(maps.Keys(b.events.raised)) {
		if until := b.events.raised[e].until; until > t {
			b.timers.wakeBy(&b.events.timer, until)
			continue
		}
		delete(b.events.raised, e)
		b.ClearAlarm(string(e))
	}
}

// DismissAlarm ends a Clearable alarm for an operator, and returns once a power
// cut would not bring it back. The next event raises it again.
func (b *Broker) DismissAlarm(ctx context.Context, name string) error {
	return Await(ctx, b, func(done func(error)) { b.dismiss(event(name), done) })
}

func (b *Broker) dismiss(e event, done func(error)) {
	switch {
	case b.events.raised[e] != nil:
	case slices.ContainsFunc(b.Alarms(), func(a Alarm) bool { return a.Name == string(e) }):
		done(Refuse(ErrConflict, "the alarm %q ends by itself, once its cause is gone", e))
		return
	default:
		done(Refuse(ErrNotFound, "no alarm is named %.200q; 'limpet alarms list' has the names", e))
		return
	}
	delete(b.events.raised, e)
	b.ClearAlarm(string(e))
	if !e.isLoss() {
		done(nil)
		return
	}
	b.whenDurable(b.saveLosses(b.now), done)
}

// Dropped implements store.Owner.
func (s *Session) Dropped(why store.DropReason) {
	switch why {
	case store.DropQueueFull:
		s.broker.report(lostToQueueLimit, s.ClientID, "")
	case store.DropStoreFull:
		s.broker.report(lostToStoreLimit, s.ClientID, "")
	case store.DropDamaged:
		s.broker.report(lostToDamage, s.ClientID, "")
	case store.DropTooLarge:
		s.broker.report(tooLargeForOne, s.ClientID, "")
	case store.DropSlowReader, store.DropExpired:
		// A bridge's drops, and a queue that ends with its session, are losses.
		if Kind(s.Kind) != Bridge && !s.ended {
			s.broker.report(tooLateForOne, s.ClientID, why.String())
		}
	default:
	}
	if Kind(s.Kind) == Bridge && slices.Contains([]store.DropReason{store.DropExpired, store.DropTooLarge, store.DropDenied, store.DropNoRule, store.DropSlowReader}, why) {
		s.broker.report(lostByBridge, s.ClientID, why.String())
	}
}

// ReportLoss raises the alarm for messages that a bridge has discarded. It may be
// called from any goroutine.
func (b *Broker) ReportLoss(subject, detail string) {
	b.Post(func() { b.report(lostByBridge, subject, detail) })
}

// noteThrownOff counts a disconnection for a client's own fault, and reports
// whether an alarm now tells of it.
func (b *Broker) noteThrownOff(clientID, detail string) bool {
	recent := b.events.thrownOff
	clientID = strings.Clone(clientID[:min(len(clientID), subjectBytes)])
	maps.DeleteFunc(recent, func(_ string, r repeats) bool { return b.now.Sub(r.last) > eventLinger })
	r, tracked := recent[clientID]
	r = repeats{min(r.count+1, thrownOffTimes), b.now}
	if tracked || len(recent) < thrownOffTracked {
		recent[clientID] = r
	}
	if r.count == thrownOffTimes {
		b.report(thrownOff, clientID, detail)
	}
	return r.count == thrownOffTimes
}
