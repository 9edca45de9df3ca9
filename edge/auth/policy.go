// Package auth decides who may connect and what they may publish and receive,
// from password and ACL files in Mosquitto's formats.
//
// Nothing here changes once it is parsed, so all of it is safe for concurrent use.
package auth

import "github.com/limpet-mqtt/limpet/edge"

// Policy is the [edge.Authenticator] of one listener. The zero value admits nobody.
type Policy struct {
	// Passwords, if not nil, must confirm every user name that a client gives.
	Passwords *Passwords
	// ACL is nil if admitted clients may do anything.
	ACL *ACL
	// EarlierACLs still count for the messages that are queued. A nil one allows all.
	EarlierACLs    []*ACL
	AllowAnonymous bool
	// UserFromCert makes the name in a client's certificate its user name, and
	// the only way in.
	UserFromCert bool
}

// AdmitsNobody reports whether every possible login would be refused.
func (p Policy) AdmitsNobody() bool {
	return !p.AllowAnonymous && !p.UserFromCert && (p.Passwords == nil || len(p.Passwords.accounts) == 0)
}

// Admit implements [edge.Authenticator].
func (p Policy) Admit(login edge.Login) (edge.Principal, error) {
	pass := edge.Principal{ClientID: login.ClientID, User: login.User}
	switch {
	case p.UserFromCert:
		pass.User, pass.AuthMethod = login.CertName, edge.ByCertificate
	case p.Passwords != nil && login.User != "": // Some devices send an empty name for none.
		if !login.HasPassword || !p.Passwords.verify(login.User, login.Password) {
			return edge.Principal{}, edge.ErrBadCredentials
		}
		pass.AuthMethod = edge.ByPassword
		pass.Stamp, _ = p.Passwords.stamp(login.User)
	}
	return p.Renew(pass)
}

// Renew implements [edge.Authenticator]. A pass holds if the login that earned it would
// earn the same today.
func (p Policy) Renew(pass edge.Principal) (edge.Principal, error) {
	holds, refusal := p.AllowAnonymous && pass.AuthMethod == edge.Anonymous, edge.ErrNotAuthorized
	switch {
	case p.UserFromCert:
		holds = pass.AuthMethod == edge.ByCertificate && pass.User != ""
	case p.Passwords != nil && pass.User != "":
		stamp, known := p.Passwords.stamp(pass.User)
		holds, refusal = pass.AuthMethod == edge.ByPassword && known && stamp == pass.Stamp, edge.ErrBadCredentials
	}
	if !holds {
		return edge.Principal{}, refusal
	}
	pass.Access = p.Access(pass)
	return pass, nil
}

// Access implements [edge.Authenticator].
func (p Policy) Access(pass edge.Principal) edge.Access {
	if p.ACL == nil {
		return nil
	}
	who := identity{clientID: pass.ClientID}
	if pass.AuthMethod != edge.Anonymous {
		who.user = pass.User
	}
	if len(p.EarlierACLs) == 0 {
		return p.ACL.access(who)
	}
	c := queuedAccess{p.ACL.access(who), make([]*access, len(p.EarlierACLs))}
	for i, acl := range p.EarlierACLs {
		if acl != nil {
			c.earlier[i] = acl.access(who)
		}
	}
	return c
}
