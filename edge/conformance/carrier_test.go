package conformance

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/limpet-mqtt/limpet/edge/transport"
)

// A carrier is a way for bytes to reach the broker.
type carrier struct {
	name           string
	address        string // empty for a Unix socket
	tls, webSocket bool
}

var (
	overTCP  = carrier{name: "tcp", address: "127.0.0.1:0"}
	overTLS  = carrier{name: "tls", address: "127.0.0.1:0", tls: true}
	overWS   = carrier{name: "ws", address: "127.0.0.1:0", webSocket: true}
	overWSS  = carrier{name: "wss", address: "127.0.0.1:0", tls: true, webSocket: true}
	overIPv6 = carrier{name: "ipv6", address: "[::1]:0"}
	overUnix = carrier{name: "unix"}

	usualCarriers = []carrier{overTCP, overTLS, overWS}
	allCarriers   = []carrier{overTCP, overTLS, overWS, overWSS, overIPv6, overUnix}
)

func (c carrier) listener(dir string) transport.Listener {
	l := transport.Listener{Address: c.address, WebSocket: c.webSocket}
	if c.address == "" {
		l.Address = "unix:" + filepath.Join(dir, "s")
	}
	if c.tls {
		l.TLS = &tls.Config{Certificates: []tls.Certificate{serverCertificate()}}
	}
	return l
}

// wrap makes the handshakes that the carrier needs.
func (c carrier) wrap(socket net.Conn, config *tls.Config) (net.Conn, error) {
	conn := socket
	if c.tls {
		secure := tls.Client(socket, config)
		if err := secure.Handshake(); err != nil {
			return nil, err
		}
		conn = secure
	}
	if !c.webSocket {
		return conn, nil
	}
	ws, _, err := upgrade(conn, &websocket.DialOptions{Subprotocols: []string{"mqtt"}})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.Background(), ws, websocket.MessageBinary), nil
}

func upgrade(conn net.Conn, options *websocket.DialOptions) (*websocket.Conn, *http.Response, error) {
	options.HTTPClient = &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}}
	return websocket.Dial(context.Background(), "ws://localhost/mqtt", options)
}

var serverCertificate = sync.OnceValue(func() tls.Certificate { return selfSigned("server", "localhost") })

func selfSigned(commonName string, dnsNames ...string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: commonName, Organization: []string{"test"}},
		DNSNames:  dnsNames,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func pool(certificates ...tls.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certificates {
		p.AddCert(c.Leaf)
	}
	return p
}

func trusting(server tls.Certificate) *tls.Config {
	// The default key exchange would be most of the suite's running time.
	return &tls.Config{RootCAs: pool(server), ServerName: "localhost", CurvePreferences: []tls.CurveID{tls.CurveP256}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
