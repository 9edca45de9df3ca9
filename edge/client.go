package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// Client is a client inside this process, such as a bridge or a serial port.
type (
	Client        = core.Client
	ClientOptions = core.ClientOptions
	Message       = core.Message
	Subscription  = core.Subscription
	Delivery      = core.Delivery
	Claim         = core.Claim
	Backlog       = core.Backlog
	DropReason    = core.DropReason
)

// Exclude is the ID of a subscription that keeps what it matches from a Client.
const Exclude = core.Exclude

// Why a Client may discard a message, and how many reasons there are in all.
const (
	DropExpired    = core.DropExpired
	DropSlowReader = core.DropSlowReader
	DropOffline    = core.DropOffline
	DropDenied     = core.DropDenied
	DropTooLarge   = core.DropTooLarge
	DropPurged     = core.DropPurged
	DropDamaged    = core.DropDamaged
	DropNoRule     = core.DropNoRule
	DropReasons    = core.DropReasons
)
