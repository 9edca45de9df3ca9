package upstream

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	ipv4HeaderBytes = 20
	ipv6HeaderBytes = 40
	tcpHeaderBytes  = 20
	// The timestamps option, and TCPI_OPT_TIMESTAMPS.
	timestampsBytes = 12
	usesTimestamps  = 1
)

// limitUnsent keeps a backlog in the spool, where an urgent message can pass it,
// and out of the socket, where it cannot.
func limitUnsent(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, congestedBytes) // the link works without it
	})
}

func readTCPCounts(conn net.Conn) (counts tcpCounts, ok bool) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return counts, false
	}
	var info *unix.TCPInfo
	raw, err := socket.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) }) != nil || err != nil {
		return counts, false
	}
	counts = tcpCounts{segments: info.Segs_out + info.Segs_in, resentBytes: info.Bytes_retrans, headerBytes: ipv4HeaderBytes + tcpHeaderBytes}
	if remote, _ := socket.RemoteAddr().(*net.TCPAddr); remote != nil && remote.IP.To4() == nil {
		counts.headerBytes = ipv6HeaderBytes + tcpHeaderBytes
	}
	if info.Options&usesTimestamps != 0 {
		counts.headerBytes += timestampsBytes
	}
	return counts, true
}
