package bridge

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// errandHeadStart is the longest that messages wait for a new connection's errands.
	errandHeadStart = 2 * time.Second
	firstErrandWait = 10 * time.Second
	lastErrandWait  = 15 * time.Minute
)

// An errand is a request that each connection makes of the upstream. Errands
// go one at a time, so that one which is refused, ignored or hung up on is
// known, and can be put off while all else goes on.
type errand struct {
	kind   mqtt.Type // SUBSCRIBE, UNSUBSCRIBE, or PUBLISH to the status topic
	filter string
	qos    byte
	echoes bool // it would bring back what the bridge sends

	failures int
	hangUps  int
	problem  string

	unsubscribed bool

	// On this connection:
	barred    bool // it echoes, and nothing prevents that
	notBefore time.Time
}

// errands lists the plan's errands, given what was once subscribed upstream.
func (p *plan) errands(subscribed []string) []*errand {
	var wanted []*errand
	for _, r := range p.in {
		filter := p.wireFilter(r.Filter)
		i := slices.IndexFunc(wanted, func(e *errand) bool { return e.filter == filter })
		if i < 0 {
			i, wanted = len(wanted), append(wanted, &errand{kind: mqtt.TypeSubscribe, filter: filter, echoes: p.wouldEcho(r)})
		}
		wanted[i].qos = max(wanted[i].qos, r.QoS)
	}
	var all []*errand
	for _, filter := range subscribed {
		if !slices.ContainsFunc(wanted, func(e *errand) bool { return e.filter == filter }) {
			all = append(all, &errand{kind: mqtt.TypeUnsubscribe, filter: filter})
		}
	}
	all = append(all, wanted...)
	if p.StatusTopic != "" { // last, so that "online" means ready for commands
		all = append(all, &errand{kind: mqtt.TypePublish, filter: p.StatusTopic})
	}
	return all
}

// errandWait is how long to put off an errand after its nth failure.
func errandWait(n int) time.Duration { return min(firstErrandWait<<min(n-1, 10), lastErrandWait) }

// chores is the part of a link's state that is about errands.
type chores struct {
	todo       []*errand
	pending    *errand
	pendingID  uint16
	askedAt    time.Time
	nextErrand time.Time
}

func (l *link) beginErrands() {
	l.pendingID = lastMessageID
	for _, e := range l.errands {
		e.notBefore = time.Time{}
		e.barred = e.echoes && !l.plan.preventsEcho(l.dialect)
		if e.barred {
			e.problem = "an out rule also sends there, and this upstream offers neither No Local nor try_private " +
				"to keep those messages from coming back; give the two directions separate upstream topics"
		}
		// One hang-up may be chance. After more, the connection must first show
		// that it lasts, so a flapping link cannot push the wait up.
		if e.hangUps > 1 {
			e.notBefore = l.now.Add(errandWait(e.hangUps - 1))
		}
		if (e.kind != mqtt.TypeUnsubscribe && !e.barred) || l.connack.SessionPresent && !e.unsubscribed {
			l.todo = append(l.todo, e)
		}
	}
	l.showErrands()
}

func (l *link) runErrands() {
	if l.pending != nil && l.due(l.askedAt.Add(l.plan.AckTimeout)) {
		l.putOff(fmt.Sprintf("no answer within %v", l.plan.AckTimeout))
	}
	if l.pending != nil || len(l.todo) == 0 || !l.due(l.nextErrand) {
		return
	}
	i := slices.IndexFunc(l.todo, func(e *errand) bool {
		return l.due(e.notBefore) && (e.kind != mqtt.TypePublish || len(l.flights) < l.limits.inflight)
	})
	if i < 0 {
		return
	}
	l.pending, l.askedAt, l.nextErrand = l.todo[i], l.now, l.now.Add(l.plan.preset.subscribeGap)
	l.todo = without(l.todo, i)
	if l.pendingID == math.MaxUint16 {
		l.pendingID = lastMessageID
	}
	l.pendingID++
	l.due(l.askedAt.Add(l.plan.AckTimeout))
	l.ask(l.pending)
}

