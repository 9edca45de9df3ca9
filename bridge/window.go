package bridge

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

const (
	// windowGrace is how long a window waits for readings that were taken in it.
	windowGrace = 2 * time.Second
	// windowBytesMax bounds a lane's open windows. Past it they close early.
	windowBytesMax = 2 << 20
	windowBytes    = 256 // about what each costs beside its topic and fields
)

// A window is the readings of one topic that become one summary.
//
// One that has more readings than its lane will hand over is folded: what it has
// counted goes into the saved state, and those readings leave the spool. It is
// folded again when it closes, so that it is only ever sent whole.
type summaryWindow struct {
	Topic    string        `json:"topic"`
	Priority int           `json:"priority,omitempty"`
	Retain   bool          `json:"retain,omitempty"`
	First    uint64        `json:"first"`
	Through  uint64        `json:"through"` // the Seq of the last reading counted
	Summary  batch.Summary `json:"summary"`

	queue    *queue
	readings []*message // those that are still in the spool
	restored uint64     // Through, as an earlier connection saved it
	deadline time.Time
}

type windowKey struct {
	topic      string
	start      int64
	clockUnset bool
}

func (w *summaryWindow) key() windowKey {
	return windowKey{w.Topic, w.Summary.Start.UnixMilli(), w.Summary.ClockUnset}
}

func (w *summaryWindow) bytes() int { return windowBytes + len(w.Topic) + w.Summary.Bytes }

// summarise counts a reading in the window in which it was taken.
func (l *link) summarise(m *message) {
	q, length := m.queue, m.route.Summary
	_, taken, known := m.dated(l.now)
	start := taken.Truncate(length)
	w := q.windows[windowKey{m.Topic, start.UnixMilli(), !known}]
	if w == nil {
		w = &summaryWindow{Topic: m.Topic, Priority: q.Priority, First: m.Seq, Summary: batch.Summary{Start: start, End: start.Add(length), ClockUnset: !known}}
		if m.received().Sub(taken).Abs() >= time.Second { // the window may have been sent already
			w.Summary.Part = m.Seq
		}
		// The wait goes by the reading's own clock, which may not be this one.
		l.openWindow(q, w, m.received().Add(w.Summary.End.Sub(taken)))
	}
	w.readings = append(w.readings, m)
	if m.Seq <= w.restored { // a power cut came between the folding and its acknowledgements
		return
	}
	q.windowBytes -= w.bytes()
	w.Summary.Add(m.Payload)
	w.Through, w.Retain = max(w.Through, m.Seq), m.Retain
	if q.windowBytes += w.bytes(); q.windowBytes > windowBytesMax {
		l.closeWindows(q, true)
	}
}

func (l *link) openWindow(q *queue, w *summaryWindow, end time.Time) {
	// Whole seconds make windows close together.
	w.queue, w.deadline = q, l.began.Add(end.Add(windowGrace).Sub(l.began).Round(time.Second))
	if len(q.windows) == 0 {
		q.windows, q.nextWindow = map[windowKey]*summaryWindow{}, w.deadline
	} else if w.deadline.Before(q.nextWindow) {
		q.nextWindow = w.deadline
	}
	q.windows[w.key()] = w
	q.windowBytes += w.bytes()
}

func (q *queue) removeWindow(w *summaryWindow) {
	delete(q.windows, w.key())
	q.windowBytes -= w.bytes()
}

func byFirst(a, b *summaryWindow) int { return cmp.Compare(a.First, b.First) }

// closeWindows turns the windows that are due into messages. If they must all go
// early, each is marked as a part, and a later summary has the rest.
func (l *link) closeWindows(q *queue, early bool) {
	q.nextWindow = time.Time{}
	for _, w := range slices.SortedFunc(maps.Values(q.windows), byFirst) {
		switch {
		case w.deadline.Before(q.deliveredUntil):
			l.closeWindow(w)
		case early:
			w.Summary.Part = w.First
			l.closeWindow(w)
		case q.nextWindow.IsZero() || w.deadline.Before(q.nextWindow):
			q.nextWindow = w.deadline
		}
	}
	l.reachedOrWakeAt(q.nextWindow)
}

