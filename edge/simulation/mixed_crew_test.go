package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// clearance lets only the clients it names read secrets.
type clearance map[string]bool

func (c clearance) Admit(login edge.Login) (edge.Pass, error) {
	return c.Renew(edge.Pass{ClientID: login.ClientID})
}

func (c clearance) Renew(pass edge.Pass) (edge.Pass, error) {
	if pass.Access = embargo(secret.topic); c[pass.ClientID] {
		pass.Access = embargo("")
	}
	return pass, nil
}

// Here the disk is sound and memory is short, and members differ in what they have
// room for, what they may read, and what else they are sent.
func TestMixedCrewLosesNoChoreAndHoldsUpNobody(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) { newMixedCrew(t, seed).play() })
}

type mixedCrew struct {
	scene
	random  *rand.Rand
	anchor  *client // can take any chore, and is away until the end
	roomy   bool    // the anchor's queue has no limit, so no worker need come back
	workers []*client
	sizes   []int
	sent    []*message
}

func newMixedCrew(t *testing.T, seed uint64) *mixedCrew {
	r := rand.New(rand.NewPCG(seed, 3))
	c := &mixedCrew{random: r, roomy: r.IntN(2) == 0, workers: make([]*client, 1+r.IntN(4)), sizes: []int{200, 8000, 15_000, 200 << 10}}
	profiles := []edge.Profile{hoarding}
	if !c.roomy {
		profiles = append(profiles, edge.Profile{ClientID: "anchor", MaxQueuedBytes: 300 << 10})
	}
	for i := range c.workers {
		profiles = append(profiles, edge.Profile{
			ClientID: fmt.Sprint("worker", i), MaxQueuedBytes: oneOf[int64](r, 0, 500, 50<<10, 300<<10),
			WhenFull:  edge.DropNewest, // Or its own messages would push out its chores.
			MaxExpiry: time.Hour,       // So that, of those away, the anchor is preferred.
		})
	}
	c.scene = newScene(t, func(s *edge.Settings) {
		s.Limits.MaxMemory, s.Sessions.MaxInflight, s.Sessions.Profiles = 4<<20, oneOf(r, 1, 5, 20), profiles
	})
	c.anchor = c.absentee("anchor", sharedFilter)
	cleared, secrets := clearance{"anchor": true}, r.IntN(2) == 0
	for i := range c.workers {
		h := oneOf(r, fleeting, lasting, lasting)
		h.ackTime = oneOf(r, 0, 300*ms)
		w := c.newClient(fmt.Sprint("worker", i), h)
		// Rights are not known while a member is away, so one that lacks them does not stay.
		c.workers[i], w.withhold, cleared[w.id] = w, r.IntN(2) == 0, !secrets || h.expiry > 0
	}
	c.guard(cleared)
	return c
}

func (c *mixedCrew) play() {
	reader, panel := c.absentee("reader", "rest/#"), c.online("panel", fleeting)
	unrelated := panel.publish(3, message{topic: "rest/a", qos: 1, size: 200 << 10})
	shortFrom := c.random.IntN(40)
	for step := range 40 {
		if step == shortFrom {
			c.hoard()
			c.sizes = c.sizes[:3] // There is no longer memory to read the largest.
		}
		c.act(panel)
	}
	c.expectMessages(c.collect(reader), unrelated)

	for _, w := range c.workers {
		w.leave()
	}
	c.rest()
	c.anchor.dial()
	for _, w := range c.workers {
		if w.withhold {
			w.withhold, w.received = false, nil
		}
		if !c.roomy {
			w.dial()
		}
	}
	crew := append([]*client{c.anchor}, c.workers...)
	done := c.within(10*time.Minute, func() bool { return len(undone(c.sent, crew)) == 0 })
	c.expect(done, "nobody got %v; backlogs: %+v", undone(c.sent, crew), c.broker.Audit().Backlogs)
}

func (c *mixedCrew) act(panel *client) {
	r := c.random
	size := oneOf(r, c.sizes...)
	switch w := oneOf(r, c.workers...); r.IntN(8) {
	case 0, 1, 2:
		c.sent = append(c.sent, panel.publish(1+r.IntN(5), message{topic: oneOf(r, chore, chore, secret).topic, qos: 1, size: size})...)
	case 3:
		panel.publish(1+r.IntN(3), message{topic: "own/" + w.id, qos: 1, size: size})
	case 4, 5, 6:
		if !w.online {
			w.connect()
		}
		w.subscribe(oneOf(r, sharedFilter, sharedFilter, "own/"+w.id), 1)
	default:
		w.leave()
	}
	c.run(oneOf(r, ms, 100*ms, 2*time.Second))
}

func (clearance) Access(edge.Pass) edge.Access { return nil }
