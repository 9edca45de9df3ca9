package conformance

import (
	"bufio"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// expectTurnedAway fails if the broker answers a CONNECT on a new connection.
func (g *gateway) expectTurnedAway() {
	g.t.Helper()
	conn, err := g.carrier.wrap(g.dial(), g.clientTLS)
	if err != nil {
		return
	}
	// In TLS 1.3 a client learns of its rejection only after its handshake.
	_, _ = conn.Write(encode(parsePacket("CONNECT", []string{"client-id=x", "clean"}), g.version))
	if p, err := readPacket(bufio.NewReader(conn), g.version); err == nil {
		g.fatalf("got %v, want no answer", p)
	}
}

func TestTLSStartsAtVersion12(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.listener.TLS.MinVersion = tls.VersionTLS10
	g.clientTLS.MinVersion = tls.VersionTLS10
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		g.clientTLS.MaxVersion = version
		g.play("a connects\na leaves")
	}
	g.clientTLS.MaxVersion = tls.VersionTLS11
	g.expectTurnedAway()
	g.play(`logged "a TLS handshake failed"`)
}

func TestTheCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	named, unnamed := selfSigned("alice", "ignored.example"), selfSigned("", "pump.example", "second.example")
	for _, over := range []carrier{overTLS, overWSS} {
		g := newGateway(t, over, v5)
		g.listener.TLS.ClientAuth, g.listener.TLS.ClientCAs = tls.RequireAndVerifyClientCert, pool(named, unnamed)
		g.policy.UserFromCert, g.policy.AllowAnonymous = true, false
		g.play("acl pattern users/%%u")

		for user, certificate := range map[string]tls.Certificate{"alice": named, "pump.example": unnamed} {
			g.clientTLS.Certificates = []tls.Certificate{certificate}
			g.play(`a connects username=root
				a publishes users/%s x qos=1
				a > PUBLISH topic=users/root qos=1 id=1
				a < PUBACK id=1 reason=0x87
				a leaves`, user)
		}
		g.clientTLS.Certificates = []tls.Certificate{selfSigned("alice")}
		g.expectTurnedAway()
		g.clientTLS.Certificates = nil
		g.expectTurnedAway()
	}
}

func TestAnUnverifiedCertificateNamesNobody(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.listener.TLS.ClientAuth = tls.RequestClientCert
	g.policy.UserFromCert, g.policy.AllowAnonymous = true, false
	g.clientTLS.Certificates = []tls.Certificate{selfSigned("alice")}
	g.play("a > CONNECT\na refused 0x87|0x86")
}

func TestANewCertificateDisturbsNobody(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.play("old connects")
	renewed := selfSigned("renewed", "localhost")
	g.listener.TLS = &tls.Config{Certificates: []tls.Certificate{renewed}}
	g.listen()
	g.expectTurnedAway()
	g.clientTLS = trusting(renewed)
	g.play("new connects\nold < nothing")
}

func TestAListenerCanChangeItsProtocolInPlace(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTCP, v311)
	g.play("a connects")
	address := g.server.Addrs()[0].String()
	for _, over := range []carrier{overTLS, overWSS, overWS, overTCP} {
		g.carrier, g.listener = over, over.listener("")
		g.listen()
		g.play("a < closed\na connects")
		if now := g.server.Addrs()[0].String(); now != address {
			t.Fatalf("the listener moved from %s to %s", address, now)
		}
	}
}

func TestStalledHandshakesLockNobodyOut(t *testing.T) {
	t.Parallel()
	for over, opening := range map[carrier]string{overTLS: "\x16\x03\x01", overWS: "GET / HT"} {
		g := newGateway(t, over, v5)
		first := g.dial()
		for range 300 { // more than may be under way
			must(io.WriteString(g.dial(), opening))
		}
		g.play("honest connects")
		must(io.Copy(io.Discard, first))
		g.play(`logged "stalled in its handshake"`)
		if warnings := linesWith(g.log.String(), "level=WARN", "handshake"); warnings != 1 {
			t.Errorf("got %d warnings, want one", warnings)
		}
	}
}

func TestTheWrongPortIsExplained(t *testing.T) {
	t.Parallel()
	for over, hint := range map[carrier]string{overTLS: "did not speak TLS", overWS: "WebSocket handshake failed"} {
		g := newGateway(t, over, v311)
		socket := g.dial()
		must(socket.Write(monologue(v311)))
		g.play("logged %q", hint)
	}
}

// [MQTT-6.0.0-4]
func TestWebSocketSubprotocols(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overWS, v5)
	for offered, want := range map[string]string{"mqtt": "mqtt", "mqttv3.1": "mqttv3.1", "chat mqttv3.1 mqtt": "mqtt", "": ""} {
		ws, _, err := upgrade(g.dial(), &websocket.DialOptions{Subprotocols: strings.Fields(offered)})
		g.check(err)
		if got := ws.Subprotocol(); got != want {
			t.Errorf("offered %q, got %q, want %q", offered, got, want)
		}
		g.check(ws.CloseNow())
	}
}

// [MQTT-6.0.0-1]
func TestATextFrameEndsTheConnection(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overWS, v311)
	ws, _, err := upgrade(g.dial(), &websocket.DialOptions{Subprotocols: []string{"mqtt"}})
	g.check(err)
	g.check(ws.Write(t.Context(), websocket.MessageText, encode(parsePacket("CONNECT", []string{"client-id=a"}), v311)))
	if _, _, err := ws.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusUnsupportedData {
		t.Errorf("got %v, want a close frame for unsupported data", err)
	}
}

func TestOtherSitesCannotReachALoopbackListener(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overWS, v5)
	expect := func(origin string, want int) {
		t.Helper()
		_, response, _ := upgrade(g.dial(), &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if response == nil || response.StatusCode != want {
			t.Errorf("origin %s: got %v, want status %d", origin, response, want)
		}
	}
	expect("http://localhost:3000", http.StatusSwitchingProtocols)
	expect("https://panel.example", http.StatusForbidden)
	g.listener.Origins = []string{"panel.example"}
	g.listen()
	expect("https://panel.example", http.StatusSwitchingProtocols)
}

func TestOtherHTTPRequestsGetAnAnswer(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overWS, v5)
	const start = "GET / HTTP/1.1\r\nHost: localhost\r\n"
	endless := start + "Cookie: "
	endless += strings.Repeat("x", 16<<10-len(endless))
	for request, want := range map[string]int{start + "\r\n": http.StatusUpgradeRequired, endless: http.StatusBadRequest} {
		socket := g.dial()
		must(io.WriteString(socket, request))
		response := must(http.ReadResponse(bufio.NewReader(socket), nil))
		if response.StatusCode != want {
			t.Errorf("got %s, want %d", response.Status, want)
		}
		g.check(response.Body.Close())
	}
}
