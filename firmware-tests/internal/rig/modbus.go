package rig

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// ModbusServer is a Modbus TCP device on loopback. Each register holds its address
// plus the number of reads so far times Drift, and a write is confirmed and counted.
type ModbusServer struct {
	Addr  string
	Drift atomic.Uint32
	// Hung makes it take requests and answer none, as does a unit whose id is Dead.
	Hung atomic.Bool
	Dead atomic.Uint32
	// Accepted counts connections.
	Accepted, Reads, Writes atomic.Int64

	mu       sync.Mutex
	listener net.Listener
	conns    []net.Conn
}

// NewModbusServer returns a server that is listening.
func NewModbusServer(t T) *ModbusServer {
	t.Helper()
	s := &ModbusServer{Addr: FreeAddr(t)}
	s.Listen(t)
	t.Cleanup(s.Close)
	return s
}

// Listen brings the server back after Close.
func (s *ModbusServer) Listen(t T) {
	t.Helper()
	listener, err := net.Listen("tcp", s.Addr)
	Check(t, err)
	s.listener = listener
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.mu.Lock()
			s.conns = append(s.conns, conn)
			s.mu.Unlock()
			s.Accepted.Add(1)
			go s.serve(conn)
		}
	}()
}

// HangUp ends its connections, as devices do with idle ones.
func (s *ModbusServer) HangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
}

// Close turns the device off.
func (s *ModbusServer) Close() {
	s.listener.Close()
	s.HangUp()
}

// serve takes reads, and writes of one register.
func (s *ModbusServer) serve(conn net.Conn) {
	const writeRegister = 6
	defer conn.Close()
	for request := make([]byte, 12); ; {
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		if s.Hung.Load() || uint32(request[6]) == s.Dead.Load() {
			continue
		}
		reply := request
		if request[7] == writeRegister {
			s.Writes.Add(1)
		} else {
			first := binary.BigEndian.Uint16(request[8:]) + uint16(s.Reads.Add(1))*uint16(s.Drift.Load())
			reply = []byte{request[0], request[1], 0, 0, 0, 3 + 2*request[11], request[6], request[7], 2 * request[11]}
			for i := range uint16(request[11]) {
				reply = binary.BigEndian.AppendUint16(reply, first+i)
			}
		}
		_, _ = conn.Write(reply) // The next read fails too.
	}
}
