// Package core is the broker's state machine. docs/architecture.md follows a message
// through it. A driver runs it in turns:
//
//	BeginTurn   read the clock; run what other goroutines have posted
//	Receive...  parse all that the sockets have, and route it
//	EndTurn     deliver, answer, write once to each socket, start a commit
//
// The disk and password hashing work beside it and post their results.
//
// These hold at the end of every turn, and edge/simulation checks them:
//
//   - A message that was admitted is never taken back.
//   - A shared subscription owns a QoS 1 message until PUBACK, so losing a member
//     loses nothing.
//   - Each account of memory is within its bound, and none needs itself to drain.
package core
