package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

type (
	// An Importer adds another broker's state to this one's.
	Importer = core.Importer
	// Origin is the client that a session or a message came from.
	Origin = core.Origin
	// Copy says how one session is to get a message.
	Copy = core.Copy
)
