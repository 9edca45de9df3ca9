package transport

import (
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func openPoller(t *testing.T) *poller {
	p, err := newPoller()
	check(t, err)
	check(t, p.bell.SetDeadline(time.Now().Add(2*patience))) // so that a lost wake-up fails the test
	t.Cleanup(func() { p.close(time.Now()) })
	return p
}

// wakings counts how often p's wait ends within a span.
func wakings(t *testing.T, p *poller, span time.Duration) (count int) {
	for end := time.Now().Add(span); time.Now().Before(end); count++ {
		check(t, p.wait(time.Until(end)))
		p.dispatch()
	}
	return count
}

func socketPair(t *testing.T, p *poller) (s *socket, farEnd int) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	check(t, err)
	s = &socket{service: &service{server: &Server{poller: p}}, fd: int32(fds[0])}
	check(t, p.add(s))
	return s, fds[1]
}

func TestAnIdlePollerSleeps(t *testing.T) {
	if count := wakings(t, openPoller(t), 200*time.Millisecond); count > 5 {
		t.Errorf("it woke %d times", count)
	}
}

func TestAnEarlierTimeoutReplacesALaterOne(t *testing.T) {
	p := openPoller(t)
	began := time.Now()
	time.AfterFunc(10*time.Millisecond, p.wake)
	check(t, p.wait(2*patience))
	wakings(t, p, 20*time.Millisecond)
	if took := time.Since(began); took > patience {
		t.Errorf("it took %v", took)
	}
}

func TestNoWakeUpIsLost(t *testing.T) {
	p := openPoller(t)
	var woken atomic.Bool
	for range 5000 {
		go func() {
			woken.Store(true)
			p.wake()
		}()
		for began := time.Now(); !woken.Swap(false); {
			check(t, p.wait(patience))
			if time.Since(began) >= patience {
				t.Fatal("only the timeout ended the wait")
			}
		}
	}
}

// A busy poller mutes its bell, which then may not ring for what is ready already.
func TestABusyPollerNeverSleepsOnInput(t *testing.T) {
	p := openPoller(t)
	_, farEnd := socketPair(t, p)
	check(t, unix.Close(farEnd)) // It stays ready, as nothing dispatches it.
	for began := time.Now(); time.Since(began) < 50*yieldEvery; {
		check(t, p.wait(time.Hour))
	}
}

func TestATurnAllocatesNothing(t *testing.T) {
	p := openPoller(t)
	allocations := testing.AllocsPerRun(200, func() {
		p.wake()
		for _, timeout := range []time.Duration{time.Hour, 0, 0, 0, time.Microsecond} {
			check(t, p.wait(timeout))
			p.dispatch()
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestABusyCoreLetsOtherSocketsBeServed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p := openPoller(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	var served atomic.Bool
	go func() {
		if conn, err := listener.Accept(); err == nil {
			served.Store(conn.Close() == nil)
		}
	}()
	go func() {
		if conn, err := net.Dial("tcp", listener.Addr().String()); err == nil {
			conn.Close()
		}
	}()
	for began := time.Now(); !served.Load(); {
		check(t, p.wait(0))
		if time.Since(began) > patience {
			t.Fatal("the other goroutines never ran")
		}
	}
}

func TestAPausedSocketThatHangsUpDoesNotSpin(t *testing.T) {
	p := openPoller(t)
	s, farEnd := socketPair(t, p)
	s.PauseReads(true)
	check(t, unix.Close(farEnd))
	if count := wakings(t, p, 100*time.Millisecond); count > 5 || s.state != serving {
		t.Errorf("the poller woke %d times and the socket is in state %d", count, s.state)
	}
}

func TestAnEventDoesNotReachTheNextOwnerOfItsDescriptor(t *testing.T) {
	p := openPoller(t)
	old, farEnd := socketPair(t, p)
	check(t, unix.Close(farEnd))
	for p.ready == 0 || p.events[0].Fd != old.fd {
		check(t, p.wait(patience))
	}
	p.remove(old)

	heir, farEnd := socketPair(t, p)
	if heir.fd != old.fd {
		t.Fatalf("descriptor %d was not reused", old.fd)
	}
	heir.Close()
	check(t, unix.Close(farEnd))
	if p.dispatch(); heir.state != lingering {
		t.Error("the new socket was served for the old one's event")
	}
}

func TestAnIdleClientCostsLittle(t *testing.T) {
	if size := unsafe.Sizeof(socket{}); size > 48 {
		t.Errorf("a socket takes %d bytes", size)
	}
	f := newFixture(t, "127.0.0.1:0")
	const clients = 200
	before := runtime.NumGoroutine()
	for range clients {
		connect(t, "tcp", f.Addrs()[0].String())
	}
	if more := runtime.NumGoroutine() - before; more > clients/10 {
		t.Errorf("%d clients took %d goroutines", clients, more)
	}
	f.onCore(func() {
		last := f.poller.sockets[len(f.poller.sockets)-1]
		if on, err := unix.GetsockoptInt(int(last.fd), unix.IPPROTO_TCP, unix.TCP_NODELAY); on == 0 {
			t.Errorf("TCP_NODELAY is off: %v", err)
		}
		if limit, err := unix.GetsockoptInt(int(last.fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT); limit != maxUnsentBytes {
			t.Errorf("the kernel may queue %d bytes: %v", limit, err)
		}
	})
}

// With one descriptor left there is none to detach a socket with.
func TestAPlainSocketCanBeAStream(t *testing.T) {
	f := newFixture(t, "127.0.0.1:0")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	service := f.ports[0].service.Load()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			f.descriptors.Add(1)
			f.arrive(service.ctx, newStream(conn, service))
		}
	}()
	client := connect(t, "tcp", listener.Addr().String())
	client.exchange([]byte{0xc0, 0}, nil)
	check(t, client.Conn.(*net.TCPConn).CloseWrite())
	if last, err := io.ReadAll(client); string(last) != "\xd0\x00" {
		t.Errorf("the answer to the last packet was % x: %v", last, err)
	}
	f.eventually("the socket to be released", func() bool { return f.descriptors.Load() == 0 })
}
