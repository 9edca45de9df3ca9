package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

type (
	// Alarm is something that needs an operator's attention.
	Alarm = core.Alarm
	// Stats is the broker's figures.
	Stats = core.Stats
	// MessageStats counts traffic.
	MessageStats = core.MessageStats
	// MemoryStats is the budget of Limits.MaxMemory.
	MemoryStats = core.MemoryStats
	// StorageStats is the store as $SYS/limpet/storage shows it.
	StorageStats = core.StorageStats
	// Counts is a number of PUBLISH packets.
	Counts = core.Counts
	// Drops counts discards by the name of their reason.
	Drops = core.Drops
	// Histogram counts values by powers of two.
	Histogram = core.Histogram
	// SessionInfo is a session as an operator sees it.
	SessionInfo = core.SessionInfo
	// SessionQuery picks and orders sessions.
	SessionQuery = core.SessionQuery
	// SessionPage is part of the answer to a SessionQuery.
	SessionPage = core.SessionPage
)

// ByClientID is the usual order of a list of sessions.
const ByClientID = core.ByClientID

type (
	// Scope makes a change that destroys things a preview, or confines it to what a preview showed.
	Scope = core.Scope
	// Edit is how a subscription may touch those that the session has.
	Edit = core.Edit
	// Count is how much a change has destroyed, or would.
	Count = core.Count
	// Pruned is what Prune removed, or would.
	Pruned = core.Pruned
)

type (
	// An Importer adds another broker's state to this one's.
	Importer = core.Importer
	// Origin is the client that a session or a message came from.
	Origin = core.Origin
	// Copy says how one session is to get a message.
	Copy = core.Copy
)
