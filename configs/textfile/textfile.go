// Package textfile has moved to edge/textfile.
package textfile

import "github.com/limpet-mqtt/limpet/edge/textfile"

// As in edge/textfile.
var (
	Read      = textfile.Read
	ReadBytes = textfile.ReadBytes
	Decode    = textfile.Decode
	DecodePEM = textfile.DecodePEM
)
