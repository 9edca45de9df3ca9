package rig

import (
	"bytes"
	"context"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Proxy is a TCP link that can be made bad. Its methods are safe from any goroutine.
type Proxy struct {
	Addr string

	target  string
	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	delay   time.Duration
	open    map[net.Conn]bool
	traffic Traffic
}

// Traffic counts what reached a Proxy, whether or not it was passed on.
type Traffic struct {
	Connections int64
	Up, Down    int64 // bytes towards the target, and from it
}

const (
	cellularSegment = 1360
	// headerBytes are those of IPv4 and TCP, with the timestamps that Linux sends.
	headerBytes = 52
)

type linkState int

const (
	passing linkState = iota
	stalled
	swallowing
	cut
)

// NewProxy starts a proxy that passes everything to target.
func NewProxy(t T, target string) *Proxy {
	t.Helper()
	return newProxy(t, target, net.ListenConfig{})
}

// NewMeteredProxy is NewProxy with the segment size of a cellular link, for Billed.
func NewMeteredProxy(t T, target string) *Proxy {
	t.Helper()
	return newProxy(t, target, net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			Check(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, cellularSegment))
		})
	}})
}

func newProxy(t T, target string, config net.ListenConfig) *Proxy {
	t.Helper()
	p := &Proxy{Addr: FreeAddr(t), target: target, open: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	listener, err := config.Listen(context.Background(), "tcp", p.Addr)
	Check(t, err)
	t.Cleanup(p.Cut)
	closeLater(t, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(conn)
		}
	}()
	return p
}

// SetRoundTrip delays bytes by half of d each way, without limiting their rate.
func (p *Proxy) SetRoundTrip(d time.Duration) { p.update(func() { p.delay = d / 2 }) }

// Stall holds all bytes back until Restore.
func (p *Proxy) Stall() { p.update(func() { p.state = stalled }) }

// Swallow discards all bytes, and hang-ups too, until Restore.
func (p *Proxy) Swallow() { p.update(func() { p.state = swallowing }) }

// Cut closes every connection, and new ones as they come, until Restore.
func (p *Proxy) Cut() {
	p.update(func() {
		p.state = cut
		for conn := range p.open {
			conn.Close()
		}
		clear(p.open)
	})
}

// Restore ends Stall, Swallow or Cut. A connection that lost bytes is closed
// when it next carries any, as TCP never delivers a stream with a hole.
func (p *Proxy) Restore() { p.update(func() { p.state = passing }) }

// Traffic returns the totals so far.
func (p *Proxy) Traffic() (total Traffic) {
	p.update(func() { total = p.traffic })
	return total
}

// Billed returns what the clients that are connected have cost so far in both
// directions, headers included, by the kernel's counts on the proxy's side.
func (p *Proxy) Billed() (total int64) {
	p.update(func() {
		for conn := range p.open {
			raw, err := conn.(*net.TCPConn).SyscallConn()
			if err != nil || conn.LocalAddr().String() != p.Addr {
				continue
			}
			_ = raw.Control(func(fd uintptr) { // one that has just closed counts no more
				if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
					const synAck = 1 // The listener sent it, so this socket has not counted it.
					total += int64(info.Bytes_sent+info.Bytes_received) + headerBytes*int64(info.Segs_in+info.Segs_out+synAck)
				}
			})
		}
	})
	return total
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) serve(client net.Conn) {
	defer p.close(client)
	p.update(func() { p.traffic.Connections++ })
	if !p.admit(client) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.close(server)
	if !p.admit(server) {
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() { p.forward(server, p.read(client, &p.traffic.Up)) })
	directions.Go(func() { p.forward(client, p.read(server, &p.traffic.Down)) })
	directions.Wait()
}

func (p *Proxy) admit(conn net.Conn) (ok bool) {
	p.update(func() { p.open[conn], ok = true, p.state != cut })
	return ok
}

func (p *Proxy) close(conn net.Conn) {
	conn.Close()
	p.update(func() { delete(p.open, conn) })
}

// chunk is bytes on their way. One without data is a hang-up.
type chunk struct {
	data []byte
	due  time.Time
}

func (p *Proxy) read(from net.Conn, count *int64) <-chan chunk {
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for n := -1; n != 0; {
			n, _ = from.Read(buffer)
			next := chunk{data: bytes.Clone(buffer[:n])}
			p.update(func() {
				*count += int64(n)
				next.due = time.Now().Add(p.delay)
			})
			chunks <- next
		}
	}()
	return chunks
}

func (p *Proxy) forward(to net.Conn, chunks <-chan chunk) {
	holed := false
	for next := range chunks {
		time.Sleep(time.Until(next.due))
		switch {
		case p.awaitFlow() == swallowing:
			holed = true
		case holed:
			to.Close()
		case len(next.data) == 0:
			_ = to.(*net.TCPConn).CloseWrite()
		default:
			if _, err := to.Write(next.data); err != nil {
				to.Close()
			}
		}
	}
}

func (p *Proxy) awaitFlow() linkState {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.state == stalled {
		p.changed.Wait()
	}
	return p.state
}
