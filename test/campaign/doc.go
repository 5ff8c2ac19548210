// Package campaign holds the long trials of the built binary: a soak, rude clients, and few
// descriptors. Each runs on Linux, on loopback, and only if its flag is given;
// docs/limits.md lists the commands.
package campaign
