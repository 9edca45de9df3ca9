package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/coder/websocket"
)

const (
	// maxRequestBytes bounds the HTTP request that opens a WebSocket.
	maxRequestBytes = 16 << 10
	// frameBufferBytes is held twice by every WebSocket client. Larger reads and
	// writes bypass the buffers.
	frameBufferBytes = 512
	// webSocketBytes is about what a WebSocket keeps, with those.
	webSocketBytes = 4 << 10
)

var (
	errNotWebSocket  = errors.New("not a WebSocket request")
	errForeignOrigin = errors.New("its page's host is not in allowed_origins")
	errTextFrame     = errors.New("the client sent a text frame, but MQTT needs binary frames")
)

// upgrade answers the HTTP request that opens a WebSocket, on any path. Doing
// without an http.Server saves its goroutine and 8 KiB of buffers per client.
func upgrade(conn net.Conn, l *Listener) (io.ReadWriter, error) {
	reader := bufio.NewReaderSize(io.LimitReader(conn, maxRequestBytes), frameBufferBytes)
	buffers := bufio.NewReadWriter(reader, bufio.NewWriterSize(conn, frameBufferBytes))
	response := &upgradeResponse{buffers, conn, make(http.Header)}
	defer func() { _ = buffers.Flush() }()

	if first, err := reader.Peek(1); err != nil {
		return nil, err
	} else if first[0] < 'A' || first[0] > 'Z' {
		// MQTT or TLS: there may never be a line's end to wait for.
		return nil, errNotWebSocket
	}
	request, err := http.ReadRequest(reader)
	if err != nil {
		http.Error(response, "This port serves MQTT over WebSocket.", http.StatusBadRequest)
		return nil, fmt.Errorf("%w: %.200w", errNotWebSocket, err)
	}
	if !originAllowed(request, l) {
		http.Error(response, "Pages from this origin may not connect.", http.StatusForbidden)
		return nil, fmt.Errorf("%w: %.200s", errForeignOrigin, request.Header.Get("Origin"))
	}
	ws, err := websocket.Accept(response, request, &websocket.AcceptOptions{
		Subprotocols:       []string{"mqtt", "mqttv3.1"},
		InsecureSkipVerify: true, // of the origin, which is checked above
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %.200w", errNotWebSocket, err)
	}
	ws.SetReadLimit(-1) // Messages are streamed, and the core limits packets.
	return &webSocket{conn: ws}, nil
}

// upgradeResponse is as much of an http.ResponseWriter as websocket.Accept needs.
type upgradeResponse struct {
	*bufio.ReadWriter
	conn   net.Conn
	header http.Header
}

func (r *upgradeResponse) Header() http.Header { return r.header }

// WriteHeader leaves any error in the buffer, to be met by the next write.
func (r *upgradeResponse) WriteHeader(status int) {
	if status != http.StatusSwitchingProtocols {
		r.header.Add("Connection", "close")
	}
	_, _ = fmt.Fprintf(r, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	// Some clients on microcontrollers match these names by case.
	for _, name := range []string{"Sec-WebSocket-Accept", "Sec-WebSocket-Protocol"} {
		if value := r.header.Get(name); value != "" {
			_, _ = fmt.Fprintf(r, "%s: %s\r\n", name, value)
			r.header.Del(name)
		}
	}
	_ = r.header.Write(r)
	_, _ = r.WriteString("\r\n")
}

func (r *upgradeResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.conn, r.ReadWriter, r.Flush()
}

// webSocket is a wire of binary messages. Their boundaries mean nothing: a
// packet may span several, and one may hold several packets [MQTT-6.0.0-2].
type webSocket struct {
	conn    *websocket.Conn
	message io.Reader
	sawText atomic.Bool
}

func (w *webSocket) Read(p []byte) (int, error) {
	if w.message == nil {
		kind, message, err := w.conn.Reader(context.Background())
		if websocket.CloseStatus(err) >= 0 {
			return 0, io.EOF
		} else if err != nil {
			return 0, err
		}
		if kind != websocket.MessageBinary {
			w.sawText.Store(true)
			return 0, errTextFrame // [MQTT-6.0.0-1]
		}
		w.message = message
	}
	n, err := w.message.Read(p)
	if err == io.EOF {
		w.message = nil
	} else if err != nil {
		return 0, err // The bytes of a frame cut short are still masked.
	}
	return n, nil
}

func (w *webSocket) Write(p []byte) (int, error) {
	if err := w.conn.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite tells the peer that nothing more will be written.
func (w *webSocket) CloseWrite() error {
	status := websocket.StatusNormalClosure
	if w.sawText.Load() {
		status = websocket.StatusUnsupportedData
	}
	return w.conn.Close(status, "")
}
