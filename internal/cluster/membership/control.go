package membership

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// givenUpAfter is the silence after which a node's non-durable queues are deleted, unless it is plainly dead.
const givenUpAfter = 10 * time.Second

// control is the work of the catalog's leader, after each report. What fails is tried again after the next.
func (n *Node) control() {
	for n.await(n.reports) {
		o, id := n.office.Load(), n.identity.Load()
		if o == nil || id.Alone || n.Layout().Cluster != id.Cluster {
			continue
		}
		if n.Layout().unarranged(o.view(id.Roll)) {
			_, _ = n.change(func(l *Layout) error {
				l.arrange(o.view(id.Roll))
				return nil
			})
		}
		n.reap(o)
	}
}

// unarranged says that arrange would change the layout.
func (l *Layout) unarranged(seen View) bool {
	stored := l.encode()
	trial, _ := decodeLayout(stored)
	trial.arrange(seen)
	return !bytes.Equal(trial.encode(), stored)
}

// reap deletes the non-durable queues of the nodes that are gone, so that their names are free again.
func (n *Node) reap(o *office) {
	l := n.Layout()
	for node := uint64(1); node <= l.LastNode; node++ {
		o.mu.Lock()
		reaped := o.reaped[node]
		o.mu.Unlock()
		heard, stopped := o.heard(node)
		if reaped || l.Member(node) != nil && !stopped && time.Since(heard) < 2*renewEvery {
			continue
		}
		doomed := n.localQueues(node) // before the verdict, in case it starts again meanwhile
		if l.Member(node) != nil && !stopped && time.Since(heard) < givenUpAfter && len(doomed) > 0 && !n.isDead(node) {
			continue
		}
		if again, _ := o.heard(node); !again.Equal(heard) {
			continue
		}
		deleted, err := n.catalog.DeleteQueues(doomed)
		if err == nil {
			n.options.Lost(deleted)
			o.mu.Lock()
			o.reaped[node] = !o.visits[node].at.After(heard)
			o.mu.Unlock()
		}
	}
}

// isDead says that a node's machine is there, and nothing listens at its address.
func (n *Node) isDead(node uint64) bool {
	ctx, cancel := context.WithTimeout(n.life, retryEvery)
	defer cancel()
	_, err := peernet.Call[bool](ctx, n.mesh, node, awaitMethod, uint64(0))
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (n *Node) localQueues(node uint64) (queues []*catalog.Queue) {
	for _, q := range n.catalog.Queues() {
		if q.Shard() == catalog.LocalShardOf(node) {
			queues = append(queues, q)
		}
	}
	return queues
}

// sweep deletes those of this node's non-durable queues that it could not at the time, for lack of a lease.
func (n *Node) sweep() {
	for n.await(n.orphans) {
		var orphans []*catalog.Queue
		held := map[*catalog.Queue]bool{} // those of this run, whose messages the shard counts as it drops them
		for _, q := range n.localQueues(n.id) {
			if n.catalog.Orphaned(q) {
				orphans = append(orphans, q)
				_, held[q] = n.local.Inspect(q.ID)
			}
		}
		deleted, err := n.catalog.DeleteQueues(orphans)
		if err == nil {
			n.options.Lost(slices.DeleteFunc(deleted, func(q *catalog.Queue) bool { return held[q] }))
			n.swept.Store(true)
		} else if clock.Pause(n.life, time.Second) {
			notify.Signal(n.orphans)
		}
	}
}
