// Package wal is a durable log of checksummed, compressed frames, with a journal
// in front of it for small commits. A [Log] writes both, a [Reader] streams frames
// back and steps over damage, and a [File] writes a standalone set of them atomically.
//
// # Frames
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
// # The journal
//
// An append changes a file's size, so its sync writes the file system's own
// journal too, and a small frame does not compress. A commit that fits therefore
// overwrites the next 4 KiB block of a ring, in a file of fixed size:
//
//	+-----+------------+---------+--------+------+-------+--------+-------+------+-------+
//	| CRC | generation | ordinal | blocks | mark | codec | stored | plain | data | zeros |
//	|     |            |         | in all |      |       | bytes  | bytes |      |       |
//	+-----+------------+---------+--------+------+-------+--------+-------+------+-------+
//	 4     8            2         2        8      1       2        2       stored
//
// Numbers are little-endian. The CRC covers all up to the zeros, and starts from
// the block's offset. A commit that does not fit, in a block or in the ring, is
// packed with those in the journal into one frame. Their generation is the index
// of that frame, so its one sync both keeps them and frees their blocks, and each
// commit is either in the log or in the journal. The ordinal counts within a
// generation. A block with no data marks the end of the commits.
//
// # What survives a power cut
//
//   - Every commit for which [Log.Commit] or [Log.Append] returned nil, and every
//     commit that was there when [Open] returned.
//   - A commit that failed or had not returned: all of it or none, and never a
//     later one without it.
//   - A File: all of it once [File.Commit] has returned nil. Until then, all of
//     it or none.
//
// A segment that the owner removed may come back unless the directory was synced
// afterwards. All this holds as long as the device does not lie about flushing.
//
// # Sharing the directory
//
// The owner may remove a sealed segment at any time. Its own files have names that
// start with a letter. Nothing here locks the directory: one Log at a time is the
// owner's to ensure.
package wal
