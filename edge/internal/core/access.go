package core

import "errors"

// The ways in which a Gate refuses a login.
var (
	ErrBadCredentials = errors.New("bad user name or password")
	ErrNotAuthorized  = errors.New("not authorized")
)

// A Gate decides who may connect through one listener. It never changes: a
// reload brings a new one.
type Gate interface {
	// Admit checks a login. If the login has a password, it is called away from
	// the core, a few at a time, and may be slow. Otherwise it must be quick.
	Admit(Login) (Pass, error)
	// Renew checks, quickly, whether a pass from an earlier gate still holds,
	// and returns it with today's access.
	Renew(Pass) (Pass, error)
	// Access returns, quickly, the rights that a client would have today if it
	// were admitted.
	Access(Pass) Access
}

// Login is what a connecting client presents.
type Login struct {
	ClientID    string
	User        string
	HasUser     bool
	Password    []byte
	HasPassword bool
	// CertName is the name in the client's verified TLS certificate, if any.
	CertName string
}

// Proof is how a client showed that it is the user that it claims to be.
type Proof uint8

// The kinds of proof. Their numbers are stored.
const (
	NoProof Proof = iota
	ByPassword
	ByCertificate
)

func (p Proof) String() string { return [...]string{"anonymous", "password", "certificate"}[p] }

// Pass is an admitted client's identity and rights.
type Pass struct {
	ClientID string
	// User is only a claim when Proof is NoProof.
	User  string
	Proof Proof
	// Stamp is the gate's own note of the credential, by which Renew tells that
	// it has changed.
	Stamp uint64
	// Access is nil for a client that may do anything.
	Access Access
}

// Access is one client's rights. Its methods run on the core for every
// message, so they neither block nor allocate.
type Access interface {
	MayPublish(topic []byte) bool
	MayReceive(topic []byte) bool
	// MaySubscribe gets the filter without any $share/NAME/ prefix.
	MaySubscribe(filter string) bool
}

// Anyone is the Gate that admits every client with every right.
type Anyone struct{}

// Admit implements Gate.
func (Anyone) Admit(login Login) (Pass, error) {
	return Pass{ClientID: login.ClientID, User: login.User}, nil
}

// Renew implements Gate.
func (Anyone) Renew(pass Pass) (Pass, error) {
	pass.Access = nil
	return pass, nil
}

// Access implements Gate.
func (Anyone) Access(Pass) Access { return nil }
