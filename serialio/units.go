package serialio

import (
	"context"
	"maps"
	"slices"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
)

// A keeper holds what a port has learned of its fields across restarts, as the note
// of a session that subscribes to nothing. The port's own session cannot: if that
// were stored, a command could be obeyed twice. A nil keeper keeps nothing.
type keeper struct {
	client  *edge.Client
	memory  *compose.Memory
	unsaved bool
}

func openKeeper(broker *edge.Broker, name string) *keeper {
	client, err := broker.OpenClient(context.Background(), edge.ClientOptions{
		ID: "$units/" + name, Kind: edge.Serial, Persistent: true, Unhurried: true,
	})
	if err != nil { // The broker has stopped.
		return nil
	}
	return &keeper{client: client, memory: compose.Decode(client.Note())}
}

// save writes the memory, unless it is crowded: a device that keeps inventing
// names would wear out the card.
func (k *keeper) save(crowded bool) {
	if k == nil {
		return
	}
	if k.unsaved = true; !crowded {
		k.flush()
	}
}

func (k *keeper) flush() {
	if k != nil && k.unsaved {
		k.unsaved = false
		k.client.SaveNote(k.memory.Encode())
	}
}

// close leaves the session to expire, as the port's removal may be a slip.
func (k *keeper) close() {
	if k != nil {
		k.client.Close()
	}
}

// learnsFields reports whether the device says what fields it has, and not the config.
func (p *plan) learnsFields() bool { return p.format != nil && !p.format.Raw && p.Values == nil }

func (p *plan) composers() []*compose.Composer {
	if p.composer != nil {
		return []*compose.Composer{p.composer}
	}
	return p.unitComposers
}

// units returns the payloads that say which units the fields have, by topic.
func (p *plan) units() map[string]string {
	all := map[string]string{}
	for _, composer := range p.composers() {
		composer.Units(all)
	}
	return all
}

// unitsTopics lists where an earlier run may have left units.
func (p *plan) unitsTopics() []string {
	topics := slices.Collect(maps.Keys(p.units()))
	for _, d := range p.Devices {
		topics = append(topics, d.Topic+"/"+compose.UnitsLevel)
	}
	return topics
}
