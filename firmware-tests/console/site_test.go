package console

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// site is a gateway with a browser in front of it.
type site struct {
	*browser
	gateway *rig.Gateway
	admin   string // the console's address
}

// newSite starts both, and leaves the browser on a blank page.
func newSite(t *testing.T, config string) *site {
	rig.Need(t, "chromium")
	s := &site{gateway: rig.NewGateway(t), admin: rig.FreeAddr(t)}
	s.configure(config)
	s.gateway.Start()
	s.gateway.AwaitServing(s.admin)
	s.browser = newBrowser(t)
	return s
}

func loggedIn(t *testing.T, config string) *site {
	s := newSite(t, config)
	s.logIn()
	return s
}

func (s *site) configure(config string) {
	s.gateway.Configure(fmt.Sprintf("node_id = \"gw-17\"\n%s\n[admin]\naddress = %q\n", config, s.admin))
}

func (s *site) loginLink(flags ...string) string {
	output := s.gateway.Run(append([]string{"login"}, flags...)...)
	link := regexp.MustCompile(`http://\S+#token=\S+`).FindString(output)
	if link == "" {
		s.t.Fatalf("limpet login printed no link: %q", output)
	}
	return link
}

func (s *site) logIn(flags ...string) {
	s.open(s.loginLink(flags...))
	s.see("Overview", "Backlog")
}

// visit opens a page such as "sessions?state=offline".
func (s *site) visit(page string) {
	s.open("http://" + s.admin + "/#/" + page)
}

func (s *site) connect(id string) *rig.Client {
	return rig.Connect(s.t, s.gateway.Addr, rig.ClientOptions{ID: id, Persistent: true})
}

// leaveBehind makes an offline session with these subscriptions.
func (s *site) leaveBehind(id string, filters ...string) {
	client := s.connect(id)
	for _, filter := range filters {
		client.Subscribe(filter, 1)
	}
	client.Close()
}
