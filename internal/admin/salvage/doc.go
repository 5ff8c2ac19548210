// Package salvage reads every file of a stopped node, says what any damage costs, and saves the rest.
//
// It recovers the node as a start would, but in memory and past all damage, and then makes a backup of that.
// A check throws the backup away, and a salvage restores it. So what a check reports is just what a salvage does.
//
// It changes none of the node's files. It keeps no message that fails its checksum, and where it cannot tell whether
// one was acked, it keeps it.
package salvage
