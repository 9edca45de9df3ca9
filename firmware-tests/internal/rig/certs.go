package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"time"
)

// CA is a certificate authority made for one test.
type CA struct {
	Cert
	t T
}

// Cert is a certificate and its key, in memory and as PEM files.
type Cert struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCA returns an authority that nobody trusts yet.
func NewCA(t T) *CA {
	t.Helper()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Test CA " + rand.Text()[:6]},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(10, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	return &CA{Cert: sign(t, template, nil), t: t}
}

// Issue returns a certificate that is good for a client called name, and for a
// server on 127.0.0.1 or localhost. Edits can spoil it first.
func (ca *CA) Issue(name string, edits ...func(*x509.Certificate)) Cert {
	ca.t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, edit := range edits {
		edit(template)
	}
	return sign(ca.t, template, &ca.TLS)
}

// ClientConfig trusts only this authority, and presents the given certificates.
func (ca *CA) ClientConfig(certs ...Cert) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(ca.TLS.Leaf)
	for _, cert := range certs {
		config.Certificates = append(config.Certificates, cert.TLS)
	}
	return config
}

// sign makes a key and certifies it by issuer, or by itself if that is nil.
func sign(t T, template *x509.Certificate, issuer *tls.Certificate) Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)

	dir := TempDir(t)
	save := func(name, kind string, der []byte) string {
		return WriteFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := Cert{CertFile: save("cert.pem", "CERTIFICATE", certDER), KeyFile: save("key.pem", "PRIVATE KEY", keyDER)}
	cert.TLS, err = tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	Check(t, err)
	return cert
}
