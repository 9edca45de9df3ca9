package pace

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

const (
	ms          = time.Millisecond
	commitDelay = 250 * ms
	never       = time.Duration(math.MaxInt64)
)

// device sends up to window messages unanswered. It pauses for gap after each
// message, and for rest after an answer that it was waiting for.
type device struct {
	window int
	gap    func() time.Duration
	rest   func() time.Duration

	account          Publisher
	sendAt           time.Duration
	open, committing int
	sent             int
}

func every(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func about(mean time.Duration) func() time.Duration {
	random := rand.New(rand.NewPCG(1, 2))
	return func() time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
}

func looping(window int, rest func() time.Duration) *device {
	return &device{window: window, gap: every(0), rest: rest}
}

func scheduled(first time.Duration, gap func() time.Duration) *device {
	return &device{window: math.MaxInt, gap: gap, sendAt: first}
}

// play runs devices against a disk, with their consumer away, and counts commits.
func play(length, sync, limit time.Duration, devices ...*device) (commits int) {
	cutAt, due, syncedAt := -limit, never, never
	for now := time.Duration(0); now < length; {
		if now == syncedAt {
			syncedAt = never
			for _, d := range devices {
				d.answer(now)
			}
		}
		next := never
		for _, d := range devices {
			for ; d.open < d.window && d.sendAt <= now; d.sendAt = now + d.gap() {
				due = min(due, max(now, cutAt+limit), now+d.account.Published(now, d.open, Disk{limit, sync}))
				d.open++
				d.sent++
			}
			if d.open < d.window {
				next = min(next, d.sendAt)
			}
		}
		if syncedAt == never && due <= now {
			commits++
			cutAt, due, syncedAt = now, never, now+sync
			for _, d := range devices {
				d.committing = d.open
			}
		}
		if now = min(next, syncedAt); syncedAt == never {
			now = min(now, due)
		}
	}
	return commits
}

func (d *device) answer(now time.Duration) {
	if d.committing == 0 {
		return
	}
	d.account.Answered(now)
	if d.open == d.window {
		d.sendAt = max(d.sendAt, now+d.rest())
	}
	d.open -= d.committing
	d.committing = 0
}

var syncs = []time.Duration{ms / 2, 9 * ms, 60 * ms}

// keepsItsRate compares a device with the same one under a commit delay of zero.
func keepsItsRate(t *testing.T, least float64, name string, length time.Duration, build func() *device) {
	t.Helper()
	for _, sync := range syncs {
		free, paced := build(), build()
		play(length, sync, 0, free)
		play(length, sync, commitDelay, paced)
		if share := float64(paced.sent) / float64(free.sent); share < least {
			t.Errorf("%s, syncs of %s: %.0f%% of its rate", name, sync, 100*share)
		}
	}
}

func TestADeviceThatWaitsKeepsFourFifthsOfItsRate(t *testing.T) {
	for rest := 50 * time.Microsecond; rest <= 10*time.Second; rest += rest / 2 {
		for _, window := range []int{1, 3, 20, 100} {
			keepsItsRate(t, 0.78, "resting "+rest.String(), 500*(rest+20*ms), func() *device { return looping(window, every(rest)) })
		}
		keepsItsRate(t, 0.78, "resting about "+rest.String(), 500*(rest+20*ms), func() *device { return looping(1, about(rest)) })
	}
}

// A window that fills slowly would hide its syncs if never held, and holds do not pay for those.
func TestAFullWindowIsNotHeldForLong(t *testing.T) {
	for _, gap := range []time.Duration{ms / 10, ms, 20 * ms, 100 * ms} {
		for _, window := range []int{2, 20} {
			keepsItsRate(t, 0.66, "a message each "+gap.String(), time.Minute, func() *device {
				return &device{window: window, gap: every(gap), rest: every(ms / 5)}
			})
		}
	}
}

func TestABurstAfterALongSleepIsHeldForOneDelayInAll(t *testing.T) {
	d := looping(1, every(ms))
	d.sendAt = time.Hour
	play(time.Hour+commitDelay+250*ms, ms, commitDelay, d)
	if d.sent < 100 {
		t.Errorf("%d messages, of the 125 that it could send in 250 ms", d.sent)
	}
}

func TestADeviceThatBeginsToWaitIsSoonReleased(t *testing.T) {
	d := scheduled(0, every(200*ms))
	d.window, d.rest = 3, every(ms)
	d.gap = func() time.Duration {
		if d.sent < 50 {
			return 200 * ms
		}
		d.window = max(1, d.open)
		return 0
	}
	play(13*time.Second, ms, commitDelay, d)
	if d.sent < 500 {
		t.Errorf("%d messages in the 3 s after its 50 slow ones", d.sent-50)
	}
}

// sharesCommits accepts about four messages to a commit, or two commits in a delay.
func sharesCommits(t *testing.T, name string, sync time.Duration, devices ...*device) {
	t.Helper()
	const length = time.Minute
	commits, sent := play(length, sync, commitDelay, devices...), 0
	for _, d := range devices {
		sent += d.sent
	}
	if allowed := max(min(sent*2/7, int(7*length/commitDelay)), int(2*length/commitDelay)); commits > allowed {
		t.Errorf("%s, syncs of %s: %d commits for %d messages", name, sync, commits, sent)
	}
}

func staggered(count int, gap time.Duration) []*device {
	devices := make([]*device, count)
	for i := range devices {
		devices[i] = scheduled(gap*time.Duration(i)/time.Duration(count), every(gap))
	}
	return devices
}

func TestDevicesOnAScheduleShareCommits(t *testing.T) {
	for _, sync := range syncs {
		for _, perSecond := range []time.Duration{1, 2, 3, 5, 7, 10, 25, 40, 100, 1000} {
			gap := time.Second / perSecond
			sharesCommits(t, "one device, every "+gap.String(), sync, staggered(1, gap)...)
			sharesCommits(t, "20 devices, every "+gap.String(), sync, staggered(20, gap)...)
			sharesCommits(t, "one device, about every "+gap.String(), sync, scheduled(0, about(gap)))
		}
	}
}

func TestSparseSensorsNeedOneCommitInEachDelay(t *testing.T) {
	for _, sync := range syncs {
		if commits := play(time.Minute, sync, commitDelay, staggered(20, time.Second)...); commits > 270 {
			t.Errorf("syncs of %s: %d commits in 240 delays", sync, commits)
		}
	}
}

func TestLingerEndsWhenAllHaveReturned(t *testing.T) {
	var l Linger
	l.Start(time.Second, 2, 8*ms)
	l.Arrived()
	if until := l.Until(); until != time.Second+4*ms {
		t.Errorf("with one missing, it lingers until %s", until)
	}
	l.Arrived()
	if until := l.Until(); until != 0 {
		t.Errorf("with none missing, it lingers until %s", until)
	}
}
