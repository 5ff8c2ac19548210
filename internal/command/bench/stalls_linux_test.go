package bench

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const (
	stallsWatched = 10 * time.Second
	stallsBacklog = 1_000_000 // of 1 KiB
)

// BenchmarkStalls publishes a persistent message each millisecond while the node runs some background task, and reports
// the time from when each was due until its confirm.
func BenchmarkStalls(b *testing.B) {
	usagi := buildOwn(b)
	for _, c := range []struct {
		name    string
		backlog uint64 // in four queues, whose messages share packs
		task    func(*scenarioRun, *fill) error
	}{
		{"nothing", 0, func(run *scenarioRun, _ *fill) error { return run.sleep(stallsWatched) }},
		{"checkpoints", 0, writingPacks(fillSteadily)},
		{"compaction", stallsBacklog, writingPacks(deleteMost)},
		{"backup", stallsBacklog, usagi.backUp},
	} {
		b.Run(c.name, func(b *testing.B) {
			var delays []time.Duration
			usagi.measure(b, func(run *scenarioRun) (float64, error) {
				probe, err := run.openFill(directTopology(quorumQueue, 1), durableLoad, 1)
				if err != nil {
					return 0, err
				}
				other, err := run.openFill(directTopology(quorumQueue, 4), durableLoad, 1)
				if err == nil {
					_, err = other.publish(publishGoal{messages: c.backlog})
				}
				if err := errors.Join(err, run.sleep(2*time.Second)); err != nil {
					return 0, err
				}
				var over atomic.Bool
				_, err = run.concurrently(func() (err error) {
					delays, err = steadily(probe.producers[0], time.Millisecond, 1, func() bool { return !over.Load() })
					return err
				}, func() error {
					defer over.Store(true)
					return c.task(run, other)
				})
				return 0, err
			})
			slices.Sort(delays)
			for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1} {
				b.ReportMetric(delays[int(share*float64(len(delays)-1))].Seconds()*1000, name+"-ms")
			}
		})
	}
}

// steadily sends some messages at each beat, and returns each beat's delay until they are confirmed.
func steadily(p *producer, beat time.Duration, messages uint64, goOn func() bool) (delays []time.Duration, _ error) {
	clock, err := newTimer()
	if err != nil {
		return nil, err
	}
	defer clock.close()
	for start := time.Now(); err == nil && goOn(); {
		err = clock.sleep(time.Duration(len(delays))*beat - time.Since(start))
		due := int(time.Since(start)/beat) + 1
		err = errors.Join(err, p.publish(uint64(due-len(delays))*messages, false))
		for err == nil && p.Unconfirmed() > 0 {
			err = p.awaitConfirms(&p.Confirms)
		}
		for now := time.Since(start); len(delays) < due; {
			delays = append(delays, now-time.Duration(len(delays))*beat)
		}
	}
	return delays, err
}

// writingPacks fails if a task has not made the node write several.
func writingPacks(task func(*scenarioRun, *fill) error) func(*scenarioRun, *fill) error {
	return func(run *scenarioRun, f *fill) error {
		pattern := filepath.Join(run.dataDir(), "shard-1", "*.pack")
		before, _ := filepath.Glob(pattern) // which fails only on a bad pattern
		err := task(run, f)
		after, _ := filepath.Glob(pattern)
		if added := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) }); err == nil && len(added) < 8 {
			return fmt.Errorf("the node wrote only %d packs meanwhile", len(added))
		}
		return err
	}
}

// fillSteadily adds 50 MB a second, which takes a flush every 0.3 s and a checkpoint every 1.3 s.
func fillSteadily(_ *scenarioRun, f *fill) error {
	end := time.Now().Add(stallsWatched)
	_, err := steadily(f.producers[0], 2*time.Millisecond, 100, func() bool { return time.Now().Before(end) })
	return err
}

// deleteMost leaves every pack a quarter live.
func deleteMost(run *scenarioRun, _ *fill) error {
	return errors.Join(run.withConnection(run.ctx, 3, func(c *amqpclient.Conn) error {
		return amqpclient.CallEach[*amqpwire.QueueDeleteOk](c, 3, 3, func(i int) amqpwire.Method { return &amqpwire.QueueDelete{Queue: run.topology.queues[i]} })
	}), run.sleep(stallsWatched))
}

// backUp writes one backup after another, to the node's own disk.
func (o ownBuild) backUp(run *scenarioRun, _ *fill) error {
	for end := time.Now().Add(stallsWatched); time.Now().Before(end); {
		if out, err := exec.CommandContext(run.ctx, o.binary, "backup", filepath.Join(run.dir, "backup"), "--data-dir", run.dataDir()).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return nil
}
