package store

import (
	"maps"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// countsPerCommit keeps a QoS 0 broadcast to a crowd of offline sessions from
// swelling every commit.
const countsPerCommit = 32

// ledger is the state that is worth keeping, but not worth a commit: its changes
// ride along with commits that are made anyway, and with the last one.
type ledger struct {
	totals Drops
	eras   []era
	wills  map[string]*Identity // of sessions that are not stored, by client id
	alarms []Alarm

	totalsChanged, erasChanged bool
	counted                    memory.Ring[*Queue]
	changedWills               map[string]bool // by client id: whether the disk has an older one
}

// Alarm tells of a loss. It is kept until an operator clears it.
type Alarm struct {
	Name  string
	Since time.Time
	// Subjects names a few of the sessions or files that it is about.
	Subjects []string
}

// SaveAlarms replaces the stored alarms.
func (s *Store) SaveAlarms(alarms []Alarm, due Time) Commit {
	s.ledger.alarms = alarms
	s.records.alarms(alarms)
	return s.Need(due)
}

// KeepWill keeps the will of a session that is not stored, for Open to return
// after a crash. It lasts until ForgetWill.
func (s *Store) KeepWill(who Identity) {
	s.changeWill(who.ClientID)
	s.ledger.wills[who.ClientID] = &who
	s.growState(who.willBytes())
}

// ForgetWill undoes KeepWill, if that was called for this client id.
func (s *Store) ForgetWill(clientID string) {
	l := &s.ledger
	if l.wills[clientID] == nil {
		return
	}
	s.changeWill(clientID)
	delete(l.wills, clientID)
	if !l.changedWills[clientID] {
		delete(l.changedWills, clientID)
	}
}

func (s *Store) changeWill(clientID string) {
	l := &s.ledger
	old := l.wills[clientID]
	if old != nil {
		s.growState(-old.willBytes())
	}
	if _, listed := l.changedWills[clientID]; !listed {
		l.changedWills[clientID] = old != nil
	}
}

func (who *Identity) willBytes() int64 { return int64(sessionStateBytes + who.Will.Size()) }

// writeChanges adds what has changed to a commit. The last of a run takes it all.
func (l *ledger) writeChanges(e *encoder, last bool) {
	if l.totalsChanged {
		e.totals(&l.totals)
	}
	if l.erasChanged {
		e.eras(l.eras)
	}
	l.totalsChanged, l.erasChanged = false, false
	for n := 0; l.counted.Len() > 0 && (last || n < countsPerCommit); n++ {
		q := l.counted.Pop()
		q.drops.unsaved = false
		if q.Stored() {
			e.queueDrops(q)
		}
	}
	if len(l.changedWills) == 0 {
		return
	}
	for _, clientID := range slices.Sorted(maps.Keys(l.changedWills)) {
		e.will(clientID, l.wills[clientID])
	}
	clear(l.changedWills)
}

// forget lets go of a queue that is no longer stored, so that sessions which come
// and go do not pile up while nothing is committed.
func (l *ledger) forget(q *Queue) {
	if q.drops == nil || !q.drops.unsaved {
		return
	}
	q.drops.unsaved = false
	for i := range l.counted.Len() {
		if *l.counted.At(i) == q {
			l.counted.Remove(i)
			return
		}
	}
}

// writeAll adds the ledger to a checkpoint.
func (l *ledger) writeAll(snap *snapshot) {
	snap.open.totals(&l.totals)
	snap.open.eras(l.eras)
	snap.open.alarms(l.alarms)
	for _, clientID := range slices.Sorted(maps.Keys(l.wills)) {
		snap.open.will(clientID, l.wills[clientID])
		snap.split()
	}
}

// apply reads one of the ledger's records.
func (l *ledger) apply(t recordType, d *decoder) {
	switch t {
	case recordTotals:
		l.totals = d.drops()
	case recordEras:
		l.eras = d.eras()
	case recordAlarms:
		l.alarms = d.alarms()
	case recordWill:
		if who := d.identityFields(); who.Will != nil {
			l.wills[who.ClientID] = &who
		} else {
			delete(l.wills, who.ClientID)
		}
	default:
	}
}

func (e *encoder) totals(counts *Drops) {
	e.begin(recordTotals)
	e.drops(counts)
	e.end()
}

// will writes an identity, which has no will once that is gone.
func (e *encoder) will(clientID string, who *Identity) {
	if who == nil {
		who = &Identity{ClientID: clientID}
	}
	e.begin(recordWill)
	e.identityFields(who)
	e.end()
}

func (e *encoder) alarms(alarms []Alarm) {
	e.begin(recordAlarms)
	for _, alarm := range alarms {
		e.string(alarm.Name)
		e.int(alarm.Since.Unix())
		e.count(len(alarm.Subjects))
		for _, subject := range alarm.Subjects {
			e.string(subject)
		}
	}
	e.end()
}

func (d *decoder) alarms() (alarms []Alarm) {
	for d.more() {
		alarm := Alarm{Name: d.string(), Since: time.Unix(d.int(), 0).UTC()}
		for range d.count() {
			alarm.Subjects = append(alarm.Subjects, d.string())
		}
		alarms = append(alarms, alarm)
	}
	return alarms
}
