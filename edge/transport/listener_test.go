package transport

import (
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// freePort returns ":PORT" for a port that nothing listens on.
func freePort(t *testing.T) string {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer probe.Close()
	return strings.TrimPrefix(probe.Addr().String(), "127.0.0.1")
}

func expectNoListener(t *testing.T, address string) {
	t.Helper()
	if conn, err := net.Dial("tcp", address); err == nil {
		conn.Close()
		t.Fatalf("something listens on %s", address)
	}
}

func (f *fixture) expectRefusal(want string, addresses ...string) {
	f.t.Helper()
	if _, err := f.Prepare(listenersOn(addresses...)); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Fatalf("listening on %q: got %v, want an error with %q", addresses, err, want)
	}
}

func TestAChangeTouchesOnlyWhatChanged(t *testing.T) {
	kept, removed, added := "127.0.0.1"+freePort(t), "127.0.0.1"+freePort(t), "127.0.0.1"+freePort(t)
	f := newFixture(t, kept, removed)
	stays, goes := connect(t, "tcp", kept), connect(t, "tcp", removed)

	change := f.prepare(added, kept)
	goes.ping()
	change.Commit()
	change.Abort()

	goes.expectClosed()
	expectNoListener(t, removed)
	stays.ping()
	connect(t, "tcp", added)
	if addrs := f.Addrs(); len(addrs) != 2 || addrs[0].String() != added || addrs[1].String() != kept {
		t.Errorf("the addresses are %v, want %s and %s", addrs, added, kept)
	}
}

func TestAFailedOrAbortedChangeLeavesNoTrace(t *testing.T) {
	running, added := "127.0.0.1"+freePort(t), "127.0.0.1"+freePort(t)
	f := newFixture(t, running)
	client := connect(t, "tcp", running)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()

	f.expectRefusal("address already in use; stop the program", added, taken.Addr().String())
	expectNoListener(t, added)
	f.prepare(added).Abort()
	expectNoListener(t, added)

	client.ping()
	connect(t, "tcp", running)
}

func TestAListenerMovesToAnOverlappingAddress(t *testing.T) {
	port := freePort(t)
	narrow, wide := "127.0.0.1"+port, "0.0.0.0"+port
	f := newFixture(t, narrow)
	client := connect(t, "tcp", narrow)

	f.expectRefusal("has that port", narrow, wide)
	f.expectRefusal("has that port", wide, "127.0.0.2"+port)
	f.prepare(wide).Abort()
	client.ping()

	for _, address := range []string{wide, "localhost" + port, narrow, port, narrow} {
		f.prepare(address).Commit()
		client.expectClosed()
		client = connect(t, "tcp", narrow)
		newFixture(t).expectRefusal("address already in use", narrow)
	}
}

func TestBadAddressesAreExplained(t *testing.T) {
	f := newFixture(t)
	f.expectRefusal("write it like 127.0.0.1:1883", "1883")
	f.expectRefusal("write it like 127.0.0.1:1883", "127.0.0.1:99999")
	f.expectRefusal("create the socket's directory", "unix:/no/such/directory/s")
	f.expectRefusal("path must have 1 to", "unix:"+strings.Repeat("x", 200))
}

func TestOnlyAStaleUnixSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	f := newFixture(t)
	check(t, os.WriteFile("file", nil, 0o600))
	f.expectRefusal("not a socket", "unix:file")

	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: "s"})
	check(t, err)
	f.expectRefusal("address already in use", "unix:s")
	other.SetUnlinkOnClose(false)
	check(t, other.Close())

	f.prepare("unix:s").Commit()
	connect(t, "unix", "s").Close()
	f.stop()
	if left, _ := filepath.Glob("*"); len(left) != 1 || left[0] != "file" {
		t.Errorf("the directory holds %v, want only the file", left)
	}
}

func TestStoppingClosesEverything(t *testing.T) {
	plain, webSocket := "127.0.0.1"+freePort(t), "127.0.0.1"+freePort(t)
	f := newFixture(t, plain)
	change, err := f.Prepare([]Listener{{Address: plain}, {Address: webSocket, WebSocket: true}})
	check(t, err)
	change.Commit()
	client := connect(t, "tcp", plain)
	stalled, err := net.Dial("tcp", webSocket)
	check(t, err)
	defer stalled.Close()
	f.eventually("both connections", func() bool { return f.descriptors.Load() == 2 })

	f.stop()
	client.expectClosed()
	expectNoListener(t, plain)
	if open := f.descriptors.Load(); open != 0 {
		t.Errorf("%d sockets are still open", open)
	}
	f.expectRefusal("has stopped", plain)
}

func TestAClosedLinkDoesNotWaitForEver(t *testing.T) {
	f := newFixture(t, "127.0.0.1:0")
	client := connect(t, "tcp", f.Addrs()[0].String())
	client.exchange([]byte{0xe0, 0}, nil)
	client.expectClosed()
	f.eventually("the socket to be released", func() bool { return f.descriptors.Load() == 0 })
}

func TestOrigins(t *testing.T) {
	for _, c := range []struct {
		url, patterns, origin string
		want                  bool
	}{
		{"ws://127.0.0.1:80", "", "", true},
		{"ws://127.0.0.1:80", "", "http://localhost:8080", true},
		{"ws://[::1]:80", "", "http://[::1]", true},
		{"ws://[::1]:80", "", "https://site.example", false},
		{"ws://localhost:80", "", "http://localhost.site.example", false},
		{"ws://127.0.0.1:80", "", "null", false},
		{"ws://127.0.0.1:80", "*", "null", true},
		{"ws://192.168.1.5:80", "", "https://site.example", false},
		{"ws://192.168.1.5:80", "", "http://localhost", false},
		{"ws://192.168.1.5:80", "", "http://192.168.1.5:1880", true},
		{"ws://gw.local:80", "", "http://GW.local", true},
		{"ws://rebound.example:80", "", "http://rebound.example", false},
		{"wss://gw.example", "", "https://gw.example:8443", true},
		{"wss://gw.example", "", "https://site.example", false},
		{"ws://gw:80", "*.plant.example", "https://HMI.plant.example:8443", true},
		{"ws://gw:80", "*.plant.example", "https://site.example/.plant.example", false},
	} {
		scheme, host, _ := strings.Cut(c.url, "://")
		l := &Listener{Origins: strings.Fields(c.patterns)}
		if scheme == "wss" {
			l.TLS = new(tls.Config)
		}
		if got := originAllowed(&http.Request{Host: host, Header: http.Header{"Origin": {c.origin}}}, l); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
