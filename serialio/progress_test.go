package serialio

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// voice is a link on a fake clock.
type voice chan string

func (v voice) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	select {
	case text := <-v:
		return copy(buf, text), nil
	case <-time.After(wait):
		return 0, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (voice) Write([]byte, time.Time) error { return nil }
func (voice) Lossless() bool                { return true }
func (voice) Close()                        {}

func TestVerdicts(t *testing.T) {
	const banner, reading = "Hello\nStarting\nReady\n", "t=1\n"
	type step struct {
		say   string
		after time.Duration
		want  State
	}
	for name, c := range map[string]struct {
		idle  time.Duration
		steps []step
	}{
		"never heard":        {0, []step{{"", silentTime / 2, Online}, {"", silentTime, Silent}, {reading, time.Hour, Online}}},
		"seldom sends":       {edge.Never, []step{{"", time.Hour, Online}}},
		"starts in time":     {0, []step{{banner, startTime / 2, Online}, {reading, time.Hour, Online}}},
		"one message":        {0, []step{{reading + "Sensor failed\n", time.Hour, Online}}},
		"a prompt":           {0, []step{{reading + "> ", time.Hour, Online}}},
		"slow and wrong":     {0, []step{{"?\n", time.Minute, Online}, {"?\n", time.Minute, Online}, {"?\n", time.Second, Garbled}, {reading, time.Hour, Online}}},
		"slow and talkative": {0, []step{{reading, time.Minute, Online}, {reading + banner, time.Minute, Online}, {reading + banner, time.Hour, Garbled}}},
		"no more line ends":  {0, []step{{reading + "t=", time.Minute, Online}, {"1", time.Second, Garbled}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, _ := startManager(t)
			s := csvSettings()
			s.Format, s.IdleTimeout = "kv", c.idle
			plans, err := compileAll([]Settings{s})
			must(t, err)
			p, err := m.newPort(plans[0])
			must(t, err)
			device := make(voice)
			p.connection.Store(&connection{link: device, monitor: p.monitor})
			p.start()
			defer p.stop()
			time.Sleep(time.Second)
			for i, step := range c.steps {
				if step.say != "" {
					device <- step.say
				}
				time.Sleep(step.after)
				synctest.Wait()
				alarm := p.alarm("serial/a")
				if got := p.monitor.state(); got != step.want || got != Online && !strings.Contains(alarm, string(got)) {
					t.Errorf("%s, step %d: %s, with the alarm %q", name, i, got, alarm)
				}
			}
		})
	}
}
