package shard

import (
	"errors"
	"slices"
	"time"
)

// A queue's leader remembers, in memory, which messages its latest dry runs have counted.
const (
	dryRunLife = time.Hour
	maxDryRuns = 64 // of one queue
)

// ErrNoDryRun says that a dry run has been forgotten, or never was.
var ErrNoDryRun = errors.New("no such dry run")

// A DryRun is the set of messages that a scan has counted, so that a later scan can be limited to exactly those.
type DryRun struct {
	// Started is in Unix milliseconds, and is unique among its queue's dry runs.
	Started int64

	scan    *Scan
	choice  string
	counted *selection
	count   int
	expiry  *time.Timer
}

// BeginDryRun makes the scan a dry run. choice is the caller's description of what it looks for.
func (scan *Scan) BeginDryRun(choice string) *DryRun {
	s, q := scan.shard, scan.queue
	s.lock()
	defer s.unlock()
	run := &DryRun{Started: s.clock().UnixMilli(), scan: scan, choice: choice, counted: q.newSelection()}
	if n := len(q.dryRuns); n > 0 {
		run.Started = max(run.Started, q.dryRuns[n-1].Started+1)
	}
	if len(q.dryRuns) == maxDryRuns {
		q.dryRuns[0].forget()
	}
	q.dryRuns = append(q.dryRuns, run)
	run.expiry = time.AfterFunc(dryRunLife, func() {
		s.lock()
		defer s.unlock()
		run.forget()
	})
	return run
}

func (run *DryRun) forget() {
	q := run.scan.queue
	run.expiry.Stop()
	q.forgetSelection(run.counted)
	q.dryRuns = slices.DeleteFunc(q.dryRuns, func(other *DryRun) bool { return other == run })
}

// Count is Withdraw for a dry run. It calls counts, under the shard's lock, for each chosen message, except those that
// the scan will return again.
func (run *DryRun) Count(chosen []BrowsedMessage, counts func(index int) bool) {
	scan := run.scan
	scan.shard.lock()
	defer scan.shard.unlock()
	for i := range chosen {
		passed := scan.passTo(chosen[i].Position + 1)
		if passed && counts(i) {
			run.counted.add(scan.lane, chosen[i].Position)
			run.count++
		}
	}
}

// ScanCounted begins a scan of the messages that a dry run of the same choice has counted. It must be closed.
func (s *Shard) ScanCounted(id uint64, started int64, choice string) (*Scan, error) {
	return s.beginScan(id, func(scan *Scan) error {
		for _, run := range scan.queue.dryRuns {
			if run.Started == started && run.choice == choice {
				scan.remaining.copyFrom(run.counted)
				scan.Total = run.count
				return nil
			}
		}
		return ErrNoDryRun
	})
}
