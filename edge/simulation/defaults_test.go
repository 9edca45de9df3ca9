package simulation

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

const day = 24 * time.Hour

// alarmText returns "" for an alarm that is not raised.
func (s scene) alarmText(name string) string {
	for _, alarm := range s.broker.Alarms() {
		if alarm.Name == name {
			return alarm.Message
		}
	}
	return ""
}

func (s scene) expectAlarm(name string, parts ...string) {
	s.t.Helper()
	text := s.alarmText(name)
	s.expect(text != "", "%s is not among the alarms: %v", name, s.broker.Alarms())
	for _, part := range parts {
		s.expect(strings.Contains(text, part), "%s does not say %q: %s", name, part, text)
	}
}

func (s scene) describe(c *client) ops.SessionInfo {
	return ask(s.world, func(ctx context.Context) (ops.SessionInfo, error) {
		detail, err := ops.On(s.broker).Session(ctx, c.id)
		return detail.Session, err
	})
}

func TestAFillingStoreIsAnnouncedAndThenRefusesButLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
	archive, brief := s.absentee("archive", "data/#"), s.absentee("brief", "door/#")
	sensor := s.online("sensor", hasty)
	doors := sensor.publish(200, message{topic: "door/a", qos: 1, size: 100})

	var sent []*message
	for len(sent) < 600 { // About a third of the store, at a rate that fills it in two days.
		sent = append(sent, sensor.publish(10, bulky)...)
		s.run(15 * time.Minute)
	}
	s.expectAlarm("storage/filling", "full in about 2 days", "limpet sessions remove 'archive'")
	s.expect(len(accepted(sent)) == len(sent), "a message was refused before the store was full")

	sent = append(sent, sensor.publish(2000, bulky)...)
	s.expect(sent[len(sent)-1].refusal == mqtt.QuotaExceeded, "the last message got %v", sent[len(sent)-1].refusal)
	s.expectAlarm("storage/full", "'archive'")
	s.expectAlarm("limit/max_size", `"sensor"`)

	s.restartAfter(time.Minute)
	s.expectMessages(s.collect(brief), doors)
	s.expectMessages(s.collect(archive), accepted(sent))
	s.run(time.Hour)
	s.expect(len(s.broker.Alarms()) == 0, "alarms outlast the backlog: %v", s.broker.Alarms())
}

func TestDropsAreCountedForGoodAtNoCostInCommits(t *testing.T) {
	t.Parallel()
	syncsWith := func(limit int64) (scene, *client, int) {
		s := newScene(t, func(s *edge.Settings) { s.Sessions.MaxQueuedBytes, s.Sessions.WhenFull = limit, edge.DropOldest })
		reader, sensor := s.absentee("reader", "data/#"), s.online("sensor", fleeting)
		return s, reader, s.syncsFor(func() {
			for range 30 {
				sensor.publish(1, message{topic: "data/a", qos: 1, size: 1000})
				s.run(5 * time.Second)
			}
		})
	}
	_, _, without := syncsWith(1 << 20)
	s, reader, with := syncsWith(11_000)
	s.expect(with <= without+1, "%d syncs with drops and their alarm, and %d without", with, without)

	// A cut may bring back the message that was dropped last, and then not its count.
	s.restartAfter(time.Minute)
	left := s.backlog(reader)
	s.expect(left.Messages <= 11 && left.Dropped["queue_full"] == uint64(30-left.Messages), "after a cut: %+v", left)
	s.run(day)
	s.expectAlarm("loss/queue-full", `"reader"`, "limpet alarms clear loss/queue-full")
}

func TestASessionThatHoldsMessagesIsAnnouncedDaysBeforeItExpires(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	holder := s.absentee("holder", "data/#")
	s.absentee("empty", "nothing/#")
	s.online("sensor", fleeting).publish(3, bulky)
	lifetime := s.settings.Sessions.MaxExpiry

	s.run(lifetime - 8*day)
	s.expect(len(s.broker.Alarms()) == 0, "alarms too early: %v", s.broker.Alarms())
	s.run(3 * day)
	s.expectAlarm("sessions/expiring", `"holder"`, "about 5 days")
	s.expect(!strings.Contains(s.alarmText("sessions/expiring"), "others"), "an empty session is announced too")

	s.run(5*day + time.Minute)
	s.expect(!s.hasSession(holder) && !s.alarmed("sessions/expiring"), "the session or its notice is still there")
	s.restartAfter(time.Minute)
	s.expectAlarm("loss/session-expired", `"holder"`)
	s.expect(!strings.Contains(s.alarmText("loss/session-expired"), "empty"), "an empty session counts as a loss")
}

func TestACleanClientsRetainedWillCostsNoCommit(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	c := s.newClient("plug", fleeting)
	c.will = &message{topic: "state/plug", qos: 1, retain: true, isWill: true}
	syncs := s.syncsFor(func() {
		start := s.now
		c.connect()
		s.expect(s.now-start < s.disk.syncTime, "CONNACK took %s", s.now-start)
		s.run(time.Hour)
		c.leave()
	})
	s.expect(syncs == 0, "%d syncs", syncs)
}

func TestACrashDoesNotMakeAnAbsentSessionLookRecent(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.wallOffset = today
	c := s.absentee("old", "data/#")
	s.run(10 * day)
	s.online("sensor", fleeting).publish(1, bulky)
	s.restartAfter(time.Minute)
	away := time.Since(s.describe(c).DisconnectedAt)
	s.expect(away > 9*day, "it seems to have been away for %s", away)
}
