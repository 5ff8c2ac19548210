package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A backup is of one moment, although its shards are pinned one by one. Nothing passes between them, and no
// definition changes, from before the first is pinned until after the last. Publishers and consumers go on
// throughout, and the copying that follows holds up nobody.

// The steps that each shard is taken through. All finish one before any begins the next.
type step uint8

const (
	holdStep step = iota
	pinStep
	resumeStep
	sendStep
)

// longestHold frees a shard from a node that is stuck in the midst of a backup.
const longestHold = membership.LeaderTimeout

const retryEvery = 250 * time.Millisecond

type stepRequest struct {
	Step step
	Share
}

// pinned describes what a shard had when it was pinned.
type pinned struct {
	Packs    int
	Bytes    int64
	Messages map[uint64]int
	// Revision is that of a catalog which knows all of its queues.
	Revision uint64
}

// A source is a shard's leader, here or on another node. Only the last step writes to out.
type source interface {
	do(ctx context.Context, o stepRequest, out io.Writer) (pinned, error)
	close()
}

// Backup is the durable state at one moment. The packs that it needs stay on disk until it is closed.
type Backup struct {
	about   About
	catalog []byte
	sources []source
	shares  []Share
}

// Begin pins all that has been confirmed, on whichever node. version is usagi's.
func Begin(ctx context.Context, b *broker.Broker, version string) (*Backup, error) {
	for began := time.Now(); ; {
		var unserved uint32
		k := &Backup{about: About{Of: b.ClusterName(), Version: version}}
		err := b.Catalog().WithChangesPaused(func() (err error) {
			unserved, err = k.pin(ctx, b)
			return err
		})
		if err == nil {
			return k, nil
		}
		k.Close()
		switch {
		case refusal.Is(err, refusal.Unavailable):
			return nil, refusal.New(refusal.Unavailable, "the node is %s, and a backup needs every shard", membership.CutOff)
		case !errors.Is(err, shard.ErrElsewhere) || ctx.Err() != nil:
			return nil, err
		case time.Since(began) > membership.LeaderTimeout || !clock.Pause(b.Context(), retryEvery):
			return nil, b.Cluster().Unserved(unserved)
		}
	}
}

// pin takes every shard through the steps before sendStep. With an error it returns the shard that failed.
func (k *Backup) pin(ctx context.Context, b *broker.Broker) (failed uint32, err error) {
	k.shares = []Share{{Number: catalog.DataShard}}
	if b.Cluster() != nil {
		k.shares = nil
		for i, s := range b.Cluster().Layout().Shards[1:] {
			k.shares = append(k.shares, Share{Number: uint32(i + 1), Recoveries: s.Recoveries})
		}
	}
	for _, share := range k.shares {
		d, err := findSource(ctx, b, share.Number)
		if err != nil {
			return share.Number, err
		}
		k.sources = append(k.sources, d)
	}
	k.about.Taken = time.Now().UnixMilli()
	var pins []pinned
	for step := range sendStep {
		pins, failed, err = k.takeStep(ctx, step)
		if err != nil {
			return failed, err
		}
	}
	all := pinned{Messages: map[uint64]int{}}
	for i, s := range pins {
		k.shares[i].After = uint64(all.Packs)
		all.Packs, all.Bytes, all.Revision = all.Packs+s.Packs, all.Bytes+s.Bytes, max(all.Revision, s.Revision)
		maps.Copy(all.Messages, s.Messages)
	}
	if b.CatchUp(ctx, all.Revision) != nil {
		return membership.Catalog, shard.ErrElsewhere
	}
	k.catalog, k.about.Bytes = b.Catalog().Snapshot(), all.Bytes
	k.about.Count(b.Catalog().Queues(), all.Messages)
	return 0, nil
}

func (k *Backup) takeStep(ctx context.Context, step step) (pins []pinned, failed uint32, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestHold)
	defer cancel()
	pins = make([]pinned, len(k.sources))
	faults := make([]error, len(k.sources))
	var steps sync.WaitGroup
	for i, d := range k.sources {
		steps.Go(func() { pins[i], faults[i] = d.do(ctx, stepRequest{step, k.shares[i]}, nil) })
	}
	steps.Wait()
	for i, fault := range faults {
		if fault != nil {
			return nil, k.shares[i].Number, fault
		}
	}
	return pins, 0, nil
}

// Write may be called once.
func (k *Backup) Write(ctx context.Context, out io.Writer) error {
	return Write(out, k.about, k.catalog, func(out io.Writer) error {
		for i, d := range k.sources {
			if _, err := d.do(ctx, stepRequest{sendStep, k.shares[i]}, out); errors.Is(err, shard.ErrElsewhere) {
				return fmt.Errorf("the node that was sending shard %d has been lost, or no longer has it: try again", k.shares[i].Number)
			} else if err != nil {
				return err
			}
			d.close()
		}
		return nil
	})
}

// Close lets the packs go.
func (k *Backup) Close() {
	for _, d := range k.sources {
		d.close()
	}
}
