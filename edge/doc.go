// Package edge is the face of Limpet's MQTT broker. It names what other packages
// may use of edge/internal/core, the state machine, where each name is documented.
//
// One goroutine, the core, owns all of the broker's state and never blocks. A driver
// (package transport, or Broker.Serve) runs it in turns, and is the only user of
// Conn. Every method that takes a context, and all of a Client's, may be called from
// any other goroutine while a driver runs.
package edge
