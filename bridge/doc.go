// Package bridge forwards messages between the broker and upstream brokers,
// over links that are slow, metered and often down.
//
// A bridge keeps no queue of its own. Its spool is a family of persistent
// in-process sessions, which are paused while the link is down:
//
//	$bridge/NAME               rules of priority 0
//	$bridge/NAME/priority-N    one for each further priority
//	$bridge/NAME/dead-letters  what the upstream will not take
//
// Settings are compiled into a plan. An uplink dials the plan's endpoints for
// as long as the bridge runs, and gives each connection to a link. One
// goroutine owns a link's state and never waits for the network; beside it run
// a reader, a writer, and an inbox that waits for the local disk. What is
// learned from failed connections (the back-off, the trial of a message that
// seems to cause them) belongs to the uplink.
package bridge
