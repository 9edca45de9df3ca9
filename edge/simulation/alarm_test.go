package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// This run leaves a small store just under its limit, with nothing but garbage
// that recovery would still replay.
func TestFullAlarmEndsOnceTheStoreIsEmpty(t *testing.T) {
	if _, err := simulate(newPlan(2467376035)); err != nil {
		t.Error(err)
	}
}

func TestFullAlarmEndsThoughTheGarbageIsNotWorthAWriteYet(t *testing.T) {
	s := strictStore(t)
	s.absentee("historian", "old/#")
	reader, sensor := s.absentee("reader", "data/#"), s.online("sensor", hasty)
	for range 800 {
		sensor.publish(3, message{topic: "old/a", qos: 1, size: 2000})
		sensor.publish(2, message{topic: "data/a", qos: 1, size: 2000})
	}
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	s.collect(reader)
	s.rest()
	reader.leave()
	for i := range 200 { // They take the garbage's place.
		s.expect(!s.alarmed("storage/full"), "the alarm is on after %d more messages", i)
		s.expect(len(accepted(sensor.publish(1, bulky))) == 1, "message %d was refused", i)
	}
}

func TestFullStoreKeepsItsAlarmAndWritesLittleMoreThanItsTraffic(t *testing.T) {
	const messages = 1000
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
	s.absentee("abandoned", "old/#")
	s.subscriber("slow", "data/#").ackTime = 2 * time.Second
	sensor := s.online("sensor", hasty)
	for i := range 120 { // They make each checkpoint dear.
		sensor.publish(1, message{topic: fmt.Sprint("state/", i), qos: 1, size: 1000, retain: true})
	}
	sensor.publish(2200, message{topic: "old/a", qos: 1, size: 4000})
	s.rest()
	before := s.stats().BytesWritten
	for i := range messages {
		sensor.post(bulky)
		s.run(time.Second)
		s.expect(s.alarmed("storage/full"), "the alarm is off after %d messages", i)
	}
	written, traffic := s.stats().BytesWritten-before, int64(messages*bulky.size)
	s.expect(written < 2*traffic, "%d bytes written for %d", written, traffic)
}
