package simulation

import (
	"fmt"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// trial is one random run.
type trial struct {
	*world
	plan
	publishers []*client
	fickle     []*client // whose subscriptions and sessions come and go
	casuals    []*client // share it too, with clean sessions
	watcher    *client   // keeps its session, and sees the wills
	crew       []*client // share a subscription
	lastWills  []lastWill
	mortals    []*client // have wills
	healing    bool      // the faults have ended
	faltered   bool      // the disk has stalled or failed at some time
}

// lastWill is the will of a client that is gone for good.
type lastWill struct {
	will *message
	seen int // times, before its last connection
}

// violation is how a trial stops at the first broken promise.
type violation struct{ error }

// simulate carries out a plan, and returns the first thing that went wrong.
func simulate(p plan) (t *trial, err error) {
	t = &trial{plan: p, world: newWorld(p.seed, p.settings, func(err error) { panic(violation{err}) })}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause.error
		default:
			err = fmt.Errorf("at %v: %v\n%s", t.now, cause, debug.Stack())
		}
	}()
	t.disk.mount()
	defer t.disk.unmount()
	t.disk.syncTime, t.disk.jobTime = oneOf(t.random, ms, 10*ms, 80*ms), oneOf(t.random, 0, 2*ms, 30*ms)
	t.disk.lies, t.model.claims, t.disk.watchSize = p.lies, p.claims, p.settings.Storage.MaxSize <= 1<<20
	t.start()
	t.populate()
	actions := t.actions()
	for range t.steps {
		oneOf(t.random, actions...)()
		t.run(t.upTo(t.pause))
		t.restartIfDown()
	}
	t.drain()
	t.checkDeliveries()
	t.checkRest()
	return t, nil
}

func (t *trial) join(role string, n int, filter string) (clients []*client) {
	for i := range n {
		c := t.newClient(fmt.Sprint(role, i), randomHabits(t.random))
		if t.size < 100 && t.largest == 0 && t.chance(0.3) {
			c.piece = 7
		}
		if t.calm {
			c.version, c.keepAlive, c.buffer = mqtt.V5, 0, 0
		}
		c.connect()
		if filter != "" {
			c.subscribe(filter, oneOf[byte](t.random, 1, 1, 2))
		}
		clients = append(clients, c)
	}
	return clients
}

// joinClean adds clients that subscribe anew with each connection.
func (t *trial) joinClean(role string, n int, filter string) (clients []*client) {
	for i := 0; i < n && !t.calm; i++ {
		c := t.newClient(fmt.Sprint(role, i), randomHabits(t.random))
		if c.expiry, c.filter = 0, filter; filter == sharedFilter && c.version == mqtt.V5 {
			c.maxPacketSize = oneOf[uint32](t.random, 0, 300)
		}
		c.connect()
		clients = append(clients, c)
	}
	return clients
}

func (t *trial) populate() {
	t.publishers = t.join("publisher", 1+t.random.IntN(3), "")
	t.fickle = t.join("subscriber", 1+t.random.IntN(4), "data/#")
	t.watcher = t.join("watcher", 1, "will/#")[0]
	if t.shared {
		t.crew = t.join("worker", 1+t.random.IntN(3), sharedFilter)
		t.model.group.filters[sharedPrefix+"#"] = &filter{surelyFrom: t.model.tick()}
		t.casuals = t.joinClean("casual", t.random.IntN(3), sharedFilter)
	}
	t.joinClean("display", t.displays, "data/#")
	if t.bridge {
		t.addUplink("data/#")
	}
	for i := range t.crowd {
		t.join(fmt.Sprintf("bystander%d-", i), 1, oneOf(t.random, "data/a", "data/b", "other"))[0].leave()
	}
	if t.chance(0.3) && !t.calm {
		t.fickle = append(t.fickle, t.publishers[0])
	}
}

// actions returns what may happen at each step, the likelier things more than once.
func (t *trial) actions() []func() {
	actions := slices.Repeat([]func(){t.publish}, 12)
	actions = append(actions, t.goAway, t.comeBack, t.comeBack)
	if t.calm {
		return actions
	}
	optional := []func(){
		t.breakLink, t.flap, t.stopReading, t.stopAcknowledging, t.changeSubscription, t.changeSession, t.retain, t.retain, t.reconfigure,
		t.cutPower, t.cutPowerOnAnswer, t.cutPowerOnAnswer, t.cutPowerInSync, t.killProcess, t.restartInOrder, t.stallDisk, t.failDisk, t.takeBreak,
	}
	if t.wills {
		optional = append(optional, t.vanish)
	}
	if len(t.casuals) > 0 {
		actions = append(actions, t.resign)
	}
	if t.bridge {
		actions = append(actions, t.uplink.toggle)
	}
	if t.lowDisk {
		actions = append(actions, t.fillDisk)
	}
	for _, action := range optional {
		actions = append(actions, slices.Repeat([]func(){action}, oneOf(t.random, 0, 0, 1, 1))...)
	}
	if t.lies != nil || t.claims != 0 {
		actions = append(actions, t.cutPower)
	}
	return actions
}

