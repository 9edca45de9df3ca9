// Package edge is Limpet's MQTT broker.
//
// One goroutine, the core, owns all of its state and never blocks. A driver
// (package transport, or Serve) runs the core in turns:
//
//	BeginTurn   read the clock; run what other goroutines have posted
//	Receive...  parse all that the sockets have, and route it
//	EndTurn     deliver, answer, write once to each socket, start a commit
//
// The disk and password hashing work beside the core and post their results.
// Bridges and serial ports are in-process Clients. Methods that take a context
// may be called from any goroutine, while a driver runs.
package edge
