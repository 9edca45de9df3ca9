package bridge

import "testing"

func TestAbortedChangeLeavesNoTrace(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config())
		settle()
		stored := s.commits()
		change, err := s.Prepare(s.Context(), []Settings{config(withAlarms), config(func(s *Settings) { s.Name = "second" })})
		s.must(err)
		s.publish(plain("sensors/a", "prepared"), plain("alarms/a", "prepared"))
		change.Abort()
		same(s, change.Commit())
		s.publish(plain("sensors/a", "aborted"), plain("alarms/a", "aborted"))
		settle()
		same(s, cloud.seen(), "sensors/a=prepared", "sensors/a=aborted")
		same(s, s.sessions(), "$bridge/cloud", "$bridge/cloud/dead-letters")
		equal(s, "connections", len(cloud.logins()), 1)
		equal(s, "commits", s.commits(), stored)
	})
}

func TestAbortAfterCommitDoesNothing(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		change, err := s.Prepare(s.Context(), []Settings{config()})
		s.must(err)
		same(s, change.Commit(), "bridge cloud added")
		change.Abort()
		s.publish(readings(1, 3)...)
		s.awaitDrained()
		same(s, cloud.numbers(), 1, 2, 3)
	})
}

func TestStateTopicFollowsTheLinkAndStaysLocal(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"health/cloud", "$SYS/broker/connection/gw/state"} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				local := s.listen(name)
				s.apply(config(func(s *Settings) { s.StateTopic, s.Out = name, []Rule{rule("#"), rule("$SYS/broker/connection/#")} }))
				settle()
				late := s.listen(name + "/#")
				cloud.cut(errNoRoute)
				settle()
				s.apply()
				settle()
				same(s, local.seen(), name+"=0", name+"=1", name+"=0", name+"=")
				equal(s, "retained", late.seen()[0], name+"=1")
				same(s, cloud.seen())
			})
		})
	}
}
