package bridge

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

func (s *site) sessions() []string {
	ids, err := s.broker.SessionIDs(s.Context(), spool.SessionPrefix)
	s.must(err)
	return slices.Sorted(slices.Values(ids))
}

func TestSpoolNeedsNoRemoteSession(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := newRemote(habits{}), newRemote(habits{})
		s := newSite(t, byAddress(map[string]*remote{"cloud.test:1883": first, "second.test:1883": second}))
		s.apply(config(withCommands))
		s.awaitState(Up)
		first.cut(errNoRoute)
		s.publish(readings(1, 500)...)
		s.restart(config(withCommands, func(s *Settings) { s.URLs = []string{"mqtt://second.test"} }))
		s.awaitDrained()
		same(s, second.numbers(), span(1, 500)...)
	})
}

func TestReloadTouchesOnlyTheChangedBridge(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		old, moved, other := newRemote(habits{unreachable: errNoRoute}), newRemote(habits{}), newRemote(habits{})
		s := newSite(t, byAddress(map[string]*remote{"cloud.test:1883": old, "moved.test:1883": moved, "other.test:1883": other}))
		passwordFile := writeFile(t, filepath.Join(s.dir, "password"), []byte("first\r\n"))
		changing := config(func(s *Settings) { s.Username, s.PasswordFile = "gw", passwordFile })
		steady := config(func(s *Settings) { s.Name, s.URLs = "other", []string{"mqtt://other.test"} })
		same(s, s.apply(changing, steady), "bridge cloud added", "bridge other added")
		s.publish(readings(1, 1000)...)
		same(s, s.apply(steady, changing))

		changing.URLs = []string{"mqtt://moved.test"}
		same(s, s.apply(changing, steady), "bridge cloud changed")
		s.awaitDrained()
		writeFile(t, passwordFile, []byte("second"))
		same(s, s.apply(changing, steady), "bridge cloud changed")
		settle()

		same(s, moved.numbers(), span(1, 1000)...)
		same(s, other.numbers(), span(1, 1000)...)
		logins := moved.logins()
		same(s, []string{logins[0].ClientID, string(logins[0].Password), string(logins[1].Password)}, "gw-cloud", "first", "second")
		equal(s, "connections of the other bridge", len(other.logins()), 1)
	})
}

func TestBadSettingsChangeNothing(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config())
		edited := config(withAlarms)
		for problem, second := range map[string]Settings{
			"two bridges are named": config(),
			"needs an upstream":     config(func(s *Settings) { s.Name, s.URLs = "second", nil }),
		} {
			_, err := s.Prepare(s.Context(), []Settings{edited, second})
			if err == nil {
				s.Fatalf("accepted: %s", problem)
			}
			mentions(s, err.Error(), problem)
		}
		settle()
		equal(s, "connections", len(cloud.logins()), 1)
		same(s, s.sessions(), "$bridge/cloud", "$bridge/cloud/dead-letters")
	})
}

func TestSpoolOutlivesEditsToItsRules(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*site, ...Settings){
		"reload":  func(s *site, bridges ...Settings) { s.apply(bridges...) },
		"restart": (*site).restart,
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
				s.apply(config(withAlarms, func(s *Settings) {
					s.Out = append(s.Out, rule("logs/#", func(r *Rule) { r.RemotePrefix = "old/" }))
				}))
				s.publish(plain("sensors/a", "edited"), plain("sensors/fire", "promoted"), plain("logs/a", "removed"), plain("alarms/a", "no lane"))
				edited := config(func(s *Settings) {
					s.Out = []Rule{rule("sensors/#", func(r *Rule) { r.RemotePrefix = "new/" }), rule("sensors/fire", priority(2))}
				})
				change(s, edited)
				s.publish(plain("logs/a", "too late"), plain("alarms/a", "too late"))
				s.restart(edited)
				cloud.restore()
				s.awaitDrained()
				same(s, slices.Sorted(slices.Values(cloud.seen())),
					"alarms/a=no lane", "new/sensors/a=edited", "new/sensors/fire=promoted", "old/logs/a=removed")

				s.restart(edited)
				same(s, s.sessions(), "$bridge/cloud", "$bridge/cloud/dead-letters", "$bridge/cloud/priority-2")
			})
		})
	}
}

func TestMessageWhoseRuleIsForgottenBecomesADeadLetter(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
		s.apply(config())
		s.publish(plain("sensors/a", "1"))
		for n := range 32 + 1 {
			s.apply(config(func(s *Settings) { s.Out[0].Filter = string(rune('A' + n)) }))
		}
		cloud.restore()
		s.awaitDrained()
		mentions(s, s.deadLetters()[0].Reason, "no out rule")
	})
}

func TestNothingFallsBetweenLanesDuringAReload(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
		s.apply(config())
		flowing := make(chan struct{})
		go func() {
			defer close(flowing)
			for _, m := range readings(1, 3000) {
				if err := s.sensor.Publish(s.Context(), m, nil); err != nil {
					s.Error(err)
				}
			}
		}()
		for n := range 30 {
			s.apply(config(func(s *Settings) {
				s.Out = []Rule{rule("+/n", priority(n%2)), rule("sensors/#", priority(n%3))}[:1+n%4/2]
			}))
		}
		<-flowing
		cloud.restore()
		s.awaitDrained()
		same(s, slices.Sorted(slices.Values(firsts(cloud.numbers()))), span(1, 3000)...)
	})
}

func TestRetainedValuesAreSentOnce(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.publish(retained("sensors/a", "1"), retained("alarms/a", "2"))
		s.apply(config())
		settle()
		s.restart(config())
		settle()
		s.apply(config(withAlarms, func(s *Settings) { s.KeepAlive = time.Hour }))
		settle()
		s.restart(config(withAlarms))
		settle()
		same(s, cloud.seen(), "sensors/a=1", "alarms/a=2")
	})
}

func TestRetainedValuesAreSpooledBeforeTheFirstConnect(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
		var values []edge.Message
		for n := 1; n <= 3000; n++ {
			values = append(values, retained(fmt.Sprint("sensors/", n), fmt.Sprintf("%-1000d", n)))
		}
		s.publish(values[1:]...)
		s.apply(config())
		settle()
		s.publish(values[0])
		s.restart(config())
		cloud.restore()
		s.awaitDrained()
		same(s, slices.Sorted(slices.Values(cloud.numbers())), span(1, 3000)...)
	})
}

func TestRulesAreNotBoundByTheClientsLimits(t *testing.T) {
	onSite(t, habits{}, func(s *site, _ *remote) {
		s.retune(func(s *edge.Settings) { s.Limits.MaxTopicLevels = 4 })
		same(s, s.apply(config(func(s *Settings) { s.Out[0].Filter = "a/b/c/d/#" })), "bridge cloud added")
	})
}
