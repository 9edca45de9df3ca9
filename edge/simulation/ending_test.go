package simulation

import (
	"fmt"
	"slices"
	"time"
)

// drain ends the faults, brings everyone back, and waits for all queues to empty.
func (t *trial) drain() {
	t.trace("HEALING")
	t.healing, t.disk.cutAtSync, t.disk.fault, t.disk.othersUse, t.cutOn = true, nil, nil, 0, 0
	t.run(grain)
	if t.broker != nil && !t.calm && t.chance(0.3) {
		// With no traffic after it, nothing can cover up an old message that comes last.
		t.within(5*time.Second, func() bool { return !slices.ContainsFunc(t.publishers, func(c *client) bool { return !c.idle() }) })
		t.powerCut()
	}
	t.restartIfDown()
	t.run(longestHang)
	t.uplink.setUp(true)
	for _, c := range t.clients {
		c.dial()
	}
	for calm, deadline := 0, t.now+30*time.Minute; calm < 3; calm++ {
		if t.run(2 * time.Second); t.unfinished() != "" {
			calm = 0
		}
		if t.now > deadline {
			t.failf("the faults have ended, but %s", t.unfinished())
		}
	}
}

func (t *trial) unfinished() string {
	backlogs := t.backlogs()
	for _, c := range t.clients {
		if n := backlogs[c.id].Messages; !c.online || !c.idle() || n > 0 || len(c.held) > 0 || len(c.link.down) > 0 {
			return fmt.Sprintf("%s (online: %v) has %d+%d to send, %d to get and %d ids unreleased", c.id, c.online, len(c.open), len(c.outbox), n, len(c.held))
		}
	}
	for _, id := range []string{sharedFilter, spoolID} {
		if n := backlogs[id].Messages; n > 0 {
			return fmt.Sprintf("%s holds %d messages", id, n)
		}
	}
	return ""
}

func (t *trial) checkDeliveries() {
	t.model.tally(+1)
	t.model.checkRetained()
	t.model.balance(sharedFilter, &t.model.group)
	t.model.balance(spoolID, &t.model.spool)
	for _, c := range t.clients {
		if t.model.balance(c.id, &c.session); t.calm && !slices.Contains(t.crew, c) {
			t.model.balanceExactly(c.id, &c.session)
		}
		if full := c.session.discarded.full; full > 0 && !t.limited() && !t.shedOnlyQoS0(&c.session) {
			t.failf("no limit is in reach, but %s had %d messages discarded", c.id, full)
		}
	}
	for _, last := range t.lastWills {
		// With no room on disk, a will lives in memory only.
		if s := &t.watcher.session; s.got[last.will] <= last.seen && s.discarded.full == 0 && !t.filled && !t.lowDisk {
			t.failf("the will %v was not published", last.will)
		}
	}
}

func (t *trial) limited() bool {
	return t.smallQueues || t.smallMemory || t.lowDisk || t.filled
}

// shedOnlyQoS0 reports whether a session's discards can be queued QoS 0, which
// does not wait for a stalled or failing disk, and cannot be anything that was promised.
func (t *trial) shedOnlyQoS0(s *session) bool {
	lasting, expiring := t.model.missing(s)
	return t.faltered && t.settings.Sessions.QueueQoS0 && len(lasting) == 0 && len(expiring) <= s.discarded.expired
}

// checkRest checks that an idle broker leaves the disk alone, and an empty one
// holds no memory.
func (t *trial) checkRest() {
	t.run(70 * time.Second) // A session that has overflowed leaves the disk at leisure.
	syncs, jobs := t.disk.syncs, t.disk.started
	if t.run(time.Minute); t.disk.syncs != syncs || t.disk.started != jobs {
		t.failf("an idle broker made %d syncs in %d jobs", t.disk.syncs-syncs, t.disk.started-jobs)
	}
	for _, alarm := range t.broker.Alarms() {
		if !alarm.Clearable {
			t.failf("all is well again, but the alarm %s stays", alarm.Name)
		}
	}
	t.uplink.remove()
	for _, c := range slices.Concat(t.clients, t.mortals) {
		c.leave()
		c.expiry, c.will, c.filter = 0, nil, ""
		c.connect()
		c.leave()
	}
	t.run(5 * time.Second)
	if sessions, budget := t.backlogs(), t.budget(); budget.Used() != 0 || len(sessions) > 0 {
		t.failf("every session has ended, but the broker has %d and accounts for %+v", len(sessions), budget)
	}
	t.shutDown()
	t.start()
	if n := len(t.backlogs()); n > 0 {
		t.failf("%d removed sessions are back", n)
	}
	t.model.checkRetained()
	t.shutDown()
}
