package bridge

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// hopProperty names a Limpet that a message has left. No Local stops an echo
// on one connection, but not a loop through two bridges that point at each
// other, so bridges with a peer mark what they carry.
const hopProperty = "limpet-via"

// markHop returns a message's properties with node added to its hops.
func (p *plan) markHop(properties []byte, node string) []byte {
	if p.Peer == "" {
		return properties
	}
	return mqtt.AppendUserProperty(slices.Clip(properties), hopProperty, node)
}

// hasLeft reports whether a message has been on a node before.
func (p *plan) hasLeft(encoded []byte, node string) bool {
	if p.Peer == "" {
		return false
	}
	properties, _ := mqtt.ParseProperties(encoded) // they were checked on arrival
	return slices.Contains(properties.User, mqtt.UserProperty{Key: hopProperty, Value: node})
}
