package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

type (
	// Broker is an MQTT broker with its store.
	Broker = core.Broker
	// Options is what Open needs.
	Options = core.Options
	// Alarm is something that needs an operator's attention.
	Alarm = core.Alarm
	// Conn is a network client's connection.
	Conn = core.Conn
	// Transport is a connection's socket as the core sees it.
	Transport = core.Transport
	// A Prompter is a Transport that can tell its client that bytes have arrived, without sending any.
	Prompter = core.Prompter
	// Peer is what the transport knows about a client.
	Peer = core.Peer
)

// Open and DefaultSettings start one.
var (
	Open            = core.Open
	DefaultSettings = core.DefaultSettings
)

type (
	// Settings is all that can be configured about a Broker.
	Settings = core.Settings
	// StorageSettings says where and how eagerly data reaches the disk.
	StorageSettings = core.StorageSettings
	// SessionSettings bounds what a session may keep.
	SessionSettings = core.SessionSettings
	// Profile overrides SessionSettings for the sessions that it matches.
	Profile = core.Profile
	// TopicRule overrides how messages on matching topics are kept.
	TopicRule = core.TopicRule
	// Limits bounds what clients can make the broker hold.
	Limits = core.Limits
	// Durability is what an acknowledgement promises.
	Durability = core.Durability
	// WhenFull is what gives way when a queue is at its limit.
	WhenFull = core.WhenFull
	// Kind is what a session stands for.
	Kind = core.Kind
)

// Their special values, and those of Durability, WhenFull and Kind.
const (
	Never         = core.Never
	Unlimited     = core.Unlimited
	Auto          = core.Auto
	AutoMemoryMax = core.AutoMemoryMax
	Sync          = core.Sync
	Async         = core.Async
	Memory        = core.Memory
	DropOldest    = core.DropOldest
	DropNewest    = core.DropNewest
	Reject        = core.Reject
	Application   = core.Application
	Bridge        = core.Bridge
	Serial        = core.Serial
)

type (
	// An Authenticator decides who may connect through one listener.
	Authenticator = core.Authenticator
	// Login is what a connecting client presents.
	Login = core.Login
	// Principal is an admitted client's identity and rights.
	Principal = core.Principal
	// AuthMethod is how a client showed that it is the user that it claims to be.
	AuthMethod = core.AuthMethod
	// Access is one client's rights.
	Access = core.Access
)

// The values of AuthMethod.
const (
	Anonymous     = core.Anonymous
	ByPassword    = core.ByPassword
	ByCertificate = core.ByCertificate
)

// Why a request or a login fails.
var (
	ErrLocked         = core.ErrLocked
	ErrClosed         = core.ErrClosed
	ErrNoRoom         = core.ErrNoRoom
	ErrStorage        = core.ErrStorage
	ErrInvalid        = core.ErrInvalid
	ErrNotFound       = core.ErrNotFound
	ErrConflict       = core.ErrConflict
	ErrBadCredentials = core.ErrBadCredentials
	ErrNotAuthorized  = core.ErrNotAuthorized
)
