package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// Each of these has something wait: a will, a refusal, or a client's requests.

// willStorm returns a function that drops many devices, whose wills take many commits.
func (s scene) willStorm() (start func()) {
	for i := range 200 {
		s.absentee(fmt.Sprint("watcher", i), "will/#")
	}
	var devices []*client
	for i := range 150 {
		c := s.newClient(fmt.Sprint("device", i), fleeting)
		c.will = &message{topic: "will/" + c.id, qos: 1, isWill: true}
		c.connect()
		devices = append(devices, c)
	}
	return func() {
		s.rest()
		s.disk.syncTime = time.Second
		for _, c := range devices {
			c.drop(true)
		}
		s.run(ms)
	}
}

func TestWillsLeaveInputWithinItsBound(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]struct{ devices, size, uploads int }{
		"alone":          {14, 60_000, 0},
		"beside uploads": {60, 10_000, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, littleMemory)
			watcher := s.absentee("watcher", "will/#")
			var devices []*client
			for i := range load.devices {
				c := s.newClient(fmt.Sprint("device", i), fleeting)
				c.will = &message{topic: "will/" + c.id, qos: 1, size: load.size, isWill: true}
				c.connect()
				devices = append(devices, c)
			}
			for i := range load.uploads {
				photo := (&mqtt.Publish{Topic: []byte("photo"), Payload: make([]byte, 60_000)}).Append(nil, mqtt.V5)
				s.online(fmt.Sprint("camera", i), fleeting).link.send(photo[:50_000])
			}
			s.run(100 * ms)
			for _, c := range devices {
				c.drop(true)
			}
			s.rest()
			got := s.collect(watcher)
			s.expect(len(got) == len(devices), "%d wills of %d", len(got), len(devices))
		})
	}
}

func TestComingBackInTimeCancelsAWillWhileOthersWait(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	start := s.willStorm()
	monitor := s.online("monitor", fleeting)
	monitor.subscribe("status/#", 1)
	c := s.newClient("roamer", lasting)
	c.will, c.willDelay = &message{topic: "status/roamer", qos: 1, isWill: true}, 2
	c.connect()
	start()
	c.drop(true)
	s.run(100 * ms)
	c.dial()
	s.run(time.Minute)
	s.expect(c.online && len(monitor.received) == 0, "back after 0.1 s of 2 s: online %v (%v), and wills %v", c.online, c.farewell, monitor.received)
}

func TestAWaitingWillDoesNotReplaceANewerRetainedValue(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	start := s.willStorm()
	before := s.newClient("lamp-5f3a", fleeting) // It makes up an id for each connection.
	before.will = &message{topic: "status/lamp", retain: true, isWill: true}
	before.connect()
	start()
	before.drop(true)
	s.run(100 * ms)
	online := s.online("lamp-91c0", fleeting).post(message{topic: "status/lamp", retain: true})
	s.run(time.Minute)
	values, _ := s.probeRetained("status/#")
	s.expect(values["status/lamp"] == online.last, "#%d is retained; the will is #%d, and the later value #%d", values["status/lamp"], before.will.last, online.last)
}

func TestARefusedMQTT3MemberMayDrainItsSharedQueue(t *testing.T) {
	t.Parallel()
	for name, filter := range map[string]string{"own": sharedPrefix + "#", "shared": sharedFilter} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, defaults)
			worker := s.online("worker", habits{version: mqtt.V311, expiry: forever, ackTime: 5 * ms, retry: time.Second})
			worker.subscribe(filter, 1)
			worker.leave()
			s.configure(func(s *edge.Settings) { s.Sessions.MaxQueuedBytes = 30_000 })
			job := message{topic: sharedPrefix + "a", qos: 1, size: 3000}
			s.online("sensor", fleeting).publish(20, job)
			next := worker.post(job)
			worker.dial()
			s.run(10 * time.Minute)
			s.expect(next.acknowledged != 0, "still refused, with %d queued", s.backlogs()[sharedFilter].Messages)
		})
	}
}