func (l *link) ask(e *errand) {
	version := l.dialect.version
	switch {
	case e.kind == mqtt.TypeUnsubscribe || e.barred:
		l.out = (&mqtt.Unsubscribe{PacketID: l.pendingID, Filters: []string{e.filter}}).Append(l.out, version)
	case e.kind == mqtt.TypeSubscribe:
		sub := mqtt.Subscription{Filter: e.filter, QoS: e.qos}
		if version == mqtt.V5 && !l.plan.preset.noNoLocal {
			sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling = true, true, retainedIfNew
		}
		e.unsubscribed = false
		l.spool.memo.setSubscribed(e.filter, true)
		l.out = (&mqtt.Subscribe{PacketID: l.pendingID, Subscriptions: []mqtt.Subscription{sub}}).Append(l.out, version)
	default:
		online := l.plan.presence(l.plan.OnlinePayload, &l.limits)
		online.PacketID = l.pendingID
		if l.limits.onlyQoS0 {
			online.PacketID, l.pending = 0, nil
		}
		l.out = online.Append(l.out, version)
		l.pacer.charge(l.now, &l.limits, online.Size(version))
	}
}

// errandsFirst reports whether messages should still wait. That way the reply
// to a message finds its subscription, and a hang-up has one possible cause.
func (l *link) errandsFirst() bool {
	if l.due(l.began.Add(errandHeadStart)) {
		return false
	}
	return l.pending != nil || slices.ContainsFunc(l.todo, func(e *errand) bool { return !e.notBefore.After(l.now) })
}

// errandFlights is how much of the upstream's window the pending errand takes.
func (l *link) errandFlights() int {
	if l.pending != nil && l.pending.kind == mqtt.TypePublish {
		return 1
	}
	return 0
}

func (l *link) onErrandAck(in mqtt.Type, id uint16, reason mqtt.Reason) {
	e := l.pending
	if e == nil || id != l.pendingID {
		return
	}
	e.hangUps = 0
	switch {
	case in == mqtt.TypeUnsuback: // if it is refused, asking again would not help
		e.unsubscribed = true
		l.spool.memo.setSubscribed(e.filter, false)
	case reason.Failed():
		l.putOff((&refusal{in: in, reason: reason}).Error())
		return
	}
	if !e.barred {
		e.problem = ""
	}
	e.failures, l.pending = 0, nil
	l.showErrands()
}

func (l *link) putOff(problem string) {
	e := l.pending
	e.failures++
	e.problem, e.notBefore = problem, l.now.Add(errandWait(e.failures))
	l.todo, l.pending = append(l.todo, e), nil
	l.showErrands()
}

// blameErrand reports whether the connection ended with an errand unanswered.
func (l *link) blameErrand(cause error) bool {
	e := l.pending
	if e == nil {
		return false
	}
	if e.hangUps++; e.hangUps > 1 {
		e.problem = "each time it was asked for, " + explain(cause)
		l.showErrands()
	}
	return true
}

func (l *link) showErrands() {
	const shownMax = 5
	var problems []string
	for _, e := range l.errands {
		switch {
		case e.problem == "" || e.kind == mqtt.TypeUnsubscribe || len(problems) == shownMax:
		case e.kind == mqtt.TypeSubscribe:
			problems = append(problems, fmt.Sprintf("not subscribed to %q: %s", e.filter, e.problem))
		default:
			problems = append(problems, fmt.Sprintf("could not publish to status_topic %q: %s", e.filter, e.problem))
		}
	}
	if len(problems) == 0 {
		l.board.clearWarning(warnSubscriptions)
		return
	}
	l.board.warn(warnSubscriptions, strings.Join(problems, "; "))
}
