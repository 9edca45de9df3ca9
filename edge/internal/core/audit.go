package core

import (
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Audit is the broker's own account of what it holds and has discarded, for a
// simulation to check against what its clients saw.
type Audit struct {
	Store    store.Stats
	Backlogs map[string]Backlog // by client id
}

// Audit must be called on the core. It changes nothing and takes no turn.
func (b *Broker) Audit() Audit {
	a := Audit{Store: b.store.Stats(), Backlogs: make(map[string]Backlog, len(b.sessions))}
	for id, s := range b.sessions {
		a.Backlogs[id] = s.backlog()
	}
	return a
}

// Budget must be called on the core.
func (b *Broker) Budget() memory.Budget { return *b.budget }
