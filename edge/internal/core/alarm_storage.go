package core

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// notice is how long before a full store, or the end of a session that holds
	// messages, an alarm tells of it.
	notice = 7 * 24 * time.Hour
	// noticeReview is how often such an alarm is reconsidered while it is raised.
	noticeReview = 5 * time.Second
	// growthSteps is how often the backlog is sampled as the store fills.
	growthSteps = 256
)

// storeWatch is what the alarms about the store go by.
type storeWatch struct {
	health       store.Health
	older, newer growthSample
	reviewAt     store.Time // Forever unless an alarm names a queue
}

type growthSample struct {
	at           store.Time
	used, queued int64
	seq          store.Seq
}

// watchStore turns the store's state into alarms, and returns when to look again.
// It samples by bytes and not by time, so a store at rest costs no timer.
func (b *Broker) watchStore() store.Time {
	w := &b.storeWatch
	h, stall := b.store.Health(b.settings.Storage.Timeout)
	used, room := b.store.Usage()
	moved := max(used-w.newer.used, w.newer.used-used) > room/growthSteps
	if moved {
		w.older, w.newer = w.newer, growthSample{b.now, used, b.store.QueuedBytes(), b.store.NextSeq()}
	}
	if moved || h != w.health || b.now >= w.reviewAt {
		w.health = h
		b.showHealth(h)
		b.showFullness(h, used, room)
	}
	return min(stall, w.reviewAt)
}

func (b *Broker) showHealth(h store.Health) {
	var failing, stalled string
	if h.Failure != nil {
		failing = fmt.Sprintf("the disk fails, so nothing that needs it is acknowledged; retrying: %v", h.Failure)
	}
	if h.Stalled {
		stalled = "a sync has taken longer than storage.timeout; the card may be failing"
	}
	b.setAlarm("storage/failing", failing)
	b.setAlarm("storage/stalled", stalled)
}

func (b *Broker) showFullness(h store.Health, used, room int64) {
	var lowDisk, full, nearlyFull, filling string
	left := b.timeUntilFull(used, room)
	if h.LowDisk {
		lowDisk = "less than storage.min_free is left on the disk, so what would have to be stored is refused; free some space" + b.largestQueue(0)
	}
	switch {
	case h.Full:
		full = "the store is at storage.max_size, so when_full applies" + b.largestQueue(0)
	case h.NearlyFull:
		nearlyFull = "the store is past 80% of storage.max_size" + b.largestQueue(0)
	}
	if left < notice && !h.Full && !h.LowDisk {
		filling = "at this rate the store is full in " + roughly(left) + b.largestQueue(b.storeWatch.older.seq)
	}
	b.setAlarm("storage/low-disk", lowDisk)
	b.setAlarm("storage/full", full)
	b.setAlarm("storage/nearly-full", nearlyFull)
	b.setAlarm("storage/filling", filling)
	b.storeWatch.reviewAt = store.Forever
	if lowDisk+full+nearlyFull+filling != "" {
		b.storeWatch.reviewAt = b.now.Add(noticeReview)
	}
}

// timeUntilFull goes by the queues, as garbage makes the disk's use rise and fall.
// It says nothing until a tenth of the room is theirs: any burst looks dire at first.
func (b *Broker) timeUntilFull(used, room int64) time.Duration {
	if used < room/10 {
		return Never
	}
	since, queued := b.storeWatch.older, b.store.QueuedBytes()
	if queued < room/10 || queued <= since.queued || since.at == 0 {
		return Never
	}
	toGo := float64(queued) * float64(max(0, room-used)) / float64(used)
	return time.Duration(min(toGo/float64(queued-since.queued)*float64(b.now.Sub(since.at)), float64(notice)))
}

// largestQueue names, for an alarm, the largest that has had a message since seq,
// and the command that frees it.
func (b *Broker) largestQueue(seq store.Seq) string {
	s, found := b.store.LargestQueue(seq).(*Session)
	if !found {
		return ""
	}
	action := "purge"
	if s.conn == nil && s.group == nil {
		action = "remove"
	}
	word := "'" + strings.ReplaceAll(printable.Prefix(s.ClientID, subjectBytes), "'", `'\''`) + "'"
	return fmt.Sprintf(". The largest backlog is that of %s: let it drain, raise the limit, or discard it with: limpet sessions %s %[1]s", word, action)
}

// roughly keeps one digit, so that an alarm's message seldom changes.
func roughly(d time.Duration) string {
	unit, name := time.Minute, "minutes"
	switch {
	case d < 2*time.Minute:
		return "under 2 minutes"
	case d >= 36*time.Hour:
		unit, name = 24*time.Hour, "days"
	case d >= 2*time.Hour:
		unit, name = time.Hour, "hours"
	}
	n := float64(d) / float64(unit)
	step := math.Pow10(int(math.Log10(n)))
	return fmt.Sprintf("about %.0f %s", math.Round(n/step)*step, name)
}

// storeLimit returns the limit that leaves the store no room.
func (b *Broker) storeLimit() event {
	if h, _ := b.store.Health(b.settings.Storage.Timeout); h.LowDisk {
		return underMinFree
	}
	return overStoreSize
}

func (b *Broker) reportDamage(loss store.Loss) {
	b.log.Warn("stored data is lost to damage", slog.String("where", loss.String()))
	b.report(lostToDamage, loss.String(), "")
}

// expiring is the offline sessions that are about to end with messages queued.
type expiring struct {
	sessions map[*Session]struct{}
	timer    timer
}

// noticeAt is when that may begin. A short-lived session first gets half its time
// to come back.
func (s *Session) noticeAt() store.Time {
	end := s.ExpiresAt()
	if end == store.Forever {
		return end
	}
	return end.Add(-min(notice, end.Sub(s.DisconnectedAt)/2))
}

func (s *Session) isExpiring() bool {
	return !s.ended && s.noticeAt() <= s.broker.now && (s.queue.Load().Count > 0 || s.keepsAGroup())
}

// watchExpiry lists the session if it is expiring, and returns when to look again.
func (s *Session) watchExpiry() store.Time {
	b, at := s.broker, s.noticeAt()
	if at > b.now {
		return at
	}
	if s.isExpiring() {
		b.expiring.sessions[s] = struct{}{}
		b.timers.wakeBy(&b.expiring.timer, b.now)
	}
	return b.now.Add(max(s.ExpiresAt().Sub(at)/16, noticeReview)) // Its first message may be yet to come.
}

func (b *Broker) showExpiring() {
	listed := b.expiring.sessions
	maps.DeleteFunc(listed, func(s *Session, _ struct{}) bool { return !s.isExpiring() })
	if len(listed) == 0 {
		b.ClearAlarm("sessions/expiring")
		return
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(listed)), func(x, y *Session) int {
		return cmp.Or(cmp.Compare(x.ExpiresAt(), y.ExpiresAt()), strings.Compare(x.ClientID, y.ClientID))
	})
	message := fmt.Sprintf("the session %s expires in %s, with the messages that it holds", nameSome([]string{first.ClientID}), roughly(first.ExpiresAt().Sub(b.now)))
	if len(listed) > 1 {
		message += ", and others follow"
	}
	b.setAlarm("sessions/expiring", message+"; connect its client, raise sessions.max_expiry, or remove it with 'limpet sessions remove'")
	b.timers.wakeBy(&b.expiring.timer, b.now.Add(noticeReview))
}
