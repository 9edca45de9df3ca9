package edge

import "github.com/limpet-mqtt/limpet/edge/internal/core"

// Claim is the core's, which documents it.
type Claim = core.Claim
