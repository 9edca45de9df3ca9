package core

import "errors"

// The ways in which an Authenticator refuses a login.
var (
	ErrBadCredentials = errors.New("bad user name or password")
	ErrNotAuthorized  = errors.New("not authorized")
)

// An Authenticator decides who may connect through one listener. It never changes: a
// reload brings a new one.
type Authenticator interface {
	// Admit checks a login. If the login has a password, it is called away from
	// the core, a few at a time, and may be slow. Otherwise it must be quick.
	Admit(Login) (Principal, error)
	// Renew checks, quickly, whether a principal from an earlier authenticator still holds,
	// and returns it with today's access.
	Renew(Principal) (Principal, error)
	// Access returns, quickly, the rights that a client would have today if it
	// were admitted.
	Access(Principal) Access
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

// AuthMethod is how a client showed that it is the user that it claims to be.
type AuthMethod uint8

// The kinds of proof. Their numbers are stored.
const (
	Anonymous AuthMethod = iota
	ByPassword
	ByCertificate
)

func (p AuthMethod) String() string { return [...]string{"anonymous", "password", "certificate"}[p] }

// Principal is an admitted client's identity and rights.
type Principal struct {
	ClientID string
	// User is only a claim when AuthMethod is Anonymous.
	User       string
	AuthMethod AuthMethod
	// Stamp is the authenticator's own note of the credential, by which Renew tells that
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
	// MayReceiveQueued is asked as a message leaves a queue. It allows at least
	// what MayReceive does.
	MayReceiveQueued(topic []byte) bool
	// MaySubscribe gets the filter without any $share/NAME/ prefix.
	MaySubscribe(filter string) bool
	// MayReceiveSome is stricter. It is asked for an operator, so it may allocate.
	MayReceiveSome(filter string) bool
}
