package core

import (
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// paceRun plays a publisher against a disk for 20 s. It sends every interval,
// or if its window is full, roundTrip after the acknowledgements have left.
type paceRun struct {
	interval, roundTrip, sync time.Duration
	window                    int32
	firstAfter                time.Duration // CONNACK
}

func (r paceRun) play() (messages, commits int) {
	const commitDelay, step = 250 * time.Millisecond, 100 * time.Microsecond
	var p pace
	var open, committing int32
	now := store.Time(time.Hour)
	p.start(now)
	sendAt, cutAt, due := now.Add(r.roundTrip+r.firstAfter), store.Time(0), store.Forever
	for end := now.Add(20 * time.Second); now < end; now = now.Add(step) {
		if committing > 0 && now >= cutAt.Add(r.sync) {
			if open == r.window {
				sendAt = max(sendAt, now.Add(r.roundTrip))
			}
			p.answered(now, open)
			open, committing = open-committing, 0
		}
		for ; open < r.window && now >= sendAt; sendAt = now.Add(r.interval) {
			messages, open = messages+1, open+1
			due = min(due, max(now, cutAt.Add(commitDelay)), now.Add(p.published(now, open)))
		}
		if committing == 0 && now >= due {
			commits, committing, cutAt, due = commits+1, open, now, store.Forever
		}
	}
	return messages, commits
}

func TestWaitingPublishersAreNotHeldBack(t *testing.T) {
	for _, sync := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 60 * time.Millisecond} {
		for _, roundTrip := range []time.Duration{200 * time.Microsecond, 8 * time.Millisecond, 60 * time.Millisecond} {
			for _, window := range []int32{1, 20} {
				run := paceRun{roundTrip: roundTrip, sync: sync, window: window}
				limit := int(window) * int(20*time.Second/(sync+roundTrip))
				if messages, _ := run.play(); messages < limit*9/10 {
					t.Errorf("%+v: %d messages of a possible %d", run, messages, limit)
				}
			}
		}
	}
}

func TestPublishersOnAScheduleShareCommits(t *testing.T) {
	for _, sync := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 60 * time.Millisecond} {
		for _, perSecond := range []time.Duration{5, 7, 10, 25, 40, 100, 300, 1000} {
			run := paceRun{interval: time.Second / perSecond, roundTrip: time.Millisecond, sync: sync, window: 1000}
			// One commit in each delay would be 80.
			if _, commits := run.play(); commits > 120 {
				t.Errorf("%+v: %d commits", run, commits)
			}
		}
	}
}

func TestAPublisherThatStartsLateNeverWaitsAFullDelay(t *testing.T) {
	for _, window := range []int32{1, 20} {
		run := paceRun{roundTrip: time.Millisecond, sync: time.Millisecond, window: window, firstAfter: 19750 * time.Millisecond}
		if messages, _ := run.play(); messages < int(window)*50 {
			t.Errorf("%+v: %d messages in the first 250 ms", run, messages)
		}
	}
}
