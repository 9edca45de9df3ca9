package telemetry

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// The members by which a JSON object says when it was captured.
const (
	CapturedAt = "captured_at"
	CaptureSeq = "capture_seq"
	CaptureRun = "capture_run"
	ClockUnset = "clock_unset"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z"
	// clockSetAfter is when a clock becomes believable. A board without a clock
	// battery starts in 1970.
	clockSetAfter = 1735689600 // 2025-01-01
	// leastStep is the least error that is a step of the clock. Below it, the time of
	// capture is better than one worked out from a message's age.
	leastStep = time.Second
	unsetMark = `,"` + ClockUnset + `":true`
)

// IsStamp reports whether a member of that name is about the capture, and no measurement.
func IsStamp(name string) bool {
	return name == CapturedAt || name == CaptureSeq || name == CaptureRun || name == ClockUnset
}

// ClockIsSet reports whether t can be a true time.
func ClockIsSet(t time.Time) bool { return t.Unix() >= clockSetAfter }

// FormatTime returns t as captured_at has it.
func FormatTime(t time.Time) string { return t.UTC().Format(timeLayout) }

// Stamp returns the fields that end an object captured at that time, with more
// after the time itself.
func Stamp(at time.Time, more ...Field) []Field {
	stamp := append([]Field{{CapturedAt, String(FormatTime(at))}}, more...)
	if !ClockIsSet(at) {
		stamp = append(stamp, Field{ClockUnset, Boolean(true)})
	}
	return stamp
}

// Restamp corrects an object that ends in a Stamp. at is its time of capture by
// the present clock, and exact says that at can be trusted; if not, the payload
// keeps its time and is marked. Restamp returns the time that the payload now has,
// and never changes the bytes that it was given.
func Restamp(payload []byte, at time.Time, exact bool) (corrected []byte, captured time.Time) {
	const key = `"` + CapturedAt + `":"`
	start := bytes.LastIndex(payload, []byte(key))
	if start < 0 {
		return payload, at
	}
	text, rest, _ := bytes.Cut(payload[start+len(key):], []byte(`"`))
	rest, closed := bytes.CutSuffix(rest, []byte("}"))
	captured, err := time.Parse(timeLayout, string(text))
	if err != nil || !closed {
		return payload, at
	}
	rest = bytes.TrimSuffix(rest, []byte(unsetMark))
	end := "}"
	switch {
	case !exact || !ClockIsSet(at):
		end = unsetMark + end
	case at.Sub(captured).Abs() < leastStep:
		return payload, captured
	default:
		captured = at
	}
	return slices.Concat(payload[:start], []byte(key+FormatTime(captured)+`"`), rest, []byte(end)), captured
}

// AddStamp returns anybody's JSON object with a time of capture added, unless it
// has one. Other payloads come back as they are. exact is as for Restamp.
func AddStamp(payload []byte, at time.Time, exact bool) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(payload, &members) != nil || members == nil || members[CapturedAt] != nil {
		return payload
	}
	end := bytes.LastIndexByte(payload, '}')
	stamp := `"` + CapturedAt + `":"` + FormatTime(at) + `"`
	if len(members) > 0 {
		stamp = "," + stamp
	}
	if (!exact || !ClockIsSet(at)) && members[ClockUnset] == nil {
		stamp += unsetMark
	}
	return slices.Concat(payload[:end], []byte(stamp), payload[end:])
}

// TimeOf returns the captured_at of anybody's JSON object, if it can be believed.
func TimeOf(payload []byte) (at time.Time, found bool) {
	if !bytes.Contains(payload, []byte(CapturedAt)) {
		return at, false
	}
	for name, value := range Members(JSONValue(payload)) {
		switch string(name) {
		case CapturedAt:
			found = at.UnmarshalJSON(value) == nil && ClockIsSet(at)
		case ClockUnset:
			return at, false
		}
	}
	return at, found
}
