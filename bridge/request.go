package bridge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// requestHeadStart is the longest that messages wait for a new connection's requests.
	requestHeadStart = 2 * time.Second
	firstRequestWait = 10 * time.Second
	lastRequestWait  = 15 * time.Minute
)

// A request is a control packet that each connection sends. Requests
// go one at a time, so that one which is refused, ignored or hung up on is
// known, and can be put off while all else goes on.
type request struct {
	kind    mqtt.Type // SUBSCRIBE, UNSUBSCRIBE or PUBLISH
	filter  string
	qos     byte
	echoes  bool // it would bring back what the bridge sends
	control bool // it subscribes to a control topic

	// This PUBLISH is sent once, and its result goes to done. Without these, a
	// PUBLISH is the one to the status topic.
	publish *mqtt.Publish
	done    func(error)
	// abandoned, if set, reports whether nobody waits for the result any more.
	abandoned func() bool

	failures int
	hangUps  int
	problem  string

	unsubscribed bool

	// On this connection:
	barred    bool // it echoes, and nothing prevents that
	notBefore time.Time
}

// requests lists the plan's requests, given what was once subscribed upstream.
func (p *plan) requests(subscribed []string) []*request {
	var wanted []*request
	find := func(filter string) int {
		return slices.IndexFunc(wanted, func(r *request) bool { return r.filter == filter })
	}
	for _, in := range p.in {
		filter := p.preset.WireFilter(in.Filter)
		if i := find(filter); i >= 0 {
			wanted[i].qos = max(wanted[i].qos, in.QoS)
		} else if !slices.Contains(p.ControlTopics, filter) {
			wanted = append(wanted, &request{kind: mqtt.TypeSubscribe, filter: filter, qos: in.QoS, echoes: p.wouldEcho(in)})
		}
	}
	for _, name := range p.ControlTopics {
		wanted = append(wanted, &request{kind: mqtt.TypeSubscribe, filter: name, qos: 1, control: true})
	}
	var all []*request
	for _, filter := range subscribed {
		if find(filter) < 0 {
			all = append(all, &request{kind: mqtt.TypeUnsubscribe, filter: filter})
		}
	}
	all = append(all, wanted...)
	if p.StatusTopic != "" { // last, so that "online" means ready for commands
		all = append(all, &request{kind: mqtt.TypePublish, filter: p.StatusTopic})
	}
	return all
}

// requestWait is how long to put off a request after its nth failure.
func requestWait(n int) time.Duration { return min(firstRequestWait<<min(n-1, 10), lastRequestWait) }

// requestQueue is the part of a link's state that is about requests.
type requestQueue struct {
	todo      []*request
	pending   *request
	pendingID uint16
	askedAt   time.Time
	nextAt    time.Time
	// awaitsController is true until a Controller has had its first word.
	awaitsController bool
}

func (l *link) openRequests() {
	for _, r := range l.requests {
		r.notBefore = time.Time{}
		r.barred = r.echoes && !l.plan.allowsOverlap(l.conn.Dialect)
		if r.barred {
			r.problem = "an out rule also sends there, and this upstream offers neither No Local nor try_private " +
				"to keep those messages from coming back; give the two directions separate upstream topics"
		}
		// One hang-up may be chance. After more, the connection must first show
		// that it lasts, so a flapping link cannot push the wait up.
		if r.hangUps > 1 {
			r.notBefore = l.now.Add(requestWait(r.hangUps - 1))
		}
		if (r.kind != mqtt.TypeUnsubscribe && !r.barred) || l.conn.Connack.SessionPresent && !r.unsubscribed {
			l.todo = append(l.todo, r)
		}
	}
	l.showRequests()
	if l.controller != nil {
		l.awaitsController = true
		l.helpers.Go(func() { l.controller.Serve(l.helping, channel{l}) })
	}
}

// submit queues a Controller's request. It takes the place of those that the
// Controller has given up, or they would pile up while the upstream is slow.
func (l *link) submit(r *request) {
	l.todo = slices.DeleteFunc(l.todo, func(old *request) bool { return old.abandoned != nil && old.abandoned() })
	l.todo = append(l.todo, r)
	l.awaitsController = false
}

func (l *link) sendRequests() {
	if l.pending != nil && l.reachedOrWakeAt(l.askedAt.Add(l.plan.AckTimeout+l.requestAllowance())) {
		l.endRequest(fmt.Errorf("no answer within %v", l.plan.AckTimeout))
	}
	if l.pending != nil || len(l.todo) == 0 || !l.reachedOrWakeAt(l.nextAt) {
		return
	}
	i := slices.IndexFunc(l.todo, func(r *request) bool {
		// A command that answers "online" must not be taken for an old one.
		early := r.kind == mqtt.TypePublish && r.done == nil && l.inbox.lag.Load() != nil && !l.reachedOrWakeAt(l.began.Add(2*catchUpBusy))
		return l.reachedOrWakeAt(r.notBefore) && !early && (r.kind != mqtt.TypePublish || len(l.inflight) < l.limits.Inflight)
	})
	if i < 0 {
		return
	}
	l.pending, l.askedAt, l.nextAt = l.todo[i], l.now, l.now.Add(l.plan.preset.SubscribeGap)
	l.todo = without(l.todo, i)
	l.pendingID = max(l.pendingID+1, lastMessageID+1) // also when it wraps
	l.reachedOrWakeAt(l.askedAt.Add(l.plan.AckTimeout))
	l.ask(l.pending)
}

