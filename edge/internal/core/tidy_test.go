package core

import (
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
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

func TestAPayloadThatIsHeldThroughATidyIsNotTakenForAnother(t *testing.T) {
	m := newTreadmill(t)
	camera := m.connect("camera", "none")
	for _, name := range []string{"a", "b"} {
		l := m.connectDeaf(name)
		l.listens = true
		l.conn.Receive(subscribePacket(name))
		m.turns(10)
		l.listens = false
		m.tidy()
		camera.conn.Receive((&mqtt.Publish{Topic: []byte(name), Payload: make([]byte, largePayload)}).Append(nil, mqtt.V5))
	}
	if len(m.payloads) != 2 {
		t.Errorf("%d payloads are held for two messages", len(m.payloads))
	}
}
