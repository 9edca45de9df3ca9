package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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
	for _, in := range p.in {
		filter := p.preset.WireFilter(in.Filter)
		i := slices.IndexFunc(wanted, func(r *request) bool { return r.filter == filter })
		if i < 0 {
			i, wanted = len(wanted), append(wanted, &request{kind: mqtt.TypeSubscribe, filter: filter, echoes: p.wouldEcho(in)})
		}
		wanted[i].qos = max(wanted[i].qos, in.QoS)
	}
	for _, name := range p.ControlTopics {
		wanted = slices.DeleteFunc(wanted, func(r *request) bool { return r.filter == name })
		wanted = append(wanted, &request{kind: mqtt.TypeSubscribe, filter: name, qos: 1, control: true})
	}
	var all []*request
	for _, filter := range subscribed {
		if !slices.ContainsFunc(wanted, func(r *request) bool { return r.filter == filter }) {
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

// controlQueue is the part of a link's state that is about requests.
type controlQueue struct {
	todo      []*request
	pending   *request
	pendingID uint16
	askedAt   time.Time
	nextAt    time.Time
	// awaitsController is true until a Controller has had its first word.
	awaitsController bool
}

func (l *link) openControl() {
	l.control.pendingID = lastMessageID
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
			l.control.todo = append(l.control.todo, r)
		}
	}
	l.showRequests()
	if l.controller != nil {
		l.control.awaitsController = true
		l.helpers.Go(func() { l.controller.Serve(l.helping, channel{l}) })
	}
}

func (l *link) sendRequests() {
	if l.control.pending != nil && l.due(l.control.askedAt.Add(l.plan.AckTimeout+l.requestAllowance())) {
		l.putOff(fmt.Sprintf("no answer within %v", l.plan.AckTimeout))
	}
	if l.control.pending != nil || len(l.control.todo) == 0 || !l.due(l.control.nextAt) {
		return
	}
	i := slices.IndexFunc(l.control.todo, func(r *request) bool {
		// A command that answers "online" must not be taken for an old one.
		early := r.kind == mqtt.TypePublish && r.done == nil && l.inbox.lag.Load() != nil && !l.due(l.began.Add(2*catchUpBusy))
		return l.due(r.notBefore) && !early && (r.kind != mqtt.TypePublish || len(l.inflight) < l.limits.Inflight)
	})
	if i < 0 {
		return
	}
	l.control.pending, l.control.askedAt, l.control.nextAt = l.control.todo[i], l.now, l.now.Add(l.plan.preset.SubscribeGap)
	l.control.todo = without(l.control.todo, i)
	if l.control.pendingID == math.MaxUint16 {
		l.control.pendingID = lastMessageID
	}
	l.control.pendingID++
	l.due(l.control.askedAt.Add(l.plan.AckTimeout))
	l.ask(l.control.pending)
}

func (l *link) ask(r *request) {
	version := l.conn.Version
	switch {
	case r.kind == mqtt.TypeUnsubscribe || r.barred:
		l.conn.Send(&mqtt.Unsubscribe{PacketID: l.control.pendingID, Filters: []string{r.filter}})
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
		l.conn.Send(&mqtt.Subscribe{PacketID: l.control.pendingID, Subscriptions: []mqtt.Subscription{sub}})
	default:
		publish := cmp.Or(r.publish, new(l.plan.presence(l.plan.OnlinePayload, &l.limits)))
		publish.PacketID = l.control.pendingID
		if l.limits.OnlyQoS0 {
			publish.QoS = 0
			l.onRequestAck(mqtt.TypePuback, publish.PacketID, mqtt.Success)
		}
		l.conn.Send(publish)
		l.pacer.Charge(l.now, &l.limits, publish, publish.Size(version))
	}
}

// requestAllowance is the time that the pending request needs on a slow link.
func (l *link) requestAllowance() time.Duration {
	if r := l.control.pending; r != nil && r.publish != nil {
		return time.Duration(len(r.publish.Payload)) * time.Second / slowBytesPerSecond
	}
	return 0
}

// isSubscribing reports whether a subscription is being made, or about to be.
func (l *link) isSubscribing() bool {
	subscribes := func(r *request) bool { return r != nil && r.kind == mqtt.TypeSubscribe && !r.notBefore.After(l.now) }
	return subscribes(l.control.pending) || slices.ContainsFunc(l.control.todo, subscribes)
}

// requestsFirst reports whether messages should still wait. That way the reply
// to a message finds its subscription, and a hang-up has one possible cause.
func (l *link) requestsFirst() bool {
	if l.due(l.began.Add(requestHeadStart)) {
		return false
	}
	return l.control.awaitsController || l.control.pending != nil || slices.ContainsFunc(l.control.todo, func(r *request) bool { return !r.notBefore.After(l.now) })
}

// requestsInFlight is how much of the upstream's window the pending request takes.
func (l *link) requestsInFlight() int {
	if l.control.pending != nil && l.control.pending.kind == mqtt.TypePublish {
		return 1
	}
	return 0
}

func (l *link) onRequestAck(in mqtt.Type, id uint16, reason mqtt.Reason) {
	r := l.control.pending
	if r == nil || id != l.control.pendingID {
		return
	}
	r.hangUps = 0
	switch {
	case in == mqtt.TypeUnsuback: // if it is refused, asking again would not help
		r.unsubscribed = true
		l.setSubscribed(r.filter, false)
	case reason.Failed():
		l.putOff((&upstream.Refusal{In: in, Reason: reason}).Error())
		return
	}
	if !r.barred {
		r.problem = ""
	}
	if r.done != nil {
		r.done(nil)
	}
	r.failures, l.control.pending = 0, nil
	l.showRequests()
}

func (l *link) putOff(problem string) {
	r := l.control.pending
	if r.done != nil {
		l.control.pending = nil
		r.done(errors.New(problem))
		return
	}
	r.failures++
	r.problem, r.notBefore = problem, l.now.Add(requestWait(r.failures))
	l.control.todo, l.control.pending = append(l.control.todo, r), nil
	l.showRequests()
}

// blameRequest reports whether the connection ended with a request unanswered.
func (l *link) blameRequest(cause error) bool {
	r := l.control.pending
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
