package core

import "iter"

// SweepEffort is how much of a sweep one turn does. Glancing at a session costs one.
const SweepEffort = 1024

// Sweep visits every session, over as many turns as that takes, and then calls
// done, unless the broker stops first. visit returns what it cost, and may end
// its session. One that begins meanwhile may or may not be visited.
func (in Inside) Sweep(visit func(*Session) (effort int), done func()) {
	b := in.b
	// Only a loop that is suspended can keep its place in a map that changes.
	next, stop := iter.Pull(func(pause func(struct{}) bool) {
		effort := 0
		for _, s := range b.sessions {
			if effort += visit(s); effort >= SweepEffort {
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
			return
		}
		switch _, more := next(); {
		case !more:
			done()
		case b.store.Overloaded() && !b.diskFailing(): // Ending a session may publish one.
			b.afterCommit(b.store.Flush(), func(error) { step() })
		default:
			b.Post(step)
		}
	}
	step()
}
