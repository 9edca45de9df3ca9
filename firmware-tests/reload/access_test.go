package reload

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// startGuarded adds a listener with passwords and an ACL, and returns its address.
func (s *site) startGuarded(users ...string) string {
	addr := rig.FreeAddr(s.t)
	s.addUsers("passwords", users...)
	s.write("acl", "pattern plant/#\n")
	s.configure(listener(addr, `password_file = "passwords"`, `acl_file = "acl"`))
	s.start()
	return addr
}

func TestARemovedUserOrChangedPasswordDisconnects(t *testing.T) {
	s := newSite(t)
	addr := s.startGuarded("ann", "bob", "cy")
	ann, bob, cy := s.connect(addr, "ann", "ann"), s.connect(addr, "bob", "bob"), s.connect(addr, "cy", "cy")
	s.removeUser("ann")
	awaitDisconnect(t, ann)
	s.passwd("passwords", "bob", "new")
	awaitDisconnect(t, bob)
	cy.Publish("plant/a", "untouched")
	if s.admits(addr, "ann", "ann") || s.admits(addr, "bob", "bob") || !s.admits(addr, "bob", "new") {
		t.Error("new logins do not follow the file")
	}
}

func TestATighterACLCoversSubscriptionsAndQueues(t *testing.T) {
	s := newSite(t)
	addr := s.startGuarded("ann", "bob")
	away := rig.ClientOptions{ID: "away", Persistent: true, User: "bob", Password: "bob"}
	online, offline := s.connect(addr, "ann", "ann"), rig.Connect(t, addr, away)
	online.Subscribe("plant/#", 1)
	offline.Subscribe("plant/#", 1)
	offline.Close()
	s.observer.Publish("plant/recipes", "before")
	online.Await("plant/recipes", 1)

	s.after(func() { s.write("acl", "pattern plant/public\n") }, changed("acl changed"))
	s.observer.Publish("plant/recipes", "after")
	s.observer.Publish("plant/public", "last")
	for client, want := range map[*rig.Client][]string{online: {"before", "last"}, rig.Connect(t, addr, away): {"last"}} {
		if client.Await("plant/public", 1); !slices.Equal(client.Payloads(""), want) {
			t.Errorf("got %q, want %q", client.Payloads(""), want)
		}
	}
}

func TestAccessCanBeRevokedWhileOtherFilesAreBroken(t *testing.T) {
	s := newSite(t)
	addr := s.startGuarded("ann", "bob", "cy")
	ann, bob, cy := s.connect(addr, "ann", "ann"), s.connect(addr, "bob", "bob"), s.connect(addr, "cy", "cy")
	s.after(func() { s.write("limpet.toml", "[stor") }, refused)
	s.removeUser("ann")
	awaitDisconnect(t, ann)

	r := s.after(func() {
		s.write("acl", "pattern #\npatt")
		s.removeUser("bob")
	}, changed("passwords changed"))
	awaitDisconnect(t, bob)
	if r.OK || len(r.Changes) != 1 || cy.TrySend(rig.Message{Topic: "office", QoS: 1}) == nil {
		t.Errorf("the broken ACL file took effect: %+v", r)
	}

	s.after(func() { s.write("passwords", "") }, refused)
	cy.Publish("plant/a", "an emptied file locks nobody out")
}

func TestABrokenConfigStartsOnTheLastThatWorked(t *testing.T) {
	s := newSite(t)
	addr := s.startGuarded("ann", "bob")
	whole := read(t, s.ConfigPath)
	half, _, _ := strings.Cut(whole, "passwords")
	s.observer.Send(rig.Message{Topic: "plant/state", Payload: "kept", QoS: 1, Retain: true})
	s.Stop()
	s.removeUser("ann")

	for _, damage := range []func(){
		func() { s.write("limpet.toml", "") },
		func() { s.write("limpet.toml", half) },
		func() { s.write("limpet.toml", strings.Repeat("\x00", len(whole))) },
		func() { rig.Check(t, os.Remove(s.ConfigPath)) },
	} {
		s.Kill()
		damage()
		s.start()
		s.awaitAlarm(true)
		bob := s.connect(addr, "bob", "bob")
		bob.Subscribe("plant/#", 1)
		bob.Await("plant/state", 1)
		if r := s.results()[0]; r.OK || !r.OnLastGood || s.admits(addr, "ann", "ann") || s.Try("check").Code != 1 {
			t.Errorf("want the copy, today's passwords and a failing check: %+v", r)
		}
	}
	s.AwaitLog("last config that worked")
	if r := s.after(func() { s.write("limpet.toml", whole) }, accepted); r.OnLastGood || len(r.Changes) > 0 {
		t.Errorf("after mending: %+v", r)
	}
	s.awaitAlarm(false)
}

func TestAnEmptiedPasswordFileAtBootAdmitsNobody(t *testing.T) {
	s := newSite(t)
	addr := s.startGuarded("ann")
	s.Stop()
	s.write("passwords", "")
	s.start()
	s.awaitAlarm(true)
	if s.admits(addr, "ann", "ann") || s.admits(addr, "", "") {
		t.Error("the listener is open")
	}
	s.after(func() { s.addUsers("passwords", "bob") }, accepted)
	s.connect(addr, "bob", "bob")
}