// sendWholePackets keeps the client connected, by links that bring one packet at a time,
// as TLS and WebSocket do when each has a record or frame of its own.
func (c *client) sendWholePackets(bytesPerSecond int) {
	c.dial()
	l, delay := c.link, ms
	if h, complete, _ := mqtt.ParseHeader(l.up); complete && !l.paused && !l.closed {
		packet := l.up[:h.Size+h.Length]
		l.up = l.up[len(packet):]
		delay += time.Duration(len(packet)) * time.Second / time.Duration(bytesPerSecond)
		c.after(delay, func() {
			if l.upMoves = true; !l.closed { // The link no longer moves them itself.
				c.enter()
				l.conn.Receive(packet)
			}
		})
	}
	c.after(delay, func() { c.sendWholePackets(bytesPerSecond) })
}

func TestARefusedMQTT3ClientGetsOnThoughItsPacketsComeWhole(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Sessions.MaxQueuedBytes = 30_000 })
	c := s.online("echo", habits{version: mqtt.V311, expiry: forever, window: 20})
	c.subscribe("data/#", 1)
	c.leave()
	s.run(ms)
	c.sendWholePackets(15_000)
	var sent []*message
	for range 20 {
		sent = append(sent, c.post(message{topic: "data/a", qos: 1, size: 12_000}))
	}
	s.within(10*time.Minute, c.idle)
	s.expect(c.idle(), "%d of %d were accepted", len(accepted(sent)), len(sent))
}

func TestManyClientsUnreadAnswersStayWithinInput(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	var all []*client
	for i := range 350 {
		all = append(all, s.online(fmt.Sprint("deaf", i), fleeting))
	}
	for _, c := range all {
		c.askUnheard(100, 160)
		s.run(50 * ms)
	}
	s.run(time.Minute)
}

func TestAClientHeldBackInLineForTransitStillTimesOut(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, littleMemory), fleeting
	h.keepAlive = 10
	watcher := s.subscriber("watcher", "will/#")
	camera := s.online("camera", fleeting)
	c := s.newClient("dead", h)
	c.will = &message{topic: "will/dead", qos: 1, isWill: true}
	c.connect()
	c.subscribe("data/dead", 1)
	var hogs []*client
	for i := range 12 {
		hog := s.subscriber(fmt.Sprint("hog", i), fmt.Sprint("data/", i))
		hog.link.deafUntil, hog.link.buffer = s.now+time.Hour, 1<<10
		camera.publish(1, message{topic: fmt.Sprint("data/", i), qos: 1, size: 100_000 >> (i / 2)})
		hogs = append(hogs, hog)
	}
	camera.publish(1, message{topic: "data/dead", qos: 1, size: 17_000})
	c.askUnheard(100, 5000)
	link := c.link
	s.run(20 * time.Second)
	for _, hog := range slices.Backward(hogs) {
		hog.drop(true)
	}
	s.run(30 * time.Minute)
	s.expect(len(watcher.received) == 1, "no will came; paused %v, full %v; %+v", link.paused, link.full, s.budget())
}

func TestASlowReaderThatPingsIsNotSilent(t *testing.T) {
	t.Parallel()
	for name, window := range map[string]int{"few open": 4, "many open": 1000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, h := newScene(t, littleMemory), fleeting
			h.keepAlive, h.window, h.buffer = 10, window, 1<<10
			c := s.online("slow", h)
			c.subscribe("firmware", 1)
			link := c.link
			var trickle func()
			trickle = func() { // It takes 1 KiB a second.
				link.deafUntil = max(link.deafUntil, s.now+time.Second)
				s.after(100*ms, trickle)
			}
			trickle()
			for i := range 2 {
				photo := (&mqtt.Publish{Topic: []byte("photo"), Payload: make([]byte, 120_000)}).Append(nil, mqtt.V5)
				l := s.online(fmt.Sprint("camera", i), fleeting).link
				l.piece, l.latency = 1500, 1200*ms
				l.send(photo)
			}
			s.run(55 * time.Second)
			sent := s.online("server", fleeting).publish(1, message{topic: "firmware", qos: 1, size: 60_000})
			s.run(100 * ms)
			for range window {
				c.post(message{topic: "up", qos: 1})
			}
			s.run(3 * time.Minute)
			s.expect(c.online, "it was disconnected")
			s.expectMessages(c.received, sent)
		})
	}
}

