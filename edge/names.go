package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// The core's types, which it documents.
type (
	Authenticator   = core.Authenticator
	Login           = core.Login
	AuthMethod      = core.AuthMethod
	Principal       = core.Principal
	Access          = core.Access
	Anyone          = core.Anyone
	Audit           = core.Audit
	Options         = core.Options
	Broker          = core.Broker
	Message         = core.Message
	ClientOptions   = core.ClientOptions
	Client          = core.Client
	DropReason      = core.DropReason
	Delivery        = core.Delivery
	Backlog         = core.Backlog
	Transport       = core.Transport
	Prompter        = core.Prompter
	Peer            = core.Peer
	Conn            = core.Conn
	SessionInfo     = core.SessionInfo
	SessionQuery    = core.SessionQuery
	SortKey         = core.SortKey
	SessionPage     = core.SessionPage
	Action          = core.Action
	Pruned          = core.Pruned
	Scope           = core.Scope
	Count           = core.Count
	Edit            = core.Edit
	Settings        = core.Settings
	StorageSettings = core.StorageSettings
	SessionSettings = core.SessionSettings
	Profile         = core.Profile
	TopicRule       = core.TopicRule
	Limits          = core.Limits
	Durability      = core.Durability
	WhenFull        = core.WhenFull
	Kind            = core.Kind
	Stats           = core.Stats
	ClientStats     = core.ClientStats
	MessageStats    = core.MessageStats
	Counts          = core.Counts
	Drops           = core.Drops
	BacklogStats    = core.BacklogStats
	RetainedStats   = core.RetainedStats
	MemoryStats     = core.MemoryStats
	Histogram       = core.Histogram
	StorageStats    = core.StorageStats
	Alarm           = core.Alarm
	Subscription    = core.Subscription
)

// The core's constants, which it documents.
const (
	Anonymous        = core.Anonymous
	ByPassword       = core.ByPassword
	ByCertificate    = core.ByCertificate
	DropQueueFull    = core.DropQueueFull
	DropStoreFull    = core.DropStoreFull
	DropExpired      = core.DropExpired
	DropSlowReader   = core.DropSlowReader
	DropOffline      = core.DropOffline
	DropDenied       = core.DropDenied
	DropTooLarge     = core.DropTooLarge
	DropPurged       = core.DropPurged
	DropDamaged      = core.DropDamaged
	DropNoRule       = core.DropNoRule
	ByClientID       = core.ByClientID
	ByQueuedMessages = core.ByQueuedMessages
	ByQueuedBytes    = core.ByQueuedBytes
	ByOldestAge      = core.ByOldestAge
	ByLastSeen       = core.ByLastSeen
	ByReceived       = core.ByReceived
	BySent           = core.BySent
	ByDropped        = core.ByDropped
	ActionDisconnect = core.ActionDisconnect
	ActionRemove     = core.ActionRemove
	ActionPurge      = core.ActionPurge
	ActionSubscribe  = core.ActionSubscribe
	ActionReset      = core.ActionReset
	Never            = core.Never
	Unlimited        = core.Unlimited
	Auto             = core.Auto
	AutoMemoryMax    = core.AutoMemoryMax
	Exclude          = core.Exclude
	Sync             = core.Sync
	Async            = core.Async
	Memory           = core.Memory
	DropOldest       = core.DropOldest
	DropNewest       = core.DropNewest
	Reject           = core.Reject
	Device           = core.Device
	Application      = core.Application
	Bridge           = core.Bridge
	Serial           = core.Serial
	SharedGroup      = core.SharedGroup
	DropReasons      = core.DropReasons
)

// The core's errors and functions, which it documents.
var (
	ErrBadCredentials = core.ErrBadCredentials
	ErrNotAuthorized  = core.ErrNotAuthorized
	ErrLocked         = core.ErrLocked
	ErrClosed         = core.ErrClosed
	ErrNoRoom         = core.ErrNoRoom
	ErrStorage        = core.ErrStorage
	ErrInvalid        = core.ErrInvalid
	ErrNotFound       = core.ErrNotFound
	ErrConflict       = core.ErrConflict
	Open              = core.Open
	DefaultSettings   = core.DefaultSettings
)
