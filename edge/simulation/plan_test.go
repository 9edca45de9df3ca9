package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

const ms = time.Millisecond

// plan is the character of one random run. Each leaves some kinds of event out
// altogether, because a run with a little of everything gets deep into nothing.
type plan struct {
	seed     uint64
	settings edge.Settings
	steps    int
	messages int           // the most, which keeps a run short
	pause    time.Duration // the longest between two steps
	size     int           // of the largest message
	burst    int
	qos      []byte

	// calm runs have nothing that leaves a message's fate in doubt, so the
	// broker's counts must be exact.
	calm bool
	// Whether a limit is low enough to cause discards.
	smallQueues, smallStore, smallMemory bool
	crowd                                int // subscribers that are mostly away, beyond what a segment's summary can list
	expiry, shared, wills, lowDisk       bool
	bridge                               bool
	displays                             int // clean subscribers
	largest                              int // the size of the odd message that is near the packet limit, if any

	// For showing that the model notices a broken promise.
	lies   func(waltest.Sync) bool
	claims edge.Durability
}

func newPlan(seed uint64) plan {
	r := rand.New(rand.NewPCG(seed, 1))
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	p := plan{
		seed: seed, messages: 1500, settings: edge.DefaultSettings(), steps: oneOf(r, 40, 150, 400),
		pause: oneOf(r, 5*ms, 50*ms, 400*ms), size: oneOf(r, 20, 600, 3000, 12000), burst: oneOf(r, 1, 8, 30),
		qos:  oneOf(r, []byte{1}, []byte{1}, []byte{2}, []byte{1, 2}, []byte{0, 1, 1, 2}),
		calm: oneIn(6), smallQueues: oneIn(3), smallStore: oneIn(3), smallMemory: oneIn(3),
		expiry: oneIn(3), shared: oneIn(2), wills: oneIn(2), lowDisk: oneIn(5), bridge: oneIn(3), displays: oneOf(r, 0, 0, 1, 6),
	}
	if oneIn(8) {
		p.crowd, p.messages = 50, 200
	}
	whenFull := func() edge.WhenFull { return oneOf(r, edge.DropOldest, edge.DropOldest, edge.DropNewest, edge.Reject) }
	storage, sessions := &p.settings.Storage, &p.settings.Sessions
	storage.CommitDelay, storage.FlushInterval = oneOf(r, 0, 20*ms, 250*ms), oneOf(r, 250*ms, time.Second)
	storage.Timeout = oneOf(r, time.Second, 5*time.Second)
	sessions.MaxInflight, sessions.WhenFull, sessions.QueueQoS0 = oneOf(r, 1, 4, 64), whenFull(), !p.calm && oneIn(5)
	sessions.Profiles = []edge.Profile{{ClientID: "*1", WhenFull: whenFull(), MaxInflight: oneOf(r, 2, 200)}}
	p.settings.Topics = []edge.TopicRule{{Filter: "data/brief", TTL: 3 * time.Second}, {Filter: "data/lax", Durability: oneOf(r, edge.Async, edge.Memory)}}
	if oneIn(8) {
		storage.Durability = edge.Async
	}
	if p.smallQueues {
		sessions.MaxQueuedBytes = int64(p.size+50) * oneOf[int64](r, 2, 10, 60)
	}
	if p.smallMemory = p.smallMemory && !p.calm; p.smallMemory {
		p.settings.Limits.MaxMemory = oneOf[int64](r, 1<<20, 1<<20, 3<<20)
	}
	// Both of these give the smallest segments, so rolls and checkpoints are many.
	if storage.MaxSize = 1 << 20; p.smallStore {
		storage.MaxSize = oneOf[int64](r, 384<<10, 1<<20)
	} else if oneIn(3) {
		storage.MaxSize = 1 << 30
	}
	if roomy := storage.MaxSize > 1<<20; !p.smallQueues && p.crowd == 0 && (roomy || p.smallMemory && !p.smallStore) && oneIn(2) {
		storage.MaxSize = 1 << 30
		p.largest, p.messages = int(p.settings.Limits.LargestPacket())-64, 300
		if !p.smallMemory { // A few of those would take a topic that cannot overflow to disk to its limit.
			p.settings.Topics[1].Durability = edge.Async
		}
	}
	return p
}

func randomHabits(r *rand.Rand) habits {
	h := habits{
		network: network{latency: oneOf(r, 0, 2*ms, 20*ms), piece: oneOf(r, 0, 0, 1500), buffer: oneOf(r, 0, 0, 3000, 64<<10)},
		version: oneOf(r, mqtt.V311, mqtt.V5), expiry: forever, keepAlive: oneOf[uint16](r, 0, 0, 20),
		window: oneOf(r, 1, 5, 40), ackTime: oneOf(r, 0, 0, 5*ms, 300*ms), unordered: r.IntN(4) == 0,
		retry: oneOf(r, 20*ms, 2*time.Second),
	}
	if h.version == mqtt.V5 {
		h.receiveMax = oneOf[uint16](r, 0, 0, 1, 3)
	}
	return h
}