func (l *link) closeWindow(w *summaryWindow) {
	w.queue.removeWindow(w)
	l.foldedGrew = l.foldedGrew || l.folded[w]
	summary := edge.Message{Topic: w.Topic, Payload: w.Summary.Payload(), QoS: 1, Retain: w.Retain}
	m := &message{
		Delivery: edge.Delivery{Message: summary, Seq: w.First, At: l.now, Age: max(0, l.now.Sub(w.deadline))},
		queue:    w.queue, route: l.spool.RouteFor(w.Priority, w.Topic), window: w,
	}
	if w.Summary.Count == 0 {
		l.release(newOutbound(false, m))
	} else {
		l.enqueue(m)
	}
}

// overtake follows a retained message that is no reading, and so leaves ahead of
// the summaries of its topic. They must not take its place upstream.
func (l *link) overtake(m *message) {
	_, taken, known := m.dated(l.now)
	for _, at := range [...]time.Time{taken, taken.Add(-m.route.Summary)} {
		if w := m.queue.windows[windowKey{m.Topic, at.Truncate(m.route.Summary).UnixMilli(), !known}]; w != nil {
			w.Retain, l.foldedGrew = false, l.foldedGrew || l.folded[w]
		}
	}
}

// foldWindows folds those that are open or wait for their batch, unless sending
// the batches frees more of the lane.
func (l *link) foldWindows(q *queue) bool {
	windows := slices.Collect(maps.Values(q.windows))
	for _, b := range q.batches {
		for _, m := range b.messages {
			if m.window != nil {
				windows = append(windows, m.window)
			}
		}
	}
	var readings int64
	for _, w := range windows {
		readings += int64(len(w.readings))
	}
	if 2*readings <= q.held && len(q.batches) > 0 {
		return false
	}
	for _, w := range windows {
		l.folded[w], l.foldedGrew = true, true
	}
	return true
}

// saveWindows brings the saved state up to date with the folded windows, and then
// lets their readings go.
func (l *link) saveWindows() {
	if !l.foldedGrew && !l.foldedShrank {
		return
	}
	l.foldedGrew, l.foldedShrank = false, false
	windows := slices.SortedFunc(maps.Keys(l.folded), byFirst)
	saved, err := json.Marshal(windows)
	if err != nil { // the readings stay in the spool
		l.tracker.log.Error("cannot save the open summaries", "cause", err)
		return
	}
	l.spool.Save(func(s *spool.State) { s.Windows = saved })
	for _, w := range windows {
		w.queue.ack(appendClaims(nil, w.readings...))
		w.readings = nil
	}
}

func (l *link) loadWindows() {
	var windows []*summaryWindow
	_ = json.Unmarshal(l.spool.State().Windows, &windows) // mostly there are none
	for _, w := range windows {
		q := l.queues[slices.IndexFunc(l.queues, func(q *queue) bool { return q.Priority <= w.Priority })]
		if earlier := q.windows[w.key()]; earlier != nil {
			l.closeWindow(earlier)
		}
		l.folded[w], w.restored = true, w.Through
		l.openWindow(q, w, l.now.Add(min(w.Summary.End.Sub(l.now), w.Summary.End.Sub(w.Summary.Start))))
	}
}

// followClock sorts the readings into windows again after the clock has been set.
func (l *link) followClock() {
	stepped := l.now.Round(0).Sub(l.began.Round(0)) - l.now.Sub(l.began)
	if (stepped - l.stepped).Abs() < time.Second {
		return
	}
	l.stepped = stepped
	for _, q := range l.queues {
		var readings []*message
		for _, w := range q.windows {
			if !l.folded[w] {
				q.removeWindow(w)
				readings = append(readings, w.readings...)
			}
		}
		slices.SortFunc(readings, func(a, b *message) int { return cmp.Compare(a.Seq, b.Seq) })
		for _, m := range readings {
			l.summarise(m)
		}
	}
}
