// Package auth decides who may connect and what they may publish and receive,
// from password and ACL files in Mosquitto's formats.
//
// Nothing here changes once it is parsed, so all of it is safe for concurrent use.
package auth

import "github.com/limpet-mqtt/limpet/edge"

// Policy is the [edge.Gate] of one listener. The zero value admits nobody.
type Policy struct {
	// Passwords, if not nil, must confirm every user name that a client gives.
	Passwords *Passwords
	// ACL is nil if admitted clients may do anything.
	ACL            *ACL
	AllowAnonymous bool
	// UserFromCert makes the name in a client's certificate its user name, and
	// the only way in.
	UserFromCert bool
}

// AdmitsNobody reports whether every possible login would be refused.
func (p Policy) AdmitsNobody() bool {
	return !p.AllowAnonymous && !p.UserFromCert && (p.Passwords == nil || p.Passwords.Len() == 0)
}

// Admit implements [edge.Gate].
func (p Policy) Admit(login edge.Login) (edge.Pass, error) {
	pass := edge.Pass{ClientID: login.ClientID, User: login.User}
	switch {
	case p.UserFromCert:
		pass.User, pass.Proof = login.CertName, edge.ByCertificate
	case p.Passwords != nil && login.User != "": // Some devices send an empty name for none.
		if !login.HasPassword || !p.Passwords.verify(login.User, login.Password) {
			return edge.Pass{}, edge.ErrBadCredentials
		}
		pass.Proof = edge.ByPassword
		pass.Stamp, _ = p.Passwords.stamp(login.User)
	}
	return p.Renew(pass)
}

// Renew implements [edge.Gate]. A pass holds if the login that earned it would
// earn the same today.
func (p Policy) Renew(pass edge.Pass) (edge.Pass, error) {
	if err := p.check(pass); err != nil {
		return edge.Pass{}, err
	}
	pass.Access = p.Access(pass)
	return pass, nil
}

// Access implements [edge.Gate].
func (p Policy) Access(pass edge.Pass) edge.Access {
	if p.ACL == nil {
		return nil
	}
	who := identity{clientID: pass.ClientID}
	if pass.Proof != edge.NoProof {
		who.user = pass.User
	}
	return p.ACL.access(who)
}

func (p Policy) check(pass edge.Pass) error {
	switch {
	case p.UserFromCert:
		if pass.Proof == edge.ByCertificate && pass.User != "" {
			return nil
		}
	case p.Passwords != nil && pass.User != "":
		if stamp, known := p.Passwords.stamp(pass.User); known && stamp == pass.Stamp && pass.Proof == edge.ByPassword {
			return nil
		}
		return edge.ErrBadCredentials
	case p.AllowAnonymous && pass.Proof == edge.NoProof:
		return nil
	}
	return edge.ErrNotAuthorized
}
