package transport

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tcpKeepAlive finds dead peers that turned MQTT's own keep-alive off, rarely
// enough to cost a metered link next to nothing.
var tcpKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 30 * time.Minute, Interval: time.Minute, Count: 5}

// bind opens a listening socket. It may overlap the leaving ports, which are
// about to close, but not the staying ones, among which nil entries are skipped.
func bind(address string, staying, leaving []*port) (net.Listener, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return bindUnix(path)
	}
	network := networkOf(address)
	want, err := net.ResolveTCPAddr(network, address)
	if err != nil {
		return nil, fmt.Errorf("%w; write it like 127.0.0.1:1883, [::1]:1883 or unix:PATH", err)
	}
	if clashes := overlapping(staying, want); len(clashes) > 0 {
		return nil, fmt.Errorf("the listener on %s has that port; remove one or choose another port", clashes[0].address)
	}

	// To move from 127.0.0.1:P to 0.0.0.0:P, all or nothing, both sockets must
	// be open for a moment. The port is shared for no longer than the bind takes.
	replaced := overlapping(leaving, want)
	for _, p := range replaced {
		sharePort(p.socket, true)
		defer sharePort(p.socket, false)
	}
	config := net.ListenConfig{KeepAliveConfig: tcpKeepAlive}
	config.SetMultipathTCP(false)
	config.Control = func(_, _ string, raw syscall.RawConn) error {
		setOption(raw, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		setReusePort(raw, len(replaced) > 0)
		return nil
	}
	socket, err := config.Listen(context.Background(), network, want.String())
	if err != nil {
		return nil, explain(err)
	}
	sharePort(socket, false)
	return socket, nil
}

// maxUnsentBytes bounds what the kernel queues for a client that stops reading.
// Left alone, it would take megabytes for each, outside any budget of ours.
const maxUnsentBytes = 128 << 10

// networkOf keeps an IP address to its own family, so that 0.0.0.0 and [::]
// can be two listeners. An empty host stands for both.
func networkOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	switch {
	case err != nil:
		return "tcp"
	case ip.Unmap().Is4():
		return "tcp4"
	default:
		return "tcp6"
	}
}

func overlapping(ports []*port, want *net.TCPAddr) []*port {
	var found []*port
	for _, p := range ports {
		if p == nil {
			continue
		}
		bound, ok := p.socket.Addr().(*net.TCPAddr)
		if !ok || bound.Port != want.Port {
			continue
		}
		bothFamilies := want.IP == nil || strings.HasPrefix(p.address, ":")
		sameFamily := (bound.IP.To4() == nil) == (want.IP.To4() == nil)
		if bothFamilies || sameFamily && (bound.IP.IsUnspecified() || want.IP.IsUnspecified() || bound.IP.Equal(want.IP)) {
			found = append(found, p)
		}
	}
	return found
}

func sharePort(socket net.Listener, shared bool) {
	if tcp, ok := socket.(*net.TCPListener); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			setReusePort(raw, shared)
		}
	}
}

func setReusePort(raw syscall.RawConn, on bool) {
	value := 0
	if on {
		value = 1
	}
	setOption(raw, unix.SOL_SOCKET, unix.SO_REUSEPORT, value)
}

// setOption ignores failure: the socket works without, or else its bind fails.
func setOption(raw syscall.RawConn, level, option, value int) {
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), level, option, value) })
}

func bindUnix(path string) (net.Listener, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; path == "" || len(path) > limit {
		return nil, fmt.Errorf("a socket's path must have 1 to %d bytes; choose another", limit)
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, explain(err)
	}
	return socket, nil
}

// removeStaleSocket removes the socket file of a process that died.
func removeStaleSocket(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket is in the way; move it or choose another path")
	}
	dialer := net.Dialer{Timeout: time.Second}
	conn, err := dialer.DialContext(context.Background(), "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(path) // If it stays, the bind fails and says so.
	}
	return nil
}

// explain reduces a failed bind to its cause and adds the fix.
func explain(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	fix := "check the address"
	switch errno {
	case unix.EADDRINUSE:
		fix = "stop the program that uses it (another broker?) or choose another address"
	case unix.EADDRNOTAVAIL, unix.EAFNOSUPPORT:
		fix = "use an address that this machine has, or 0.0.0.0 for all of them"
	case unix.EACCES, unix.EPERM, unix.EROFS:
		fix = "a port below 1024 needs CAP_NET_BIND_SERVICE, and a Unix socket needs a writable directory"
	case unix.ENOENT:
		fix = "create the socket's directory"
	case unix.EMFILE, unix.ENFILE:
		fix = raiseFileLimit
	}
	return fmt.Errorf("%w; %s", errno, fix)
}
