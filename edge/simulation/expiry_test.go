package simulation

import (
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// expiring returns a session that ends in 3 hours, with a message that ends in 2.
func (s scene) expiring() *client {
	c := s.online("reader", habits{version: lasting.version, expiry: 3 * 3600})
	c.subscribe("data/#", 1)
	c.leave()
	s.online("sensor", fleeting).publish(1, message{topic: "data/a", qos: 1, expiry: 2 * 3600})
	return c
}

// expectExpiries checks that the message and the session end so long from now.
func (s scene) expectExpiries(c *client, message, session time.Duration) {
	s.t.Helper()
	const slack = 15 * time.Second
	start := s.now
	until := func(d time.Duration) { s.run(start + d - s.now) }
	until(message - slack)
	s.expect(s.backlog(c).Messages == 1, "the message expired early")
	until(message + slack)
	s.expect(s.backlog(c).Messages == 0 && s.backlog(c).Dropped["expired"] == 1, "the message did not expire: %+v", s.backlog(c))
	until(session - slack)
	s.expect(s.hasSession(c), "the session expired early")
	until(session + slack)
	s.expect(!s.hasSession(c), "the session did not expire")
}

func TestExpiryAcrossRestartsAndClockSteps(t *testing.T) {
	t.Parallel()
	const unset = 0 // The board boots in 1970, and the system does not vouch for that.
	for name, tc := range map[string]struct {
		before, after time.Duration // the wall clock's offset
		reboot        bool
		counted       time.Duration // of the half hour that the broker is down
	}{
		"a sound clock":              {today, today, true, 30 * time.Minute},
		"back in 1970":               {today, unset, true, 0},
		"from 1970 to today":         {unset, today, true, 0},
		"back an hour":               {today, today - time.Hour, true, 0},
		"a year on, in the same run": {today, today + 365*24*time.Hour, false, 30 * time.Minute},
		"no clock, in the same run":  {unset, unset, false, 30 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, defaults)
			s.wallOffset = tc.before
			s.restartAfter(0) // So that this boot has seen no other clock.
			c := s.expiring()
			if s.rest(); tc.reboot {
				s.powerCut()
			} else {
				s.shutDown()
			}
			s.run(30 * time.Minute)
			s.wallOffset = tc.after
			s.start()
			s.expectExpiries(c, 2*time.Hour-tc.counted, 3*time.Hour-tc.counted)
		})
	}
}

func TestClockStepsWhileRunningChangeNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.wallOffset = 0
	c := s.expiring()
	for i, offset := range []time.Duration{today, today - time.Hour, 2 * today, time.Second} {
		s.after(time.Duration(i)*10*time.Minute, func() { s.wallOffset = offset })
	}
	s.expectExpiries(c, 2*time.Hour, 3*time.Hour)
}

func TestSettingsCapExpiry(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) {
		s.Topics = []edge.TopicRule{{Filter: "data/#", TTL: 10 * time.Minute}}
		s.Sessions.Profiles = []edge.Profile{{ClientID: "reader", MaxExpiry: time.Hour}}
	})
	s.expectExpiries(s.expiring(), 10*time.Minute, time.Hour)
}

// That a client came back is not on disk at once, so the grace that it gets after
// a crash must not end with the run that gave it.
func TestGraceAfterACrashOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	c := s.online("reader", habits{version: lasting.version, expiry: 600})
	c.leave()
	s.run(599 * time.Second)
	c.connect()
	s.restartAfter(0)
	s.rest()
	s.shutDown()
	s.start()
	s.run(500 * time.Second)
	s.expect(s.hasSession(c), "the session expired early")
	s.run(100 * time.Second)
	s.expect(!s.hasSession(c), "the session did not expire")
}

func TestCrashRightAfterACleanStartGivesGrace(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	c := s.online("reader", habits{version: lasting.version, expiry: 600})
	s.shutDown()
	s.run(599 * time.Second)
	s.disk.jobTime = time.Hour // So that no commit gets anywhere.
	s.start()
	c.connect()
	s.disk.jobTime = 0
	s.restartAfter(5 * time.Second)
	s.expect(s.hasSession(c), "the session expired early")
}
