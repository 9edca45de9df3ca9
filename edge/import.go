package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// The core's types for taking over from another broker, which it documents.
type (
	Importer = core.Importer
	Origin   = core.Origin
	Copy     = core.Copy
)
