// Package vfs is the interface through which usagi accesses files, so that tests can put a file system that loses power
// (package crashfs) in the place of the real one.
//
// It promises no more than POSIX does. A file's bytes and size are durable after its Sync; its
// name, or the loss of it, is durable after SyncDir of its directory. A failed sync is a
// *SyncError and must never be retried: the kernel may have dropped the pages that it could not
// write, so a second sync can succeed without them.
//
// A [Reserve] wraps an FS to keep some disk space for emergencies, under a mutex of its own. An FS and its files are
// safe for concurrent use.
package vfs
