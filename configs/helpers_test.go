package configs

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
)

// A site is a directory with a main config file and its neighbours.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T, main string) site {
	s := site{t, t.TempDir()}
	s.write("limpet.toml", main)
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }
func (s site) source() Source          { return Source{File: s.path("limpet.toml")} }

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) write(name, text string) {
	s.t.Helper()
	s.check(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.check(os.WriteFile(s.path(name), []byte(text), 0o600))
}

// writeKeyPair writes NAME.crt, which signs itself, and NAME.key.
func (s site) writeKeyPair(name string, notAfter time.Time) {
	s.t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	s.check(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: notAfter}
	cert, err := x509.CreateCertificate(nil, template, template, public, private)
	s.check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	s.check(err)
	s.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	s.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func tomorrow() time.Time { return time.Now().Add(24 * time.Hour) }

func (s site) load() *Config {
	s.t.Helper()
	config, err := Load(s.source())
	if refusal, ok := errors.AsType[*Error](err); ok {
		s.t.Fatalf("refused:\n%s", s.list(refusal.Problems))
	}
	return config
}

// problems returns why the config is refused, a line each, with relative paths.
func (s site) problems() string {
	s.t.Helper()
	_, err := Load(s.source())
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		s.t.Fatalf("the config was accepted")
	}
	return s.list(refusal.Problems)
}

func (s site) list(problems []Problem) string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, strings.ReplaceAll(p.String(), s.dir+"/", ""))
	}
	return strings.Join(lines, "\n")
}

func passwordLine(user, password string) string {
	return user + ":" + auth.HashPassword([]byte(password)) + "\n"
}

// login tries a password on a config's first listener.
func login(c *Config, user, password string) (edge.Principal, error) {
	gate := c.Broker().Authenticators[c.Listeners[0].Address]
	if gate == nil {
		return edge.Principal{}, edge.ErrNotAuthorized
	}
	return gate.Admit(edge.Login{ClientID: "c", User: user, HasUser: true, Password: []byte(password), HasPassword: true})
}

func admits(c *Config, user, password string) bool {
	_, err := login(c, user, password)
	return err == nil
}

func wantContains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}
