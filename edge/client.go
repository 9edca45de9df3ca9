package edge

import (
	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
)

type (
	// Client is a session's client inside this process.
	Client = core.Client
	// ClientOptions describes an in-process client.
	ClientOptions = core.ClientOptions
	// Message is what an in-process client publishes and receives.
	Message = core.Message
	// Subscription is a topic filter with its options.
	Subscription = core.Subscription
	// Delivery is a message for a Client, which owns its slices.
	Delivery = core.Delivery
	// A Claim stands for a delivery, without its message.
	Claim = core.Claim
	// Backlog is what a session has yet to acknowledge, and what it will never get.
	Backlog = core.Backlog
	// DropReason is why a message was discarded.
	DropReason = store.DropReason
)

// Exclude is the ID of a subscription that keeps what it matches from a Client.
const Exclude = core.Exclude

// Why a Client may discard a message.
const (
	DropExpired    = store.DropExpired
	DropSlowReader = store.DropSlowReader
	DropOffline    = store.DropOffline
	DropDenied     = store.DropDenied
	DropTooLarge   = store.DropTooLarge
	DropPurged     = store.DropPurged
	DropNoRule     = store.DropNoRule
)
