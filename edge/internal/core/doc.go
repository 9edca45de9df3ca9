// Package core is the broker's state machine: sessions, routing, delivery and
// shared subscriptions.
package core