func TestTheLaterOfTwoWaitingWillsIsRetained(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	start := s.willStorm()
	var pair []*client
	for _, id := range []string{"first", "second"} {
		c := s.newClient(id, fleeting)
		c.will = &message{topic: "status/pump", retain: true, isWill: true}
		c.connect()
		pair = append(pair, c)
	}
	start()
	for _, c := range pair {
		c.drop(true)
		s.run(100 * ms)
	}
	s.run(time.Minute)
	values, _ := s.probeRetained("status/#")
	s.expect(values["status/pump"] == pair[1].will.last, "#%d is retained; the wills were #%d, then #%d", values["status/pump"], pair[0].will.last, pair[1].will.last)
}

func TestAWaitingWillDueByExpiryDoesNotReplaceANewerValue(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	start := s.willStorm()
	before := s.newClient("lamp-5f3a", fleeting)
	before.will, before.willDelay = &message{topic: "status/lamp", retain: true, isWill: true}, 30
	before.connect()
	start()
	before.drop(true)
	s.run(100 * ms)
	online := s.online("lamp-91c0", fleeting).post(message{topic: "status/lamp", retain: true})
	s.run(time.Minute)
	values, _ := s.probeRetained("status/#")
	s.expect(values["status/lamp"] == online.last, "#%d is retained; the will is #%d, and the later value #%d", values["status/lamp"], before.will.last, online.last)
}

func TestWillsDoNotStarveBehindSlowUploads(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	monitor := s.subscriber("monitor", "will/#")
	var devices []*client
	for i, size := range []int{60_000, 0} {
		c := s.newClient(fmt.Sprint("device", i), fleeting)
		c.will = &message{topic: "will/" + c.id, qos: 1, size: size, isWill: true}
		c.connect()
		devices = append(devices, c)
	}
	photo := (&mqtt.Publish{Topic: []byte("photo"), Payload: make([]byte, 15_000)}).Append(nil, mqtt.V5)
	for i := range 30 {
		l := s.online(fmt.Sprint("camera", i), fleeting).link
		l.piece, l.latency = 1500, 300*ms
		for range 200 {
			l.send(photo)
		}
		s.run(137 * ms)
	}
	s.run(10 * time.Second)
	for _, c := range devices {
		c.drop(true)
		s.run(100 * ms)
	}
	s.run(2 * time.Minute)
	s.expect(len(monitor.received) == 2, "%d of 2 wills after 2 minutes on an idle disk; %+v", len(monitor.received), s.budget().Input)
}

func TestAFullStateDoesNotEndAHealthyReplay(t *testing.T) {
	t.Parallel()
	s := newScene(t, littleMemory)
	sensor, panel := s.online("sensor", fleeting), s.online("panel", fleeting)
	for i := range 200 {
		sensor.publish(1, message{topic: fmt.Sprint("status/", strings.Repeat("x", 400), i), retain: true, qos: 1})
	}
	panel.subscribe("status/#", 0)
	s.rest()
	var others []*client
	for i := range 350 {
		others = append(others, s.online(fmt.Sprint("other", i), fleeting))
	}
	for j := range 3 { // They subscribe until State refuses.
		for _, c := range others {
			if b := s.budget(); b.Spares(400) {
				c.subscribe(fmt.Sprint("f", j), 0)
			}
		}
	}
	b := s.budget()
	s.expect(panel.online && !b.Spares(400), "not set up: %+v", b.State)
	panel.ask(request{filter: "status/#"})
	s.rest()
	s.expect(panel.online, "disconnected (%v); %+v", panel.farewell, s.budget().State)
}
