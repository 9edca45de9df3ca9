package admin

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

const (
	socketName = "admin.sock"
	ownerOnly  = 0o600
	// socketPathMax fits a socket address on every system.
	socketPathMax = 103
)

// openSocket does not fail the gateway, which can do its job without it.
func (s *Server) openSocket() {
	listener, err := listenSocket(s.dataDir)
	if err != nil {
		s.log.Warn("cannot make the admin socket, so limpet's commands will not find this broker until a reload makes it", "cause", err)
		return
	}
	s.socket = s.openDoor(listener, "", nil, s.serveSocket)
}

func listenSocket(dir string) (net.Listener, error) {
	removeSocket(dir) // Whoever left it has lost the directory's lock.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		// On Linux this is the mode that the file is born with, whatever the umask.
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), ownerOnly) })
	}}
	path, release, err := socketPath(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false) // By then, path may name another file.
	if err := os.Chmod(path, ownerOnly); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func dialSocket(ctx context.Context, dir string) (net.Conn, error) {
	path, release, err := socketPath(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

func removeSocket(dir string) { _ = os.Remove(filepath.Join(dir, socketName)) }

// socketPath returns a name for the socket that is short enough for an address,
// and good until release.
func socketPath(dir string) (path string, release func(), err error) {
	if path = filepath.Join(dir, socketName); len(path) <= socketPathMax {
		return path, func() {}, nil
	}
	if runtime.GOOS != "linux" {
		return "", nil, fmt.Errorf("%s is too long for a socket; choose a shorter data directory", path)
	}
	opened, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), socketName), func() { _ = opened.Close() }, nil
}
