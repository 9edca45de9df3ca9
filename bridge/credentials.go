package bridge

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// loadCredentials reads the files that the settings name.
func (p *plan) loadCredentials(report reporter) {
	digest := sha256.New()
	read := func(key, path string, decode func([]byte) ([]byte, error)) []byte {
		if path == "" {
			return nil
		}
		data, err := textfile.ReadBytes(path)
		if err == nil {
			data, err = decode(data)
		}
		if err != nil {
			report(key, fmt.Sprintf("%s %v", path, err))
			return nil
		}
		fmt.Fprintf(digest, "%s %d %s", key, len(data), data)
		return data
	}
	readPEM := func(key, path, kind string) []byte {
		return read(key, path, func(data []byte) ([]byte, error) { return textfile.DecodePEM(data, kind) })
	}
	p.password = cmp.Or(p.Password, string(read("password_file", p.PasswordFile, p.decodePassword)))

	// Resuming a TLS session saves the certificates' few kilobytes at each reconnect.
	p.tls = &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(len(p.URLs))}
	if ca := readPEM("ca_file", p.CAFile, "CERTIFICATE"); ca != nil {
		p.tls.RootCAs = x509.NewCertPool()
		if !p.tls.RootCAs.AppendCertsFromPEM(ca) {
			report("ca_file", p.CAFile+" has no certificate that can be read; copy it again")
		}
	}
	if cert, key := readPEM("cert_file", p.CertFile, "CERTIFICATE"), readPEM("key_file", p.KeyFile, "PRIVATE KEY"); cert != nil && key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			report("cert_file", fmt.Sprintf("%v; cert_file and key_file must be a matching pair in PEM format, the key not encrypted", err))
		}
		// Offered whichever authorities the upstream lists, as some list none of their devices'.
		p.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	digest.Sum(p.files[:0])
}

func (p *plan) decodePassword(data []byte) ([]byte, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	password := bytes.TrimRight(text, "\n")
	if len(password) == 0 {
		return nil, errors.New("is empty, as after a save that did not finish; restore it, or remove the key")
	}
	if err := p.checkPassword(string(password)); err != nil {
		return nil, fmt.Errorf("will not do: %w", err)
	}
	return password, nil
}

// checkPassword refuses a password from which no login can be made.
func (p *plan) checkPassword(password string) error {
	_, _, err := p.preset.Login("", "", password, time.Time{})
	return err
}

// UsernameIsSecret reports whether the user name is an access token.
func (s *Settings) UsernameIsSecret() bool { return s.Preset == cloud.ThingsBoard && s.Username != "" }

func (p *plan) tlsFor(e *upstream.Endpoint) *tls.Config {
	config := p.tls.Clone()
	config.ServerName = p.serverName(e)
	config.NextProtos = p.ALPN
	if len(p.ALPN) == 0 && p.preset.ALPNOn443 != "" && !e.WebSocket && e.URL.Port() == "443" {
		config.NextProtos = []string{p.preset.ALPNOn443}
		if p.CertFile == "" {
			config.NextProtos[0] = p.preset.PasswordALPNOn443
		}
	}
	if p.CAFile != "" {
		config.InsecureSkipVerify = true // in favour of this
		config.VerifyConnection = func(s tls.ConnectionState) error { return p.verifyPrivate(s.PeerCertificates, config) }
	}
	return config
}

// verifyPrivate is the usual check of a chain, but for the name. Private
// authorities still put that in the common name, which Go no longer reads.
func (p *plan) verifyPrivate(chain []*x509.Certificate, config *tls.Config) error {
	leaf, intermediates := *chain[0], x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: intermediates}); err != nil || !p.VerifyName {
		return err
	}
	if len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
		leaf.DNSNames, leaf.IPAddresses = []string{leaf.Subject.CommonName}, []net.IP{net.ParseIP(leaf.Subject.CommonName)}
	}
	return leaf.VerifyHostname(config.ServerName)
}

func (p *plan) serverName(e *upstream.Endpoint) string { return cmp.Or(p.ServerName, e.URL.Hostname()) }
