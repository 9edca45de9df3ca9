package bridge

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

func withPasswordFile(path string) func(*Settings) {
	return func(s *Settings) { s.Username, s.PasswordFile = "gw", path }
}

func TestPasswordFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	for _, text := range []string{"pw", "\uFEFFpw\r\n", "\xff\xfep\x00w\x00\r\x00\n\x00"} {
		p, err := compile(config(withPasswordFile(writeFile(t, path, []byte(text)))))
		if err != nil || p.password != "pw" {
			t.Errorf("%q gave %q and %v", text, p.password, err)
		}
	}
	for text, want := range map[string]string{"": "is empty", "\r\n": "is empty", "\x00\x00\x00": "power cut"} {
		mentions(t, problems(config(withPasswordFile(writeFile(t, path, []byte(text))))), "password_file", want)
	}
	if err := syscall.Mkfifo(path+".pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	mentions(t, problems(config(withPasswordFile(path+".pipe"))), "name a regular file")
}

func TestBridgeSpoolsUntilItsFilesCanBeRead(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.retune(func(s *edge.Settings) { s.Sessions.MaxExpiry = time.Minute })
		id := newIdentity(s, time.Now())
		settings := config(cloud.secure(id))
		s.must(os.Rename(id.certFile, id.certFile+".away"))
		s.apply(settings)
		s.publish(readings(1, 5)...)
		time.Sleep(time.Hour)
		settle()
		equal(s, "state", s.status().State, Down)
		mentions(s, s.status().Cause, "ca_file", "does not exist")
		equal(s, "dials", len(cloud.dials), 0)

		s.must(os.Rename(id.certFile+".away", id.certFile))
		s.awaitDrained()
		same(s, cloud.numbers(), span(1, 5)...)
	})
}

func TestFileThatGoesBadLeavesTheBridgeAlone(t *testing.T) {
	onSite(t, habits{}, func(s *site, _ *remote) {
		path := writeFile(s, filepath.Join(s.dir, "password"), []byte("pw"))
		s.apply(config(withPasswordFile(path)))
		writeFile(s, path, nil)
		same(s, s.apply(config(withPasswordFile(path))))
		s.awaitState(Up)
	})
}

func TestNamesInAPrivateCertificate(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		commonName string
		dnsNames   []string
		verify     bool
		want       State
	}{
		"common name":                     {"cloud.test", nil, true, Up},
		"another common name":             {"other.test", nil, true, Down},
		"common name beside another name": {"cloud.test", []string{"other.test"}, true, Down},
		"any name":                        {"other.test", nil, false, Up},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				trust := cloud.secure(newIdentity(s, time.Now(), func(cert *x509.Certificate) { cert.Subject.CommonName, cert.DNSNames = c.commonName, c.dnsNames }))
				s.apply(config(trust, func(s *Settings) { s.VerifyName = c.verify }))
				settle()
				equal(s, "state", s.status().State, c.want)

				cloud.secure(newIdentity(s, time.Now()))
				cloud.cut(nil)
				s.within(time.Hour, "a refusal", func() bool { return strings.Contains(s.status().Cause, "unknown authority") })
			})
		})
	}
}
