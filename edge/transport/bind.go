package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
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
		sharePort(p.socket, 1)
		defer sharePort(p.socket, 0)
	}
	config := net.ListenConfig{KeepAliveConfig: tcpKeepAlive}
	config.SetMultipathTCP(false)
	config.Control = func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { // The socket works without these, or else its bind fails.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, min(len(replaced), 1))
		})
	}
	socket, err := config.Listen(context.Background(), network, want.String())
	if err != nil {
		return nil, explain(err)
	}
	sharePort(socket, 0)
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

// sharePort ignores failure: the bind that needs it fails, and says so.
func sharePort(socket net.Listener, on int) {
	control(socket, func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, on) })
}

// control calls use with the descriptor of a socket, if it has one.
func control(socket io.Closer, use func(fd uintptr)) {
	if conn, ok := socket.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(use)
		}
	}
}

// bindUnix replaces the socket file of a process that died, and no other file.
func bindUnix(path string) (net.Listener, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; path == "" || len(path) > limit {
		return nil, fmt.Errorf("a socket's path must have 1 to %d bytes; choose another", limit)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, errors.New("a file that is not a socket is in the way; move it or choose another path")
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		conn.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(path) // If it stays, the bind fails and says so.
	}
	socket, err := net.Listen("unix", path)
	return socket, explain(err)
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
