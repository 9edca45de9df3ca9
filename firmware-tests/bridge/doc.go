// Package bridge tests the built binary's bridges against real upstreams on
// loopback: Mosquitto, other Limpets and a NATS cluster.
package bridge
