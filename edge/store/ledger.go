package store

import (
	"maps"
	"slices"
	"time"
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
	s.records.write(recordAlarms, 0, s.ledger.alarmFields)
	return s.CommitBy(due)
}

// KeepWill keeps the will of a session that is not stored, for Open to return
// after a crash. It lasts until ForgetWill.
func (s *Store) KeepWill(who Identity) {
	s.ForgetWill(who.ClientID)
	l := &s.ledger
	l.wills[who.ClientID] = &who
	if _, changed := l.changedWills[who.ClientID]; !changed {
		l.changedWills[who.ClientID] = false // The disk has none.
	}
	s.growState(who.willBytes())
}

// ForgetWill undoes KeepWill, if that was called for this client id.
func (s *Store) ForgetWill(clientID string) {
	l := &s.ledger
	old := l.wills[clientID]
	if old == nil {
		return
	}
	delete(l.wills, clientID)
	if stored, changed := l.changedWills[clientID]; changed && !stored {
		delete(l.changedWills, clientID)
	} else {
		l.changedWills[clientID] = true
	}
	s.growState(-old.willBytes())
}

func (who *Identity) willBytes() int64 { return int64(sessionStateBytes + who.Will.Size()) }

// writeLedger adds what has changed to a commit. The last of a run takes it all.
func (s *Store) writeLedger(c *codec, last bool) {
	l := &s.ledger
	if l.totalsChanged {
		c.write(recordTotals, 0, l.totals.fields)
	}
	if l.erasChanged {
		c.write(recordEras, 0, l.eraFields)
	}
	l.totalsChanged, l.erasChanged = false, false
	for n := 0; s.waiting[forCounts].Len() > 0 && (last || n < countsPerCommit); n++ {
		s.dequeue(forCounts).writeChanges(c, changedDrops)
	}
	if len(l.changedWills) == 0 {
		return
	}
	for _, clientID := range slices.Sorted(maps.Keys(l.changedWills)) {
		who := l.wills[clientID]
		if who == nil {
			who = &Identity{ClientID: clientID} // Having no will says that it is gone.
		}
		c.write(recordWill, 0, who.fields)
	}
	clear(l.changedWills)
}
