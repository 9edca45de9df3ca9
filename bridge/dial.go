package bridge

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// A dialFunc resolves an address and opens a TCP connection to it.
type dialFunc func(ctx context.Context, address string) (net.Conn, error)

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	// TCP's own probes would spend the data plan on what MQTT's pings already do.
	dialer := net.Dialer{KeepAlive: -1}
	return dialer.DialContext(ctx, "tcp", address)
}

// dial opens a stream to an endpoint, through TLS and WebSocket as it asks.
func (u *uplink) dial(ctx context.Context, e *endpoint) (*wire, error) {
	ctx, cancel := context.WithTimeout(ctx, u.plan.AckTimeout)
	defer cancel()
	socket, err := u.dialTCP(ctx, e.address)
	if err != nil {
		return nil, err
	}
	abort := context.AfterFunc(ctx, func() { socket.Close() })
	w, err := u.secureAndUpgrade(ctx, meteredConn{socket, u.meter}, e)
	if !abort() {
		if w != nil {
			w.close()
		}
		return nil, fmt.Errorf("the TLS or WebSocket handshake did not finish within %v", u.plan.AckTimeout)
	}
	if err != nil {
		socket.Close()
	}
	return w, err
}

func (u *uplink) secureAndUpgrade(ctx context.Context, socket net.Conn, e *endpoint) (*wire, error) {
	stream := socket
	if e.secure {
		secured := tls.Client(socket, u.plan.tlsFor(e))
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		stream = secured
	}
	// Closing the socket itself never waits for the peer, as the layers above it would.
	if !e.webSocket {
		return newWire(stream, func() { socket.Close() }), nil
	}
	ws, _, err := websocket.Dial(ctx, e.url.String(), &websocket.DialOptions{
		HTTPClient:   &http.Client{Transport: upgrader{stream}},
		Subprotocols: []string{"mqtt"},
	})
	if err != nil {
		return nil, fmt.Errorf("WebSocket handshake: %w", withoutURL(err))
	}
	return newWire(websocket.NetConn(context.Background(), ws, websocket.MessageBinary), func() {
		socket.Close()
		_ = ws.CloseNow() // can only say that the socket is closed
	}), nil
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
