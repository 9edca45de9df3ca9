package configs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/textfile"
)

func (l *loader) loadListenerTLS(key string, listener *Listener) {
	if listener.UsernameFromCert && listener.ClientCAFile == "" {
		l.reportf(key+".username_from_cert", "needs client certificates; add client_ca_file")
	}
	for _, name := range []string{".client_ca_file", ".min_tls_version"} {
		if l.isSet(key+name) && listener.CertFile == "" {
			l.reportf(key+name, "needs TLS; add cert_file and key_file")
		}
	}
	if listener.MinTLSVersion != "" {
		l.checkChoice(key+".min_tls_version", listener.MinTLSVersion, "1.2", "1.3")
	}
	config := l.loadKeyPair(key, listener.CertFile, listener.KeyFile)
	if config == nil {
		return
	}
	if listener.MinTLSVersion == "1.3" {
		config.MinVersion = tls.VersionTLS13
	}
	if listener.ClientCAFile != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if pem := l.readPEM(key+".client_ca_file", listener.ClientCAFile, "CERTIFICATE"); pem != nil && !config.ClientCAs.AppendCertsFromPEM(pem) {
			l.reportf(key+".client_ca_file", "%s has no certificate that can be read; copy it again", listener.ClientCAFile)
		}
	}
	listener.TLS = config
}

// loadKeyPair returns a server's TLS config, or nil if it has none or a problem.
func (l *loader) loadKeyPair(table, certFile, keyFile string) *tls.Config {
	certKey, keyKey := table+".cert_file", table+".key_file"
	switch {
	case certFile == "" && keyFile == "":
		return nil
	case certFile == "":
		l.reportf(certKey, "is missing; add the certificate that goes with key_file")
		return nil
	case keyFile == "":
		l.reportf(keyKey, "is missing; add the private key that goes with cert_file")
		return nil
	}
	certPEM, keyPEM := l.readPEM(certKey, certFile, "CERTIFICATE"), l.readPEM(keyKey, keyFile, "PRIVATE KEY")
	if certPEM == nil || keyPEM == nil {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	switch {
	case err == nil:
	case bytes.Contains(keyPEM, []byte("ENCRYPTED")):
		l.reportf(keyKey, "%s has a passphrase; remove it with 'openssl pkey'", keyFile)
		return nil
	default:
		l.reportf(keyKey, "%s and %s are not a pair (%s); install the two together", certFile, keyFile, strings.TrimPrefix(err.Error(), "tls: "))
		return nil
	}
	if pair.Leaf != nil && time.Now().After(pair.Leaf.NotAfter) {
		l.warnf(certKey, "%s expired on %s, so clients will refuse it; renew it", certFile, pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
}

// readPEM returns a file that has a block of the given kind and is not cut short, or nil.
func (l *loader) readPEM(key, path, kind string) []byte {
	text, err := l.config.Inputs.read(l.files, path)
	if err == nil {
		text, err = textfile.DecodePEM(text, kind)
	}
	if err != nil {
		l.reportf(key, "%s %v", path, err)
	}
	return text
}
