// Package store keeps sessions, their queues and retained values in a
// write-ahead log. docs/storage.md lists the files. A frame's mark is the next
// message's sequence number, and its data a run of the records in record.go.
//
// A Store belongs to the broker's core goroutine and never blocks it. It has at
// most three jobs running beside it: one commit, one read of backlog, and one
// piece of maintenance (a checkpoint, a compaction or a deletion).
//
// A message that must survive a power cut is "durable", and goes through these
// states:
//
//	pending  ->  committing  ->  on disk  ->  dead, once every queue has passed it
//	   |
//	   +->  left out, if all its queues consume it before a commit takes it
//
// Commits take pending messages strictly in sequence order, so one number, the
// mark, separates what a commit has taken from what is still pending, and a
// queue needs no more than a read position for all that waits on disk. Messages
// that need not survive are "volatile": they live in their queues' memory only.
//
// A small commit goes to the log's journal. To readers the journal is the last
// frame of the newest segment, which is where packing will put what is left of it.
package store
