package fleet

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// siteConfig is what all gateways share. Each has its own variables, and the
// first %s is the name of the one that holds its upstream's address.
const siteConfig = `[admin]
address = ""
[[listener]]
address = "${LISTEN}"
allow_anonymous = true
[[bridge]]
name = "cloud"
urls = ["mqtt://${%s}"]
max_backoff = "500ms"
%s
[[bridge.out]]
filter = "sensors/#"
remote_prefix = "sites/{node_id}/"
`

func config(upstream, more string) string { return fmt.Sprintf(siteConfig, upstream, more) }

// An office is the operator's computer.
type office struct {
	t     *testing.T
	shell *rig.Gateway // never started: it runs the commands
	cloud string
}

func newOffice(t *testing.T, cloud string) *office {
	o := &office{t, rig.NewGateway(t), cloud}
	if r := rig.Run(t, o.shell.Command("fleet", "keygen", "key")); r.Code != 0 {
		t.Fatalf("keygen: %+v", r)
	}
	return o
}

func withMosquitto(t *testing.T) *office {
	t.Parallel()
	return newOffice(t, rig.StartMosquitto(t, "").Addr)
}

func (o *office) write(name, text string) { rig.WriteFile(o.t, filepath.Join(o.shell.Dir, name), text) }

func (o *office) args(args ...string) []string {
	return append([]string{"fleet", args[0], "--url", "mqtt://" + o.cloud, "--timeout", rig.Patience.String()}, args[1:]...)
}

func (o *office) try(args ...string) rig.Result {
	o.t.Helper()
	return rig.Run(o.t, o.shell.Command(o.args(args...)...))
}

// push sends text, and checks the exit code and what is printed.
func (o *office) push(text, to string, code int, wants ...string) {
	o.t.Helper()
	o.write("site/limpet.toml", text)
	r := o.try("push", "site", "--key", "key", "--to", to)
	if r.Code != code {
		o.t.Fatalf("push: %+v", r)
	}
	wantAll(o.t, r.Stdout+r.Stderr, wants...)
}

// startPush is push for one that will not end soon.
func (o *office) startPush(text string, args ...string) *rig.Process {
	o.write("site/limpet.toml", text)
	return rig.Start(o.t, o.shell.Command(o.args(append([]string{"push", "site", "--key", "key"}, args...)...)...))
}

// awaitList returns the list once it is as wanted.
func (o *office) awaitList(what string, wanted func([]fleet.Gateway) bool) (all []fleet.Gateway) {
	o.t.Helper()
	var last rig.Result
	defer func() {
		if o.t.Failed() {
			o.t.Logf("the last list: %+v", last)
		}
	}()
	rig.Eventually(o.t, what, func() bool {
		last, all = o.try("list", "--json"), nil
		return json.Unmarshal([]byte(last.Stdout), &all) == nil && wanted(all)
	})
	return all
}

// A site is a gateway whose uplink can be broken.
type site struct {
	*rig.Gateway
	t    *testing.T
	name string
	link *rig.Proxy
	// next is a second way to the same broker.
	next *rig.Proxy
}

func (o *office) newSite(name string, g *rig.Gateway, cloud string) *site {
	s := &site{g, o.t, name, rig.NewProxy(o.t, cloud), rig.NewProxy(o.t, cloud)}
	s.write("node_id", name+"\n")
	s.write("fleet.pub", read(o.t, o.shell.Dir, "key.pub"))
	s.write("environment", fmt.Sprintf("LISTEN=%s\nUP=%s\nNEXT=%s\nNOWHERE=%s\n", g.Addr, s.link.Addr, s.next.Addr, rig.FreeAddr(o.t)))
	s.configure("5m", "")
	return s
}

func (o *office) startSite() *site {
	s := o.newSite("gw", rig.NewGateway(o.t), o.cloud)
	s.Start()
	return s
}

func (s *site) write(name, text string) { rig.WriteFile(s.t, filepath.Join(s.Dir, name), text) }

// configure saves the gateway's own config.
func (s *site) configure(probation, more string) {
	s.write("limpet.toml", config("UP", more)+fmt.Sprintf(
		"[storage]\ndir = %q\n[fleet]\nbridge = \"cloud\"\npublic_key_file = \"fleet.pub\"\nprobation = %q\n", s.DataDir, probation))
}

func (s *site) awaitStatus(text string) {
	s.t.Helper()
	rig.Eventually(s.t, s.name+"'s status to say "+text, func() bool { return strings.Contains(s.Run("status"), text) })
}

func (s *site) client() *rig.Client { return rig.Connect(s.t, s.Addr, rig.ClientOptions{}) }

// awaitHealth returns the first report of gw that is as wanted.
func awaitHealth(t *testing.T, far *rig.Client, wanted func(*fleet.Health) bool) (h *fleet.Health) {
	t.Helper()
	far.AwaitPayload("limpet/gw/health", func(payload string) bool {
		h = new(fleet.Health)
		return json.Unmarshal([]byte(payload), h) == nil && wanted(h)
	})
	return h
}

func (o *office) subscribe(filter string) *rig.Client {
	far := rig.Connect(o.t, o.cloud, rig.ClientOptions{})
	far.Subscribe(filter, 1)
	return far
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	rig.Check(t, err)
	return string(text)
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