func (t *trial) publish() {
	c, topics := oneOf(t.random, t.publishers...), []string{"data/a", "data/a", "data/b", "data/lax"}
	if t.shared {
		topics = append(topics, sharedPrefix+"job", sharedPrefix+"job")
	}
	if t.expiry {
		topics = append(topics, "data/brief")
	}
	for n := 1 + t.random.IntN(t.burst); n > 0 && len(c.outbox) < 100 && t.messages > 0; n-- {
		t.messages--
		m := message{topic: oneOf(t.random, topics...), qos: oneOf(t.random, t.qos...), size: t.random.IntN(t.size)}
		if t.largest > 0 && t.chance(0.1) {
			m.size = t.largest >> t.random.IntN(3)
		}
		if t.expiry && c.version == mqtt.V5 && t.chance(0.3) {
			m.expiry = oneOf[uint32](t.random, 1, 10)
		}
		c.post(m)
	}
}

func (t *trial) retain() {
	c := oneOf(t.random, t.publishers...)
	c.post(message{
		topic: fmt.Sprintf("state/%s/%d", c.id, t.random.IntN(3)), qos: oneOf[byte](t.random, 1, 1, 2),
		size: t.random.IntN(min(t.size, 600)), retain: true, clears: t.chance(0.3),
	})
}

func (t *trial) anyone() *client { return oneOf(t.random, t.clients...) }

func (t *trial) goAway() {
	c := t.anyone()
	if t.calm && (slices.Contains(t.publishers, c) || c.unacked > 0) {
		return
	}
	c.leave()
}

func (t *trial) comeBack() {
	// The first subscriber stays away longer, and builds up a backlog.
	if c := t.anyone(); (c != t.fickle[0] || t.chance(0.2)) && (!t.calm || !t.connectedAs(c)) {
		c.dial()
	}
}

// connectedAs reports whether the broker still has a link that c has left.
func (t *trial) connectedAs(c *client) bool {
	return slices.ContainsFunc(t.links, func(l *link) bool { return l.owner == c })
}

// breakLink leads to a takeover if the broker does not notice.
func (t *trial) breakLink() {
	if c := t.anyone(); c.link != nil {
		t.trace("%s breaks its link", c.id)
		c.drop(t.chance(0.5))
		c.redial()
	}
}

// flap is a link that breaks again and again.
func (t *trial) flap() {
	c := t.anyone()
	for range 8 {
		t.after(t.upTo(2*time.Second), func() {
			if c.online {
				c.drop(true)
				c.dial()
			}
		})
	}
}

// resign is a worker that leaves its group first, and then with its work undone.
func (t *trial) resign() {
	c := oneOf(t.random, t.casuals...)
	c.ask(request{filter: sharedFilter, unsubscribe: true})
	t.after(t.upTo(100*ms), func() {
		c.drop(true)
		c.redial()
	})
}

// longestHang is past the time after which the broker gives up on a client.
const longestHang = 70 * time.Second

func (t *trial) hangTime() time.Duration {
	return t.upTo(oneOf(t.random, 3*time.Second, 3*time.Second, longestHang))
}

func (t *trial) stopReading() {
	if l := t.anyone().link; l != nil {
		l.deafUntil = t.now + t.hangTime()
	}
}

// stopAcknowledging is a client that hangs, until something restarts it.
func (t *trial) stopAcknowledging() {
	c := t.anyone()
	c.withhold = true
	t.after(t.hangTime(), func() {
		c.withhold = false
		c.drop(true)
		c.redial()
	})
}

func (t *trial) changeSubscription() {
	if len(t.crew) > 1 && t.chance(0.3) {
		oneOf(t.random, t.crew[1:]...).ask(request{filter: sharedFilter, qos: oneOf[byte](t.random, 1, 2), unsubscribe: t.chance(0.4)})
		return
	}
	oneOf(t.random, t.fickle...).ask(request{
		filter: oneOf(t.random, "data/#", "data/#", "data/a", "+/b", "state/#"),
		qos:    oneOf[byte](t.random, 0, 1, 1, 2, 2), unsubscribe: t.chance(0.3),
	})
}

