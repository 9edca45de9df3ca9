// Package bridge forwards messages between the broker and upstream brokers,
// over links that are slow, metered and often down.
//
// Settings are compiled into a plan. A bridge keeps no queue of its own, only a
// spool of sessions in the broker. An uplink dials the plan's endpoints for as
// long as the bridge runs, and gives each connection to a link. One goroutine
// owns a link's state and never waits for the network; beside it run a reader,
// a writer, and an inbox that waits for the local disk. What is learned from
// failed connections (the back-off, which message is poison) belongs to the uplink.
package bridge
