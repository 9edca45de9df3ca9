package stats

import "testing"

func TestLoadsSettleOnTheRate(t *testing.T) {
	var l load
	for second := 10; second <= 3*60*60; second += 10 {
		l.update(uint64(second*2), float64(second))
	}
	for _, average := range l.averages {
		if average < 119.9 || average > 120.1 {
			t.Fatalf("two a second gave %v a minute", l.averages)
		}
	}
}