// changeSession starts afresh, or with another expiry.
func (t *trial) changeSession() {
	c := oneOf(t.random, t.fickle...)
	if !c.online || t.chance(0.5) {
		return
	}
	c.leave()
	if c.expiry = oneOf[uint32](t.random, 0, forever, forever); c.version == mqtt.V5 {
		c.expiry, c.cleanStart = oneOf[uint32](t.random, 0, 3, 3, forever), true
	}
	c.dial()
	t.after(300*ms, func() { c.ask(request{filter: "data/#", qos: oneOf[byte](t.random, 1, 2)}) })
}

// vanish brings a client with a will, which comes and goes and then is gone for good.
func (t *trial) vanish() {
	if len(t.mortals) >= 5 {
		return
	}
	h := randomHabits(t.random)
	h.retry = 0
	c := t.newClient(fmt.Sprint("mortal", len(t.mortals)), h)
	c.will = &message{topic: "will/" + c.id, qos: oneOf[byte](t.random, 1, 2), isWill: true, publisher: c}
	if c.version == mqtt.V5 {
		c.willDelay = oneOf[uint32](t.random, 0, 2)
	}
	t.clients = t.clients[:len(t.clients)-1] // No other action picks it.
	t.mortals = append(t.mortals, c)
	for lives := 1 + t.random.IntN(3); lives > 0 && t.broker != nil; lives-- {
		c.leave()
		t.run(t.upTo(oneOf(t.random, 5*ms, 2*time.Second)))
		seen := t.watcher.session.got[c.will]
		if c.dial(); t.within(time.Second, func() bool { return c.online }) && lives == 1 {
			t.lastWills = append(t.lastWills, lastWill{c.will, seen})
		}
	}
	t.after(t.upTo(time.Second), func() { c.drop(true) })
}

func (t *trial) reconfigure() {
	t.configure(func(s *edge.Settings) {
		s.Sessions.MaxInflight = oneOf(t.random, 1, 4, 64)
		s.Sessions.WhenFull = oneOf(t.random, edge.DropOldest, edge.DropNewest, edge.Reject)
	})
}

func (t *trial) takeBreak() { t.run(t.upTo(3 * time.Second)) }

func (t *trial) cutPower() {
	if t.chance(0.5) {
		t.powerCut()
	}
}

func (t *trial) killProcess() {
	if t.chance(0.5) {
		t.kill()
	}
}

func (t *trial) restartInOrder() {
	if t.chance(0.5) {
		t.shutDown()
	}
}

// cutPowerOnAnswer holds the broker to its word at the moment that it gives it.
func (t *trial) cutPowerOnAnswer() {
	switch t.random.IntN(6) {
	case 0:
		t.changeSubscription()
		t.cutOn = oneOf(t.random, mqtt.TypeSuback, mqtt.TypeUnsuback)
	case 1:
		t.changeSession()
		t.cutOn = mqtt.TypeConnack
	case 2:
		t.retain()
		t.cutOn = mqtt.TypePuback
	default:
		t.cutOn = oneOf(t.random, mqtt.TypePuback, mqtt.TypePuback, mqtt.TypePubrec, mqtt.TypePubrel, mqtt.TypePubcomp)
	}
}

// cutPowerInSync picks one of the next syncs, or of the rarer ones that upkeep makes.
func (t *trial) cutPowerInSync() {
	left, upkeepOnly := 1+t.random.IntN(4), t.chance(0.5)
	t.disk.cutAtSync = func(s waltest.Sync) bool {
		if !upkeepOnly || !isCommit(s) {
			left--
		}
		if left == 0 {
			t.disk.cutAtSync = nil
		}
		return left == 0
	}
}

func (t *trial) restartIfDown() {
	if t.broker != nil {
		return
	}
	t.run(t.upTo(oneOf(t.random, 10*ms, 2*time.Second)))
	if t.chance(0.2) && !t.calm && !t.healing {
		t.cutPowerInSync()
	}
	// Messages of 1 MiB would bring the limit on overflow within reach, in the smaller store.
	if !t.disk.watchSize && t.chance(0.2) && (t.largest == 0 || t.smallMemory) {
		t.world.settings.Storage.MaxSize = oneOf[int64](t.random, 16<<20, 1<<30) // And with it, that of a segment.
	}
	t.start()
	t.model.checkRetained()
}

func (t *trial) stallDisk() {
	t.faltered = true
	t.disk.stalledUntil = t.now + t.upTo(oneOf(t.random, 300*ms, 300*ms, 7*time.Second))
}

func (t *trial) failDisk() {
	t.faltered = true
	t.disk.fault = oneOf[error](t.random, syscall.EIO, syscall.ENOSPC)
	t.after(t.upTo(oneOf(t.random, 100*ms, 100*ms, 3*time.Second)), func() { t.disk.fault = nil })
}

func (t *trial) fillDisk() {
	t.disk.othersUse = capacity - t.world.settings.Storage.MinFree/2
	t.after(t.upTo(2*time.Second), func() { t.disk.othersUse = 0 })
}
