package reload

import (
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const siteACL = `topic read public/#

user sensor
topic write plant/#
topic write public/#
topic read commands/#

user panel
topic read plant/#
topic deny plant/recipes/#
topic read public/#

pattern readwrite own/%u/#
`

// A mosquittoSite is a setup with two listeners, passwords, ACLs and a bridge.
type mosquittoSite struct {
	*site
	secure string
	ca     *rig.CA
	cloud  *rig.Mosquitto
}

func newMosquittoSite(t *testing.T) mosquittoSite {
	s := mosquittoSite{site: newSite(t), secure: rig.FreeAddr(t), ca: rig.NewCA(t)}
	setPassword := func(args ...string) {
		if r := rig.Run(t, exec.Command(rig.Program(t, "mosquitto_passwd"), append([]string{"-b"}, args...)...)); r.Code != 0 {
			t.Fatalf("%+v", r)
		}
	}
	setPassword("-c", s.path("passwords"), "sensor", "sensor")
	setPassword(s.path("passwords"), "panel", "panel")
	s.write("acl", siteACL)
	s.cloud = rig.StartMosquitto(t, "")
	me, err := user.Current()
	rig.Check(t, err)
	bind := func(addr string) string {
		host, port, _ := net.SplitHostPort(addr)
		return port + " " + host
	}
	server := s.ca.Issue("server")
	s.write("mosquitto.conf", strings.ReplaceAll(fmt.Sprintf(`user %s
per_listener_settings true
persistence true
persistence_location DIR/

listener %s
allow_anonymous true
password_file DIR/passwords
acl_file DIR/acl

listener %s
cafile %s
certfile %s
keyfile %s
require_certificate true
use_identity_as_username true
acl_file DIR/acl

include_dir DIR/conf.d
`, me.Username, bind(s.Addr), bind(s.secure), s.ca.CertFile, server.CertFile, server.KeyFile), "DIR", s.Dir))
	s.write("conf.d/cloud.conf", fmt.Sprintf(`connection cloud
address %s
remote_clientid site-7
notification_topic sites/7/online
topic # out 1 plant/ sites/7/
topic commands/# in 1 "" sites-in/7/
`, s.cloud.Addr))
	return s
}

// observe puts the site through its paces, and returns what its clients saw.
func (s mosquittoSite) observe() (seen []string) {
	t := s.t
	for _, login := range [][2]string{{"", ""}, {"sensor", "sensor"}, {"sensor", "wrong"}, {"nobody", "x"}} {
		seen = append(seen, fmt.Sprintf("login %s: %v", login, s.admits(s.Addr, login[0], login[1])))
	}
	_, err := rig.TryConnect(t, s.secure, rig.ClientOptions{TLS: s.ca.ClientConfig(), User: "panel", Password: "panel"})
	seen = append(seen, fmt.Sprint("login without a certificate: ", err == nil))

	far, guest, sensor := s.connect(s.cloud.Addr, "", ""), s.connect(s.Addr, "", ""), s.connect(s.Addr, "sensor", "sensor")
	panel := rig.Connect(t, s.secure, rig.ClientOptions{TLS: s.ca.ClientConfig(s.ca.Issue("panel"))})
	far.Send(rig.Message{Topic: "sites-in/7/commands/mode", Payload: "x", QoS: 1, Retain: true})
	far.Subscribe("sites/#", 1)
	for _, client := range []*rig.Client{guest, sensor, panel} {
		client.Subscribe("#", 1)
	}
	far.AwaitPayload("sites/7/online", func(state string) bool { return state == "1" })
	sensor.Await("commands/mode", 1)

	for _, publisher := range []struct {
		name   string
		client *rig.Client
	}{{"guest", guest}, {"panel", panel}, {"sensor", sensor}} {
		for _, topic := range []string{"plant/heat", "plant/recipes/1", "own/panel/a", "own/sensor/a", "office", "public/news"} {
			err := publisher.client.TrySend(rig.Message{Topic: topic, Payload: publisher.name, QoS: 1})
			seen = append(seen, fmt.Sprintf("%s publishes %s: %v", publisher.name, topic, err == nil))
		}
	}
	guest.Await("public/news", 1)
	panel.Await("public/news", 1)
	sensor.Await("own/sensor/a", 1)
	far.Await("sites/7/recipes/1", 1)
	for name, client := range map[string]*rig.Client{"cloud": far, "guest": guest, "panel": panel, "sensor": sensor} {
		for _, m := range client.Messages("") {
			seen = append(seen, fmt.Sprintf("%s gets %s from %s", name, m.Topic, m.Payload))
		}
	}
	slices.Sort(seen)
	// Whether the bridge's state is seen before it is up is a matter of timing.
	return slices.DeleteFunc(slices.Compact(seen), func(line string) bool { return strings.HasSuffix(line, "online from 0") })
}

func TestAnImportedSetupBehavesAsUnderMosquitto(t *testing.T) {
	s := newMosquittoSite(t)
	original := rig.Start(t, exec.Command(rig.Program(t, "mosquitto"), "-c", s.path("mosquitto.conf")))
	original.AwaitServing(s.Addr)
	want := s.observe()
	original.Stop()
	if !slices.Contains(want, "cloud gets sites/7/heat from sensor") || slices.Contains(want, "panel gets plant/recipes/1 from sensor") {
		t.Fatalf("the setup does not work as meant:\n%s", strings.Join(want, "\n"))
	}
	s.cloud.Stop() // to forget what it retains
	s.cloud.Start()

	imported := rig.Run(t, s.Command("import", "mosquitto.conf"))
	if imported.Code != 0 || !strings.Contains(imported.Stderr, "mosquitto.conf:1: user: left out") {
		t.Fatalf("%+v", imported)
	}
	s.write("limpet.toml", imported.Stdout)
	s.Start()
	if got := s.observe(); !slices.Equal(got, want) {
		t.Errorf("under Limpet:\n%s\n\nunder Mosquitto:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
