package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// Broker, and what a network driver needs to serve it.
type (
	Broker    = core.Broker
	Options   = core.Options
	Conn      = core.Conn
	Transport = core.Transport
	Prompter  = core.Prompter
	Peer      = core.Peer
)

// Open and DefaultSettings start one.
var (
	Open            = core.Open
	DefaultSettings = core.DefaultSettings
)

// Settings and its parts.
type (
	Settings        = core.Settings
	StorageSettings = core.StorageSettings
	SessionSettings = core.SessionSettings
	Profile         = core.Profile
	TopicRule       = core.TopicRule
	Limits          = core.Limits
	Durability      = core.Durability
	WhenFull        = core.WhenFull
	Kind            = core.Kind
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

// Authenticator decides who may connect, and with what rights.
type (
	Authenticator = core.Authenticator
	Login         = core.Login
	Principal     = core.Principal
	AuthMethod    = core.AuthMethod
	Access        = core.Access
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
