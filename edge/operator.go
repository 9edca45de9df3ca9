package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// Alarm, and all else that an operator sees.
type (
	Alarm        = core.Alarm
	Stats        = core.Stats
	MessageStats = core.MessageStats
	MemoryStats  = core.MemoryStats
	StorageStats = core.StorageStats
	Counts       = core.Counts
	Drops        = core.Drops
	Histogram    = core.Histogram
	SessionInfo  = core.SessionInfo
	SessionQuery = core.SessionQuery
	SessionPage  = core.SessionPage
)

// ByClientID is the usual order of a list of sessions.
const ByClientID = core.ByClientID

// Scope, and the other parts of an operator's changes.
type (
	Scope  = core.Scope
	Edit   = core.Edit
	Count  = core.Count
	Pruned = core.Pruned
)

// Importer takes over from another broker.
type (
	Importer = core.Importer
	Origin   = core.Origin
	Copy     = core.Copy
)
