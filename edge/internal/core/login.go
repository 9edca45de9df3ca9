package core

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// logins is the line for password checks, which run beside the core. Each
// connection has at most one in it.
type logins struct {
	line    memory.Ring[*Conn]
	running int
	epoch   uint64 // counts changes of the authenticators
}

type login struct {
	Login
	done      bool
	epoch     uint64
	principal Principal
	err       error
}

// authenticate returns the verdict on a CONNECT, or nil while it is pending.
func (c *Conn) authenticate(p *mqtt.Connect) *login {
	b := c.broker
	if c.login != nil && c.login.epoch == b.logins.epoch {
		return c.login
	}
	l := &login{epoch: b.logins.epoch, Login: Login{
		ClientID: p.ClientID, User: p.User, HasUser: p.HasUser, HasPassword: p.HasPassword, CertName: c.peer.CertName,
	}}
	if c.login = l; !p.HasPassword {
		l.check(c.authenticator())
		l.done = true
		return l
	}
	l.Password = bytes.Clone(p.Password)
	b.budget.State.Charge(l.bytes())
	b.logins.line.Push(c)
	b.startLogins()
	return nil
}

func (l *login) bytes() int64 { return int64(len(l.ClientID) + len(l.User) + len(l.Password)) }

func (c *Conn) authenticator() Authenticator {
	return c.broker.settings.Authenticators[c.peer.Listener]
}

func (l *login) check(authenticator Authenticator) {
	if l.err = ErrNotAuthorized; authenticator != nil {
		l.principal, l.err = authenticator.Admit(l.Login)
	}
}

func (b *Broker) startLogins() {
	// One processor stays free for the core.
	for b.logins.running < max(1, runtime.GOMAXPROCS(0)-1) && b.logins.line.Len() > 0 {
		c := b.logins.line.Pop()
		l, authenticator := c.login, c.authenticator()
		if c.state == closed {
			b.budget.State.Charge(-l.bytes())
			continue
		}
		l.epoch = b.logins.epoch
		b.logins.running++
		b.env.Go(func() { l.check(authenticator) }, func() {
			b.logins.running--
			b.budget.State.Charge(-l.bytes())
			l.done = true
			c.resume()
			b.startLogins()
		})
	}
}

// renewPrincipal holds a client to its listener's present authenticator.
func (c *Conn) renewPrincipal() {
	if c.session == nil || c.state == closed {
		return
	}
	principal, err := c.broker.renew(c.session.Listener, c.principal)
	if err != nil {
		// A client whose listener merely closed has not lost its right to a will.
		if c.broker.settings.Authenticators[c.session.Listener] != nil {
			c.session.cancelWill()
		}
		c.disconnect(mqtt.NotAuthorized, "the new config no longer admits it")
		return
	}
	c.principal, c.session.access = principal, principal.Access
	if s := c.session; s.WillArmed && !MayPublish(principal.Access, s.Will.Topic) {
		s.cancelWill()
	}
}

func (b *Broker) renew(listener string, principal Principal) (Principal, error) {
	if authenticator := b.settings.Authenticators[listener]; authenticator != nil {
		return authenticator.Renew(principal)
	}
	return Principal{}, ErrNotAuthorized
}

// mayRead holds an offline session to its rights too, so that nobody can fill the
// store through a subscription that was revoked.
func (s *Session) mayRead(topic []byte) bool {
	if s.group != nil {
		return slices.ContainsFunc(s.group.members, func(m *subscription) bool { return m.session.mayRead(topic) })
	}
	return s.access == nil || s.access.MayReceive(topic)
}

// mayReadQueued is mayRead for a message that a client's session has queued.
func (s *Session) mayReadQueued(topic []byte) bool {
	return s.access == nil || s.access.MayReceiveQueued(topic)
}

// mayRead is for a message that the member's group has queued. Earlier rights count
// only if no member has the right today, or they would let it have new messages.
func (member *subscription) mayRead(topic []byte) bool {
	s := member.session
	return s.mayRead(topic) || s.mayReadQueued(topic) && !member.group.session.mayRead(topic)
}

// renewAccess gives an offline session today's rights on its last listener. If that
// is gone, it keeps what it has, and its next connection decides.
func (s *Session) renewAccess() {
	if authenticator := s.broker.settings.Authenticators[s.Listener]; authenticator != nil && s.conn == nil && !s.Internal() {
		s.access = authenticator.Access(principalOf(s.ClientID, s.User, s.AuthMethod))
	}
}

func principalOf(clientID, user string, method byte) Principal {
	return Principal{ClientID: clientID, User: user, AuthMethod: AuthMethod(method)}
}

// authorOf is nil for a client that came by no listener, or by one that the disk
// did not record.
func authorOf(who *store.Identity) *store.Author {
	switch {
	case who.Listener == "":
		return nil
	case AuthMethod(who.AuthMethod) == Anonymous:
		return &store.Author{Listener: who.Listener}
	default:
		return &store.Author{Listener: who.Listener, User: who.User, AuthMethod: who.AuthMethod}
	}
}

// mayStillPublish holds what a client left behind, a will or a retained value, to
// today's rights on its listener. If that is gone, any other will do.
func (b *Broker) mayStillPublish(clientID string, author *store.Author, topic []byte) bool {
	if author == nil {
		return true
	}
	principal := principalOf(clientID, author.User, author.AuthMethod)
	if authenticator := b.settings.Authenticators[author.Listener]; authenticator != nil {
		return MayPublish(authenticator.Access(principal), topic)
	}
	for _, authenticator := range b.settings.Authenticators {
		if MayPublish(authenticator.Access(principal), topic) {
			return true
		}
	}
	return false
}
