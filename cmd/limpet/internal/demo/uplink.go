package demo

import (
	"context"
	"io"
	"net"
	"sync"
)

// An uplink is a TCP relay that can be taken down, like a modem that has lost
// its signal while the cloud carries on.
type uplink struct {
	listener net.Listener
	target   string

	mu sync.Mutex
	// up is done while the link is down, and ends the connections made before.
	up  context.Context
	cut context.CancelFunc
}

func openUplink(target string) (*uplink, error) {
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return nil, err
	}
	u := &uplink{listener: listener, target: target}
	u.up, u.cut = context.WithCancel(context.Background())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go u.relay(conn)
		}
	}()
	return u, nil
}

func (u *uplink) address() string { return u.listener.Addr().String() }

func (u *uplink) relay(near net.Conn) {
	defer near.Close()
	ctx, hangUp := context.WithCancel(u.current())
	defer hangUp()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", u.target)
	if err != nil {
		return
	}
	defer far.Close()
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hangUp()
	}
	go carry(near, far)
	go carry(far, near)
	<-ctx.Done()
}

func (u *uplink) current() context.Context {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.up
}

func (u *uplink) isDown() bool { return u.current().Err() != nil }

func (u *uplink) toggle() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.up.Err() == nil {
		u.cut()
	} else {
		u.up, u.cut = context.WithCancel(context.Background())
	}
}

func (u *uplink) close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cut()
	return u.listener.Close()
}