func (l *link) ask(r *request) {
	version := l.conn.Version
	switch {
	case r.kind == mqtt.TypeUnsubscribe || r.barred:
		l.conn.Send(&mqtt.Unsubscribe{PacketID: l.pendingID, Filters: []string{r.filter}})
	case r.kind == mqtt.TypeSubscribe:
		sub := mqtt.Subscription{Filter: r.filter, QoS: r.qos}
		if !r.control {
			l.inbox.lag.CompareAndSwap(nil, &lag{since: l.now, noticed: l.now}) // retained values may follow
		}
		if version == mqtt.V5 && !l.plan.preset.NoNoLocal && !r.control {
			sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling = true, true, spool.RetainedIfNew
		}
		r.unsubscribed = false
		l.setSubscribed(r.filter, true)
		l.conn.Send(&mqtt.Subscribe{PacketID: l.pendingID, Subscriptions: []mqtt.Subscription{sub}})
	default:
		publish := cmp.Or(r.publish, new(l.plan.presence(l.plan.OnlinePayload, &l.limits)))
		publish.PacketID = l.pendingID
		if l.limits.OnlyQoS0 {
			publish.QoS = 0
			l.onRequestAck(mqtt.Ack{Type: mqtt.TypePuback, PacketID: l.pendingID})
		}
		l.conn.Send(publish)
		l.pacer.Charge(l.now, &l.limits, publish, publish.Size(version))
	}
}

// requestAllowance is the time that the pending request needs on a slow link.
func (l *link) requestAllowance() time.Duration {
	if r := l.pending; r != nil && r.publish != nil {
		return time.Duration(len(r.publish.Payload)) * time.Second / slowBytesPerSecond
	}
	return 0
}

// isSubscribing reports whether a subscription is being made, or about to be.
func (l *link) isSubscribing() bool {
	subscribes := func(r *request) bool { return r != nil && r.kind == mqtt.TypeSubscribe && !r.notBefore.After(l.now) }
	return subscribes(l.pending) || slices.ContainsFunc(l.todo, subscribes)
}

// requestsFirst reports whether messages should still wait. That way the reply
// to a message finds its subscription, and a hang-up has one possible cause.
func (l *link) requestsFirst() bool {
	if l.reachedOrWakeAt(l.began.Add(requestHeadStart)) {
		return false
	}
	isDue := func(r *request) bool { return !r.notBefore.After(l.now) }
	return l.awaitsController || l.pending != nil || slices.ContainsFunc(l.todo, isDue)
}

func (l *link) onRequestAck(ack mqtt.Ack) {
	r := l.pending
	if r == nil || ack.PacketID != l.pendingID {
		return
	}
	r.hangUps = 0
	var err error
	if ack.Type == mqtt.TypeUnsuback { // if it is refused, asking again would not help
		r.unsubscribed = true
		l.setSubscribed(r.filter, false)
	} else if ack.Reason.Failed() {
		err = &upstream.Refusal{In: ack.Type, Reason: ack.Reason}
	}
	l.endRequest(err)
}

// endRequest is done with the pending request, or puts it off if it has failed.
func (l *link) endRequest(err error) {
	r := l.pending
	l.pending = nil
	switch {
	case r.done != nil:
		r.done(err)
	case err != nil:
		r.failures++
		r.problem, r.notBefore = err.Error(), l.now.Add(requestWait(r.failures))
		l.todo = append(l.todo, r)
	case r.barred: // its problem stays
		r.failures = 0
	default:
		r.failures, r.problem = 0, ""
	}
	l.showRequests()
}

// blameRequest reports whether the connection ended with a request unanswered.
func (l *link) blameRequest(cause error) bool {
	r := l.pending
	if r == nil {
		return false
	}
	if r.hangUps++; r.hangUps > 1 {
		r.problem = "each time it was asked for, " + upstream.Explain(cause)
		l.showRequests()
	}
	return true
}

func (l *link) showRequests() {
	const shownMax = 5
	var problems []string
	for _, r := range l.requests {
		switch {
		case r.problem == "" || r.kind == mqtt.TypeUnsubscribe || len(problems) == shownMax:
		case r.kind == mqtt.TypeSubscribe:
			problems = append(problems, fmt.Sprintf("not subscribed to %q: %s", r.filter, r.problem))
		default:
			problems = append(problems, fmt.Sprintf("could not publish to status_topic %q: %s", r.filter, r.problem))
		}
	}
	l.tracker.warn(warnSubscriptions, strings.Join(problems, "; "))
}

// setSubscribed remembers what the upstream's session may hold.
func (l *link) setSubscribed(filter string, subscribed bool) {
	l.spool.Save(func(s *spool.State) {
		switch i := slices.Index(s.Subscribed, filter); {
		case subscribed && i < 0:
			s.Subscribed = append(slices.Clip(s.Subscribed[max(0, len(s.Subscribed)-2*rulesMax):]), filter)
		case !subscribed && i >= 0:
			s.Subscribed = slices.Concat(s.Subscribed[:i], s.Subscribed[i+1:])
		}
	})
}
