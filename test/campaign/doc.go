// Package campaign holds the long trials of the built binary: a soak, rude clients, few
// descriptors, and a rebalance. Each runs on Linux, on loopback, and only if its flag is given;
// docs/limits.md and docs/guarantees.md list the commands.
package campaign
