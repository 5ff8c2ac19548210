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

// BenchmarkStalls publishes a persistent message each millisecond while the node does some chore, and
// gives the time from when each was due until its confirm.
func BenchmarkStalls(b *testing.B) {
	usagi := buildOwn(b)
	for _, c := range []struct {
		name    string
		backlog uint64 // in four queues, whose messages share packs
		chore   func(*trial, *fill) error
	}{
		{"nothing", 0, func(t *trial, _ *fill) error { return t.sleep(stallsWatched) }},
		{"checkpoints", 0, writingPacks(fillSteadily)},
		{"compaction", stallsBacklog, writingPacks(deleteMost)},
		{"backup", stallsBacklog, usagi.backUp},
	} {
		b.Run(c.name, func(b *testing.B) {
			var delays []time.Duration
			usagi.measure(b, func(t *trial) (float64, error) {
				probe, err := t.openFill(directTopology(quorumQueue, 1), durableLoad, 1)
				if err != nil {
					return 0, err
				}
				other, err := t.openFill(directTopology(quorumQueue, 4), durableLoad, 1)
				if err == nil {
					_, err = other.run(stint{messages: c.backlog})
				}
				if err := errors.Join(err, t.sleep(2*time.Second)); err != nil {
					return 0, err
				}
				var over atomic.Bool
				_, err = t.together(func() (err error) {
					delays, err = steadily(probe.producers[0], time.Millisecond, 1, func() bool { return !over.Load() })
					return err
				}, func() error {
					defer over.Store(true)
					return c.chore(t, other)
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

// steadily sends some messages at each beat, and gives each beat's delay until they are confirmed.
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

// writingPacks fails if a chore has not made the node write several.
func writingPacks(chore func(*trial, *fill) error) func(*trial, *fill) error {
	return func(t *trial, f *fill) error {
		pattern := filepath.Join(t.dataDir(), "shard-1", "*.pack")
		before, _ := filepath.Glob(pattern) // which fails only on a bad pattern
		err := chore(t, f)
		after, _ := filepath.Glob(pattern)
		if added := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) }); err == nil && len(added) < 8 {
			return fmt.Errorf("the node wrote only %d packs meanwhile", len(added))
		}
		return err
	}
}

// fillSteadily adds 50 MB a second, which takes a flush every 0.3 s and a checkpoint every 1.3 s.
func fillSteadily(_ *trial, f *fill) error {
	end := time.Now().Add(stallsWatched)
	_, err := steadily(f.producers[0], 2*time.Millisecond, 100, func() bool { return time.Now().Before(end) })
	return err
}

// deleteMost leaves every pack a quarter live.
func deleteMost(t *trial, _ *fill) error {
	return errors.Join(t.session(t.ctx, 3, func(c *amqpclient.Conn) error {
		return amqpclient.CallEach[*amqpwire.QueueDeleteOk](c, 3, 3, func(i int) amqpwire.Method { return &amqpwire.QueueDelete{Queue: t.topology.queues[i]} })
	}), t.sleep(stallsWatched))
}

// backUp writes one backup after another, to the node's own disk.
func (o own) backUp(t *trial, _ *fill) error {
	for end := time.Now().Add(stallsWatched); time.Now().Before(end); {
		if out, err := exec.CommandContext(t.ctx, o.binary, "backup", filepath.Join(t.dir, "backup"), "--data-dir", t.dataDir()).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return nil
}
