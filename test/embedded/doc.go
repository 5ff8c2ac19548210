// Package embedded tests whole nodes that run inside the test's process, mostly through the public package usagi: restarts,
// faults of the disk, alarms, the examples, and that what each release has stored still opens.
package embedded
