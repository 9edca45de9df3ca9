package rig

import (
	"bytes"
	"net"
	"sync"
	"time"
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
	p := &Proxy{Addr: FreeAddr(t), target: target, open: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	listener, err := net.Listen("tcp", p.Addr)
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
