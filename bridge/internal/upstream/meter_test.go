package upstream

import (
	"testing"
	"time"
)

func TestMeterIsNotFooledByTheClock(t *testing.T) {
	now := time.Now()
	today := now.Unix() / 86400
	for name, c := range map[string]struct {
		storedDay int64
		later     time.Duration
		want      int64
	}{
		"same day":                    {today, 0, 500},
		"next day":                    {today - 1, 0, 0},
		"clock unset":                 {today + 9000, 23 * time.Hour, 500},
		"clock unset for a whole day": {today + 9000, 25 * time.Hour, 0},
	} {
		if got := NewMeter(Usage{Day: c.storedDay, Bytes: 500}).Usage(now.Add(c.later)); got.Bytes != c.want {
			t.Errorf("%s: got %d, want %d", name, got.Bytes, c.want)
		}
	}
}
