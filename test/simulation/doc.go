// Package simulation runs whole clusters in one process, in virtual time, on a network that can be cut and
// disks that can lose power. Its tests are the only code here.
//
// A seed decides the faults and the network's delays, but not the order in which goroutines run, so a
// failure may take some repeats to show again:
//
//	go test ./test/simulation -run 'Faults/seed=7$' -count 20 -args -log
//	go test ./test/simulation -run Faults -args -seeds 1000
package simulation
