package core

import (
	"maps"
	"slices"
	"sync"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	statusPrefix = "$SYS/limpet/"
	// statusOrigin is the publisher of the broker's own topics.
	statusOrigin = reservedIDPrefix + "limpet"
)

type status struct {
	mu      sync.Mutex
	updates map[string][]byte // not yet published, by name
	alarms  map[string]Alarm
}

// SetStatus publishes a retained value on $SYS/limpet/NAME, in memory only, or
// clears it if payload is empty. It may be called from any goroutine.
func (b *Broker) SetStatus(name string, payload []byte) {
	b.status.mu.Lock()
	defer b.status.mu.Unlock()
	b.setStatusLocked(name, payload)
}

func (b *Broker) setStatusLocked(name string, payload []byte) {
	if b.status.updates == nil {
		b.status.updates = make(map[string][]byte)
		b.Post(b.publishStatus)
	}
	b.status.updates[name] = payload
}

func (b *Broker) publishStatus() {
	b.status.mu.Lock()
	updates := b.status.updates
	b.status.updates = nil
	b.status.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		b.publishSystem(statusPrefix+name, updates[name])
	}
}

// publishSystem sets one of the broker's own retained topics.
func (b *Broker) publishSystem(name string, payload []byte) {
	in := publication{origin: statusOrigin, Content: store.Content{
		Topic: []byte(name), Payload: payload, Retain: true, Received: b.now, Expires: store.Forever,
	}}
	b.publishOwn(&in)
}
