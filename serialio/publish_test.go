package serialio

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// stalledPort is a port without a device, on a broker that does nothing until
// it is released. What the port publishes arrives on heard.
type stalledPort struct {
	*port
	release func()
	heard   <-chan edge.Delivery
}

func withStalledBroker(t *testing.T, test func(*testing.T, stalledPort)) {
	synctest.Test(t, func(t *testing.T) {
		m, broker := startManager(t)
		s := csvSettings()
		s.Columns = []string{"n"}
		plans, err := compileAll([]Settings{s})
		must(t, err)
		p, err := m.newPort(plans[0])
		must(t, err)
		defer p.monitor.close()
		defer p.notices.close()
		listener, err := broker.OpenClient(t.Context(), edge.ClientOptions{ID: "$listener"})
		must(t, err)
		must(t, listener.SetSubscriptions(t.Context(), []edge.Subscription{{Filter: "serial/a/availability", QoS: 1}}))
		heard := listener.Resume(8)
		p.adopt(plans[0])
		p.plan.decoder.Silence(p)

		released := make(chan struct{})
		broker.Post(func() { <-released })
		synctest.Wait()
		test(t, stalledPort{p, func() { close(released); synctest.Wait() }, heard})
	})
}

func (p *port) alarm(name string) string {
	for _, a := range p.manager.broker.Alarms() {
		if a.Name == name {
			return a.Message
		}
	}
	return ""
}

// arrive does what stream does with a read from a device that cannot wait.
func (p stalledPort) arrive(text string, patience time.Duration) {
	p.readBy = time.Now().Add(patience)
	p.plan.decoder.Feed([]byte(text), time.Now(), p.port)
}

func TestAStalledBrokerCostsWholeReadingsAndNoTime(t *testing.T) {
	withStalledBroker(t, func(t *testing.T, p stalledPort) {
		const lines, patience = 2000, 100 * time.Millisecond
		start := time.Now()
		p.arrive(strings.Repeat("1\n", lines), patience)
		if waited := time.Since(start); waited != patience {
			t.Errorf("the device was left unread for %v", waited)
		}
		p.release()
		s := p.monitor.snapshot()
		if s.Readings != lines || s.Refused == 0 || s.Published == 0 || s.Published+s.Refused != lines {
			t.Fatalf("%+v", s.Counters)
		}
		time.Sleep(2 * reportInterval)
		if alarm := p.alarm("serial/a/refused"); !strings.Contains(alarm, errBrokerBehind.Error()) {
			t.Errorf("the alarm is %q", alarm)
		}
		time.Sleep(lossAlarmTime)
		if alarm := p.alarm("serial/a/refused"); alarm != "" {
			t.Errorf("with nothing lost since, the alarm is still %q", alarm)
		}
		// With room again, even a port that has no time to wait loses nothing.
		p.arrive(strings.Repeat("2\n", 50), 0)
		synctest.Wait()
		if after := p.monitor.snapshot(); after.Published != s.Published+50 || after.Refused != s.Refused {
			t.Errorf("afterwards: %+v", after.Counters)
		}
	})
}

func TestAvailabilityCatchesUpAfterAStall(t *testing.T) {
	withStalledBroker(t, func(t *testing.T, p stalledPort) {
		p.arrive(strings.Repeat("1\n", 1000), 0)
		p.setState(Offline, wire.Problem{})
		p.release()
		time.Sleep(noticeRetry)
		synctest.Wait()
		var got []string
		for len(p.heard) > 0 {
			got = append(got, string((<-p.heard).Payload))
		}
		if strings.Join(got, " ") != "online offline" {
			t.Errorf("announced %q", got)
		}
	})
}
