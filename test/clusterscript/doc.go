// Package clusterscript runs the scripts in the testdata of packages membership and forward. Its nodes have
// real Raft groups, shards and catalogs, on simnet and crashfs, and no broker above them.
//
// A script is a series of blocks, in the format of github.com/cockroachdb/datadriven: some commands, one on a
// line, then "----", then what they make happen. `go test -rewrite` fills in the last part.
//
//	crash n2
//	publish n1 jobs a for=10s
//	----
//	n1 jobs: confirmed a
//
// The clock is that of testing/synctest, and only commands advance it: each by 100 ms, or by its for= option.
// A command that has not finished by then goes on in the background, and is listed as "waiting" after each block
// until it has. What happens during one command is listed by its source, in order for each source.
//
// Elections and the order of goroutines differ from run to run, so a script may show only what holds in every
// run. Where the leader matters, it chooses one with the lead command.
//
// The commands for all scripts are in commands.go, and each package's script_test.go adds its own.
package clusterscript
