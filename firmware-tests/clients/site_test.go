package clients

import (
	"crypto/tls"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	user     = "sensor"
	password = "correct horse"
)

// A site is a gateway with one listener of each kind. On all but the first,
// clients must prove to be the user, who may use only its own topics.
type site struct {
	*rig.Gateway
	ca         *rig.CA
	clientCert rig.Cert
	doors      []door
}

// A door is a listener as a client sees it.
type door struct {
	name, scheme, addr string
	tls                *tls.Config
	byCertificate      bool
}

func (d door) url() string { return d.scheme + "://" + d.addr }

func startSite(t *testing.T) *site {
	s := &site{Gateway: rig.NewGateway(t), ca: rig.NewCA(t)}
	s.clientCert = s.ca.Issue(user)
	s.doors = []door{
		{name: "tcp", scheme: "mqtt"},
		{name: "tls", scheme: "mqtts", tls: s.ca.ClientConfig()},
		{name: "mutual-tls", scheme: "mqtts", tls: s.ca.ClientConfig(s.clientCert), byCertificate: true},
		{name: "websocket", scheme: "ws"},
		{name: "secure-websocket", scheme: "wss", tls: s.ca.ClientConfig()},
	}
	passwords := filepath.Join(s.Dir, "passwords")
	if made := rig.Run(t, exec.Command(rig.Program(t, "mosquitto_passwd"), "-b", "-c", passwords, user, password)); made.Code != 0 {
		t.Fatal(made.Stderr)
	}
	acl := rig.WriteFile(t, filepath.Join(s.Dir, "acl"), "pattern %u/#\n")

	config := fmt.Sprintf("[[listener]]\naddress = %q\nallow_anonymous = true\n", s.Addr)
	serverCert := s.ca.Issue("gateway")
	for i := range s.doors {
		d := &s.doors[i]
		d.addr = rig.FreeAddr(t)
		config += fmt.Sprintf("[[listener]]\naddress = %q\nacl_file = %q\n", d.addr, acl)
		if d.tls != nil {
			config += fmt.Sprintf("cert_file = %q\nkey_file = %q\n", serverCert.CertFile, serverCert.KeyFile)
		}
		if d.byCertificate {
			config += fmt.Sprintf("client_ca_file = %q\nusername_from_cert = true\n", s.ca.CertFile)
		} else {
			config += fmt.Sprintf("password_file = %q\n", passwords)
		}
		if d.scheme[0] == 'w' {
			config += "protocol = \"websocket\"\n"
		}
	}
	s.Configure(config)
	s.Start()
	return s
}
