package transport

import (
	"net"

	"golang.org/x/sys/unix"
)

// Prompt implements edge.Prompter.
func (s *socket) Prompt() {
	if s.state == serving && s.peerPort != 0 {
		acknowledgeNow(uintptr(s.fd))
	}
}

// acknowledgeNow sends the TCP acknowledgement that the kernel is holding back.
// If it cannot, the kernel will in 40 ms.
func acknowledgeNow(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1)
}

// Prompt implements edge.Prompter.
func (s *stream) Prompt() {
	if tcp, ok := s.socket.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(acknowledgeNow)
		}
	}
}
