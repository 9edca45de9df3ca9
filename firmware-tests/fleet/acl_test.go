package fleet

import (
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const withACL = "[auth]\nacl_file = \"acl\"\n"

func (o *office) startSiteWithACL(acl string) *site {
	s := o.newSite("gw", rig.NewGateway(o.t), o.cloud)
	s.write("acl", acl)
	s.write("limpet.toml", read(o.t, s.ConfigPath)+withACL)
	s.Start()
	return s
}

func (s *site) resume(id string) *rig.Client {
	return rig.Connect(s.t, s.Addr, rig.ClientOptions{ID: id, Persistent: true})
}

// leave makes a session that queues what matches filter.
func (s *site) leave(id, filter string) {
	c := s.resume(id)
	c.Subscribe(filter, 1)
	c.Close()
}

func TestATighterACLStopsNewMessagesAndLosesNoQueuedOne(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSite()
	s.leave("early", "work/#")
	s.leave("late", "work/#")
	s.leave("member", "$share/g/work/#")
	s.client().PublishNumbers("work/a", 1, 20)
	o.write("site/acl", "topic write work/#\ntopic work/end\n")
	drain := func(id string) {
		c := s.resume(id)
		s.client().Publish("work/a", "21")
		s.client().Publish("work/end", "end")
		c.Await("work/end", 1)
		if got := c.Payloads("work/a"); len(got) != 20 {
			t.Errorf("%s got %q, want 1 to 20", id, got)
		}
	}

	o.startPush(config("NOWHERE", "")+withACL, "--to", "gw")
	s.awaitStatus("from the fleet")
	drain("early")
	drain("member")
	s.Kill()
	s.Start()
	s.awaitStatus("rolled-back")

	o.push(config("UP", "")+withACL, "gw", 0)
	s.Kill()
	s.Start()
	s.awaitStatus("acl, until")
	drain("late")
}

func TestWhatALooserACLQueuedOutlastsItsRevert(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSiteWithACL("topic write work/#\n")
	o.startPush(config("NOWHERE", ""), "--to", "gw")
	s.awaitStatus("from the fleet")
	s.leave("reader", "work/#")
	s.client().PublishNumbers("work/a", 1, 20)
	s.Run("fleet", "revert")
	if status := s.Run("status"); strings.Contains(status, "from the fleet") {
		t.Fatalf("after the revert:\n%s", status)
	}
	s.resume("reader").AwaitNumbers("work/a", 1, 20)
}

func TestAnEditOfAnACLThatAPushReplacesRaisesTheAlarm(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSiteWithACL("topic a\n")
	o.push(config("UP", "")+withACL, "gw", 0, "must have acl")
	s.write("acl", "topic b\n")
	s.Run("reload")
	wantAll(t, s.Run("status"), "no alarms")

	o.write("site/acl", "topic c\n")
	o.push(config("UP", "")+withACL, "gw", 0)
	s.write("acl", "topic d\n")
	wantAll(t, s.Run("reload"), "acl was edited, but push")
	wantAll(t, s.Run("status"), "ALARM config/local")
}

func TestARevokedMemberOfAGroupGetsNothingNew(t *testing.T) {
	o := withMosquitto(t)
	s := o.startSite()
	s.leave("away", "old")
	s.client().Publish("old", "keeps the earlier rights alive")
	allowed, revoked := s.resume("allowed"), s.resume("revoked")
	allowed.Subscribe("$share/g/work/#", 1)
	revoked.Subscribe("$share/g/work/#", 1)
	o.write("site/acl", "topic write work/#\npattern read work/%c\n")
	o.push(config("UP", "")+withACL, "gw", 0)
	s.awaitStatus("acl, until")
	s.client().PublishNumbers("work/allowed", 1, 20)
	allowed.AwaitNumbers("work/allowed", 1, 20)
}
