package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// An Endpoint is one of the bridge's URLs.
type Endpoint struct {
	URL       *url.URL
	address   string
	Secure    bool
	WebSocket bool
}

// String leaves out the query, which may hold a token.
func (e *Endpoint) String() string { return e.URL.Scheme + "://" + e.URL.Host + e.URL.EscapedPath() }

// ParseEndpoint never quotes the URL, which may hold a secret.
func ParseEndpoint(raw string) (Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" {
		return Endpoint{}, errors.New(`is not valid; write it like "mqtts://broker.example.com:8883"`)
	}
	e := Endpoint{URL: u, Secure: u.Scheme == "mqtts" || u.Scheme == "wss", WebSocket: u.Scheme == "ws" || u.Scheme == "wss"}
	port, known := map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}[u.Scheme]
	port = cmp.Or(u.Port(), port)
	number, err := strconv.ParseUint(port, 10, 16)
	e.address = net.JoinHostPort(u.Hostname(), port)
	switch {
	case !known:
		return e, fmt.Errorf("has the scheme %q; use mqtt (TCP), mqtts (TLS), ws or wss (WebSocket)", u.Scheme)
	case u.User != nil:
		return e, errors.New("holds a login; move it to username and password")
	case err != nil || number == 0:
		return e, fmt.Errorf("has the port %s; use one from 1 to 65535", port)
	case !e.WebSocket && strings.Trim(u.Path, "/")+u.RawQuery != "":
		return e, errors.New("has a path, which only ws and wss can use; remove it")
	}
	if e.WebSocket && u.Path == "" {
		u.Path = "/mqtt"
	}
	return e, nil
}

// A DialFunc resolves an address and opens a TCP connection to it.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// DialTCP is the DialFunc of the real network.
func DialTCP(ctx context.Context, address string) (net.Conn, error) {
	// TCP's own probes would spend the data plan on what MQTT's pings already do.
	dialer := net.Dialer{KeepAlive: -1, Control: limitUnsent}
	return dialer.DialContext(ctx, "tcp", address)
}

// A Dialer opens connections.
type Dialer struct {
	Dial    DialFunc
	Meter   *Meter
	Timeout time.Duration
}

// Open opens a stream to an endpoint, through TLS and WebSocket as it asks.
func (d *Dialer) Open(ctx context.Context, e *Endpoint, config *tls.Config) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	socket, err := d.Dial(ctx, e.address)
	if err != nil {
		return nil, err
	}
	socket = &meteredConn{Conn: socket, meter: d.Meter}
	abort := context.AfterFunc(ctx, func() { socket.Close() })
	c, err := secureAndUpgrade(ctx, socket, e, config)
	if !abort() {
		if c != nil {
			c.Close()
		}
		return nil, fmt.Errorf("the TLS or WebSocket handshake did not finish within %v", d.Timeout)
	}
	if err != nil {
		socket.Close()
	}
	return c, err
}

func secureAndUpgrade(ctx context.Context, socket net.Conn, e *Endpoint, config *tls.Config) (*Conn, error) {
	stream, resumed := socket, false
	if e.Secure {
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		stream, resumed = secured, secured.ConnectionState().DidResume
	}
	// Closing the socket itself never waits for the peer, as the layers above it would.
	hangUp := func() { socket.Close() }
	if e.WebSocket {
		options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: upgrader{stream}}, Subprotocols: []string{"mqtt"}}
		ws, _, err := websocket.Dial(ctx, e.URL.String(), options)
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // without the URL, whose query may hold a token
		}
		if err != nil {
			return nil, fmt.Errorf("WebSocket handshake: %w", err)
		}
		stream = websocket.NetConn(context.Background(), ws, websocket.MessageBinary)
		hangUp = func() {
			socket.Close()
			_ = ws.CloseNow() // can only say that the socket is closed
		}
	}
	c := NewConn(stream, hangUp)
	c.Resumed = resumed
	return c, nil
}

const httpHeaderBytesMax = 64 << 10

// An upgrader makes the one HTTP request of a WebSocket handshake on a stream
// that is already open.
type upgrader struct{ stream net.Conn }

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Write(u.stream); err != nil {
		return nil, err
	}
	header := bufio.NewReaderSize(io.LimitReader(u.stream, httpHeaderBytesMax), 512)
	response, err := http.ReadResponse(header, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("the upstream answered HTTP %d; check the URL's port and path", response.StatusCode)
	}
	response.Body = struct {
		io.Reader
		io.WriteCloser
	}{io.MultiReader(io.LimitReader(header, int64(header.Buffered())), u.stream), u.stream}
	return response, nil
}
