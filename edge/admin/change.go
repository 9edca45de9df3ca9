package admin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

// Change is new Settings that are ready to take effect.
type Change struct {
	server   *Server
	settings Settings
	listener net.Listener // if the address is new
	// displaced is the door that had to give up its port to listener.
	displaced *door
	settled   bool
}

// Prepare binds a new address, which is the only step that can fail.
func (s *Server) Prepare(settings Settings) (*Change, error) {
	c := &Change{server: s, settings: settings}
	if settings.Address == "" || s.web != nil && s.web.address == settings.Address {
		return c, nil
	}
	var err error
	c.listener, err = listenTCP(settings.Address)
	if errors.Is(err, syscall.EADDRINUSE) && s.web != nil && portOf(s.web.Addr().String()) == portOf(settings.Address) {
		// As from 127.0.0.1:P to 0.0.0.0:P. Connections that are open stay so.
		c.displaced = s.web
		c.displaced.Close()
		c.listener, err = listenTCP(settings.Address)
	}
	if err != nil {
		c.Abort()
		return nil, explainBind(settings.Address, err)
	}
	return c, nil
}

// Commit puts the settings in force, and reads the tokens again.
func (c *Change) Commit() {
	s, settings := c.server, c.settings
	c.settled = true
	if s.socket == nil {
		s.openSocket()
	}
	if s.web != nil && s.web.address != settings.Address {
		s.retire(s.web)
		s.web = nil
	}
	switch {
	case c.listener != nil:
		s.setAccess(s.newAccess(settings, c.listener.Addr()))
		s.web = s.openDoor(c.listener, settings.Address, settings.TLS, s.serveWeb)
		s.log.Info("serving the console; 'limpet login' prints a link", "url", s.URL())
		if ip := c.listener.Addr().(*net.TCPAddr).IP; !ip.IsLoopback() && settings.TLS == nil {
			s.log.Warn("admin.address is not loopback and has no cert_file, so tokens cross the network in the clear")
		}
	case s.web != nil:
		s.setAccess(s.newAccess(settings, s.web.Addr()))
		if old := s.web.tls.Swap(settings.TLS); (old == nil) != (settings.TLS == nil) {
			s.web.server.SetKeepAlivesEnabled(false) // Closes the idle connections of the old kind.
			s.web.server.SetKeepAlivesEnabled(true)
		}
	default:
		s.setAccess(nil)
	}
}

// Abort undoes Prepare. After Commit it does nothing.
func (c *Change) Abort() {
	if c.settled {
		return
	}
	c.settled = true
	if c.listener != nil {
		c.listener.Close()
	}
	if s, old := c.server, c.displaced; old != nil {
		s.retire(old)
		s.web = nil
		if listener, err := listenTCP(old.Addr().String()); err != nil {
			s.log.Error("the console has lost its address until the next reload", "cause", explainBind(old.address, err))
		} else {
			s.web = s.openDoor(listener, old.address, old.tls.Load(), s.serveWeb)
		}
	}
}

// listenTCP keeps 0.0.0.0 to IPv4, as the MQTT listeners do.
func listenTCP(address string) (net.Listener, error) {
	network := "tcp"
	if parsed, err := netip.ParseAddrPort(address); err == nil && parsed.Addr().Is4() {
		network = "tcp4"
	}
	return net.Listen(network, address)
}

func explainBind(address string, err error) error {
	fix := "check admin.address"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		fix = `stop the program that uses it (another limpet?), or set admin.address to another port or to ""`
	}
	return fmt.Errorf("cannot serve the console on %s: %w; %s", address, err, fix)
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
