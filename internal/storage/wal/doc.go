// Package wal is the write-ahead log that all Raft groups of a node share. Payloads are opaque.
//
// # Promises
//
// A record is atomic. After a power cut, Open replays a prefix of what was appended, which
// includes everything synced and not released. What it replays is durable, and what it cuts never
// comes back. If bytes that are known to have been synced are no longer intact, Open returns a
// *record.DamageError and changes nothing.
//
// # Invariants
//
//   - A file is named as a segment only after its header is synced, so a bad header is damage.
//   - One Sync writes to one segment, and a segment is begun only when all before it are synced,
//     so only the last can have a torn tail. When the next file is not ready the current one
//     grows instead, so the writer never waits for one.
//   - Segments come and go one at a time with a sync of the directory between, because a crash
//     may keep any subset of unsynced renames. So a gap in their numbers is damage, and so is an
//     end before the one that the log is known to have reached.
//   - A file gets a new salt each time it is begun, and Open wipes what follows the last record,
//     so no frame of an earlier life is ever valid.
//
// # What it asks of the disk
//
// A sync that returns has reached stable storage. A 512-byte sector is written whole or not at all, and a write cut
// short does not harm the bytes around it. Overwriting takes no new space: where it does (btrfs, ZFS) the log is as
// safe, but has no space set aside for a full disk.
//
// # Goroutines
//
// One goroutine, the writer, calls Append, Sync, Mark, Idle and Close. Any other may call Release,
// Trim, Size and Sealed. The log's own goroutine prepares the next segment. The writer waits for no lock
// that is held across I/O.
package wal
