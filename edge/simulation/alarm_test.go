package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/ops"
	"github.com/limpet-mqtt/limpet/edge/store"
)

func TestFullAlarmEndsThoughTheGarbageIsNotWorthAWriteYet(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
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

// parkedAtItsLimit returns a store that an abandoned session keeps full. The
// retained values make each checkpoint dear.
func parkedAtItsLimit(t *testing.T, retained int) (s scene, sensor *client) {
	s = newScene(t, func(s *edge.Settings) { s.Storage.MaxSize, s.Sessions.WhenFull = 8<<20, edge.DropOldest })
	s.absentee("abandoned", "old/#")
	s.subscriber("slow", "data/#").ackTime = 2 * time.Second
	sensor = s.online("sensor", hasty)
	for i := range retained {
		sensor.publish(1, message{topic: fmt.Sprint("state/", i), qos: 1, size: 1000, retain: true})
	}
	sensor.publish(2200, message{topic: "old/a", qos: 1, size: 4000})
	s.rest()
	return s, sensor
}

func TestFullAlarmIsSteadyWhileMessagesAreDropped(t *testing.T) {
	t.Parallel()
	for _, retained := range []int{0, 300, 800} {
		t.Run(fmt.Sprint(retained, " retained"), func(t *testing.T) {
			s, sensor := parkedAtItsLimit(t, retained)
			for second := range 600 {
				sensor.post(bulky)
				sensor.post(message{topic: "old/a", qos: 1, size: 1000})
				s.run(time.Second)
				s.expect(s.alarmed("storage/full"), "the alarm is off after %d s", second)
			}
			s.configure(func(s *edge.Settings) { s.Storage.MaxSize *= 2 })
			s.rest()
			s.expect(!s.alarmed("storage/full"), "the alarm outlasts a doubled limit")
		})
	}
}

func TestFullAlarmEndsWithTheQueuesWhereRetainedValuesTakeMostRoom(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
	away, sensor := s.absentee("away", "old/#"), s.online("sensor", hasty)
	state := func(i int) message { return message{topic: fmt.Sprint("state/", i), qos: 1, size: 1000, retain: true} }
	for i := range 1600 {
		sensor.publish(1, state(i))
	}
	sensor.publish(1000, message{topic: "old/a", qos: 1, size: 4000})
	for range 400 {
		sensor.publish(1, state(0))
		sensor.publish(1, message{topic: "old/a", qos: 1, size: 1000})
	}
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	s.collect(away)
	s.rest()
	s.expect(!s.alarmed("storage/full"), "the alarm stays, with %d bytes on disk", s.stats().DiskBytes)
}

func TestFullAlarmIsRaisedWhileABackupKeepsGarbageFromGoing(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
	s.absentee("archive", "data/#")
	reader, sensor := s.absentee("reader", "old/#"), s.online("sensor", hasty)
	sensor.publish(100, message{topic: "old/a", qos: 1, size: 4000})
	s.collect(reader)
	s.holdBackup()
	sent := sensor.publish(2000, bulky)
	s.expect(len(accepted(sent)) < len(sent), "nothing was refused")
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
}

// holdBackup starts a backup that lasts until the test ends.
func (s scene) holdBackup() {
	s.rest()
	begun, ended := make(chan struct{}), make(chan error)
	s.beginCall(func() {
		ended <- ops.On(s.broker).Backup(s.t.Context(), func(*store.Backup) error {
			close(begun)
			<-s.t.Context().Done()
			return nil
		})
	})
	s.rest()
	<-begun
	s.t.Cleanup(func() { s.must(<-ended) })
}

func TestFullStoreWritesLittleMoreThanItsTraffic(t *testing.T) {
	t.Parallel()
	const messages = 1000
	s, sensor := parkedAtItsLimit(t, 120)
	before := s.stats().BytesWritten
	for range messages {
		sensor.post(bulky)
		s.run(time.Second)
	}
	written, traffic := s.stats().BytesWritten-before, int64(messages*bulky.size)
	s.expect(written < 2*traffic, "%d bytes written for %d", written, traffic)
}
