// Package wal is a durable log of checksummed, compressed frames. A [Log]
// appends them, a [Reader] streams them back and steps over damage, and a
// [File] writes a standalone set of them atomically.
//
// # Format, version 1
//
// A log is a directory of segments, each named for the index of its first frame
// in 20 decimal digits. A segment or a File is a run of frames with nothing
// before, between or after them:
//
//	+--------+-------+-------+-------+------+--------+-------+------+--------+------+
//	| length | magic | codec | index | mark | stored | plain | data | header | data |
//	|        | B7 4C |       |       |      | bytes  | bytes | CRC  | CRC    |      |
//	+--------+-------+-------+-------+------+--------+-------+------+--------+------+
//	 uvarint  2       1       uvarint uvarint uvarint uvarint 4      4        stored
//
// Length counts all that follows it, which makes a frame an entry in the binary
// layout of github.com/tidwall/wal. Codec is 0 for data stored as it is and 1
// for zstd. Mark is the caller's own number. The data CRC covers the data as
// stored, and the header CRC all from the magic to the data CRC. Both are
// little-endian CRC-32C, started from the frame's offset in its file (the two
// 32-bit halves XORed), so a frame quoted inside another does not check out. A
// frame left in a reused disk block may be at the right offset, but its index
// gives it away: in a segment, none is below the file's name or the one before.
//
// # What survives a power cut
//
//   - Every frame for which [Log.Append] returned nil, and every frame that was
//     there when [Open] returned.
//   - A frame whose Append failed or had not returned: all of it or none, and
//     never a later frame without it.
//   - A File: all of it once [File.Commit] has returned nil. Until then, either
//     all of it or whatever had the name before.
//
// A segment that the owner removed may come back unless the directory was synced
// afterwards. All this holds as long as the device does not lie about flushing.
//
// # Sharing the directory
//
// The owner may remove a sealed segment, or replace it with a File, at any time.
// Before it removes the newest frames it must record the next index, to pass as
// [Options.MinIndex]. Its own files have names that start with a letter. Nothing
// here locks the directory: one Log at a time is the owner's to ensure.
package wal
