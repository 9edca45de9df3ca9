//go:build !linux

package upstream

import (
	"net"
	"syscall"
)

func limitUnsent(_, _ string, _ syscall.RawConn) error { return nil }

func readTCPCounts(net.Conn) (counts tcpCounts, ok bool) { return counts, false }
