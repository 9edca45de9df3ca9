// Package poison finds the message that an upstream is refusing. An MQTT 3
// server can refuse one only by hanging up, which is also what a bad link does.
// A Detector tells the two apart:
//
//  1. When two connections in a row end with the same oldest message in flight,
//     it probes: messages go one at a time, and only after the connection has
//     idled and answered a ping. A connection that fails by itself ends that.
//  2. A message that is hung up on three times like that is a suspect, and a
//     younger one is sent as a canary. If that fails too, it joins the suspects.
//  3. Once a canary has passed, the suspect is sent on the same connection. If
//     that ends it again, the message is poison.
//
// So nothing is poison while the upstream hangs up on everything, as some do
// when a daily quota is spent. The exception is a run of messages that are larger
// than any that has passed, and so large that no canary can get past them.
package poison

import (
	"maps"
	"slices"
	"time"
)

// SuspectsMax is how many suspects there may be before canaries are given up.
const SuspectsMax = 256

const (
	strikesToSuspect = 3
	// largeBytes is the least that a server's limit on size is taken to be.
	largeBytes    = 8 << 10
	precedentsMax = 32
	// precedentLife is how long after the last delivery precedents still count.
	precedentLife = 5 * time.Minute
)

// A Message is as much as a Detector knows of one.
type Message struct {
	Seq   uint64
	Topic string
	Size  int
}

// A Failure is the end of a connection with messages in flight.
type Failure struct {
	Oldest      Message
	InFlight    int
	Overtaken   bool // a younger message was answered, so no canary is needed
	Blamed      bool // the upstream's reason code faulted a message
	AfterCanary bool
	Blocks      bool // younger messages wait, and cannot be had until a suspect has gone
	Cause       string
}

// A Detector remembers failures from one connection to the next.
type Detector struct {
	lastOldest uint64 // in flight when the last connection ended
	overtaken  uint64
	toClear    int // how many messages must pass alone to end the probe
	records    map[uint64]record
	suspects   int
	// precedents spare messages like a poisonous one the need for a canary, as
	// they may be too many for each to find its own.
	precedents  []Message
	lastPass    time.Time
	largestPass int
}

type record struct {
	strikes, blames int
	suspect, large  bool
	verdict         string
}

// NewDetector returns a Detector that has seen no failure.
func NewDetector() *Detector { return &Detector{records: map[uint64]record{}} }

// Probing reports whether messages must go one at a time.
func (d *Detector) Probing() bool { return d.toClear > 0 || d.suspects > 0 }

// Suspects returns how many messages wait for a canary.
func (d *Detector) Suspects() int { return d.suspects }

// IsSuspect reports whether a message is one of those.
func (d *Detector) IsSuspect(seq uint64) bool { return d.records[seq].suspect }

// Verdict returns why a message is poison, or "".
func (d *Detector) Verdict(seq uint64) string { return d.records[seq].verdict }

// Forget follows a message that has left the spool.
func (d *Detector) Forget(seq uint64) {
	if d.records[seq].suspect {
		d.suspects--
	}
	delete(d.records, seq)
}

// Split follows a message that has been made into smaller ones, of which the first has its Seq.
func (d *Detector) Split(seq uint64) {
	if d.Probing() {
		d.toClear++
	}
	if !d.IsSuspect(seq) {
		d.Forget(seq)
	}
}

// EndProbe gives the suspects up. Verdicts stand.
func (d *Detector) EndProbe() {
	maps.DeleteFunc(d.records, func(_ uint64, r record) bool { return r.verdict == "" })
	d.lastOldest, d.toClear, d.suspects = 0, 0, 0
}

// ForgetVerdicts follows an operator, who may have mended their cause.
func (d *Detector) ForgetVerdicts() {
	maps.DeleteFunc(d.records, func(_ uint64, r record) bool { return r.verdict != "" })
	d.precedents = nil
}

// HasPrecedent reports whether m is like a message that was poison.
func (d *Detector) HasPrecedent(m Message, now time.Time) bool {
	return now.Sub(d.lastPass) < precedentLife &&
		slices.ContainsFunc(d.precedents, func(p Message) bool { return p.Topic == m.Topic && m.Size >= p.Size/2 })
}

// Passed records that the upstream has taken a message.
func (d *Detector) Passed(m Message, now time.Time) {
	d.lastPass, d.largestPass = now, max(d.largestPass, m.Size)
	if d.Probing() {
		d.Forget(m.Seq)
		if d.toClear = max(0, d.toClear-1); !d.Probing() {
			d.EndProbe()
		}
	}
}

// FailedIdle records the end of a connection with nothing in flight.
func (d *Detector) FailedIdle() { d.lastOldest = 0 }

// Failed reports whether a failure has brought a probe closer to its end.
func (d *Detector) Failed(f Failure, now time.Time) (narrowed bool) {
	if f.Overtaken {
		d.overtaken = f.Oldest.Seq
	}
	switch {
	case d.Probing():
		return d.strike(f, now)
	case f.Oldest.Seq == d.lastOldest || f.Blamed:
		d.toClear = f.InFlight
	default:
		d.lastOldest = f.Oldest.Seq
	}
	return false
}

func (d *Detector) strike(f Failure, now time.Time) (narrowed bool) {
	m := f.Oldest
	r := d.records[m.Seq]
	if r.strikes++; f.Blamed {
		r.blames++
	}
	known := d.HasPrecedent(m, now)
	blocking := f.Blocks && m.Size > d.largestPass && d.allSuspectsAreLarge()
	switch {
	case r.suspect && (f.AfterCanary || blocking), r.blames >= 2, r.strikes >= 2 && (known || m.Seq == d.overtaken):
		d.Forget(m.Seq)
		r = record{verdict: "each time it was sent, " + f.Cause}
		d.toClear = max(0, d.toClear-1)
		if m := (Message{Topic: m.Topic, Size: m.Size}); !slices.Contains(d.precedents, m) {
			d.precedents = append(d.precedents[max(0, len(d.precedents)+1-precedentsMax):], m)
		}
	case r.suspect:
		return false
	case r.blames == 0 && !known && (r.strikes >= strikesToSuspect || d.suspects > 0):
		r.suspect, r.large = true, m.Size > largeBytes
		d.suspects++
	}
	d.records[m.Seq] = r
	return !r.suspect || d.suspects == 1
}

func (d *Detector) allSuspectsAreLarge() bool {
	for _, r := range d.records {
		if r.suspect && !r.large {
			return false
		}
	}
	return true
}
