package core

import (
	"testing"
	"time"
)

func TestMemoryIsGivenBackOnceAfterABusySpell(t *testing.T) {
	m, quiets := newTreadmill(t), 0
	m.tidier.onQuiet = func() { quiets++ }
	m.connect("consumer", "sensors/#")
	sensor, packets := m.connect("sensor", "commands"), publishes(1)
	pass := func(d time.Duration, publishing bool) {
		for end := m.elapsed + d; m.elapsed < end; m.elapsed += 50 * time.Millisecond {
			if publishing {
				sensor.answers = append(sensor.answers, packets...)
			}
			m.turns(10)
		}
	}

	pass(3*time.Second, true)
	if quiets != 0 {
		t.Errorf("it was called quiet %d times while it was busy", quiets)
	}
	pass(5*time.Second, false)
	if quiets != 1 {
		t.Errorf("it was called quiet %d times afterwards", quiets)
	}
}
