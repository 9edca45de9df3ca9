package logs

import (
	"testing"
	"time"
)

func TestRepeatedLogLinesAreCounted(t *testing.T) {
	var q Quiet
	start := time.Now()
	for _, c := range []struct {
		message    string
		after      time.Duration
		suppressed int
		due        bool
	}{
		{"a", 0, 0, true},
		{"a", time.Second, 0, false},
		{"b", time.Second, 0, true},
		{"a", quietTime - 1, 0, false},
		{"a", quietTime, 2, true},
		{"a", 3 * quietTime, 0, true},
	} {
		if suppressed, due := q.due(c.message, start.Add(c.after)); suppressed != c.suppressed || due != c.due {
			t.Errorf("%+v: got %d, %v", c, suppressed, due)
		}
	}
}
