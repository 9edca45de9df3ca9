package core

import (
	"container/heap"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// timer is embedded in what it wakes. It may fire early, so that pushing a
// deadline back, as every packet does, costs nothing: the owner checks its real
// deadlines and sets the timer again.
type timer struct {
	owner interface{ onTimer() }
	at    store.Time
	place int32 // in the heap, plus one; zero when stopped
}

type timerFunc func()

func (f timerFunc) onTimer() { f() }

// timers is a heap, the earliest first.
type timers []*timer

// wakeBy makes t fire no later than at.
func (h *timers) wakeBy(t *timer, at store.Time) {
	switch {
	case at == store.Forever:
	case !h.has(t):
		t.at = at
		heap.Push(h, t)
	case at < t.at:
		t.at = at
		heap.Fix(h, int(t.place-1))
	}
}

func (h *timers) has(t *timer) bool {
	return t.place > 0 && int(t.place) <= len(*h) && (*h)[t.place-1] == t
}

func (h *timers) stop(t *timer) {
	if h.has(t) {
		heap.Remove(h, int(t.place-1))
	}
}

func (h *timers) next() store.Time {
	if len(*h) == 0 {
		return store.Forever
	}
	return (*h)[0].at
}

// timersPerTurn keeps a mass expiry from holding up traffic.
const timersPerTurn = 512

func (h *timers) fire(now store.Time) {
	for i := 0; i < timersPerTurn && h.next() <= now; i++ {
		t := (*h)[0]
		h.stop(t)
		t.owner.onTimer()
	}
}

func (h *timers) Len() int           { return len(*h) }
func (h *timers) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *timers) Swap(i, j int) {
	t := *h
	t[i], t[j] = t[j], t[i]
	t[i].place, t[j].place = int32(i+1), int32(j+1)
}

func (h *timers) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.place = int32(len(*h))
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.place, (*h)[last], *h = 0, nil, (*h)[:last]
	return t
}
