package core

import "iter"

// sweepEffort is how much of a sweep one turn does. Glancing at a session costs one.
const sweepEffort = 1024

// sweep visits every session, over as many turns as that takes, and then calls
// done, unless the broker stops first. visit returns what it cost, and may end
// its session. One that begins meanwhile may or may not be visited.
func (b *Broker) sweep(visit func(*session) (effort int), done func()) {
	// Only a loop that is suspended can keep its place in a map that changes.
	next, stop := iter.Pull(func(pause func(struct{}) bool) {
		effort := 0
		for _, s := range b.sessions {
			if effort += visit(s); effort >= sweepEffort {
				if effort = 0; !pause(struct{}{}) {
					return
				}
			}
		}
	})
	var step func()
	step = func() {
		if b.stopping {
			stop()
		} else if _, more := next(); more {
			b.Post(step)
		} else {
			done()
		}
	}
	step()
}
