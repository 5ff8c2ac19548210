// Package crashfs is an in-memory vfs.FS that tests can cut the power to, fill up and make fail.
//
// It keeps apart what was synced and what was only written, and Crash draws one of the disks
// that a power cut could leave. It is harsher than most real file systems, so that code which
// survives it leans on nothing but Sync and SyncDir. Directories are the exception: making and
// removing them is durable at once, and they cannot be renamed.
//
// One lock guards an FS and all of its files. The hook runs outside it.
package crashfs
