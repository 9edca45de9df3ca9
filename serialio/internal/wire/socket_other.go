//go:build !linux

package wire

import (
	"net"
	"time"
)

func limitWriteLife(*net.TCPConn, time.Duration) error { return nil }
