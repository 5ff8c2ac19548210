// Package campaign holds the long trials of the built binary: a soak, rude clients, a disk that
// fills, few descriptors, and a clock that jumps. Each runs on Linux, on loopback, and only if its
// flag is given; docs/limits.md lists the commands.
package campaign
