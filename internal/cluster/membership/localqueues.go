package membership

import (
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

// lostAfter is how long a node may be silent before its non-durable queues are deleted. For one that has stopped, or refuses
// connections, there is no such wait.
const lostAfter = 10 * time.Second

// deleteQueuesOfLostNodes deletes the non-durable queues of the nodes that are gone, so that their names are free again.
func (n *Node) deleteQueuesOfLostNodes(state *leaderState) {
	l := n.Layout()
	for node := uint64(1); node <= l.LastNode; node++ {
		state.mu.Lock()
		done := state.queuesDeleted[node]
		state.mu.Unlock()
		renewedAt, stopped := state.lastRenewal(node)
		if done || l.Member(node) != nil && !stopped && time.Since(renewedAt) < 2*renewEvery {
			continue
		}
		queues := n.localQueues(node) // listed first, to spare any that it declares if it starts again meanwhile
		if l.Member(node) != nil && !stopped && time.Since(renewedAt) < lostAfter && len(queues) > 0 && !n.isDead(node) {
			continue
		}
		if again, _ := state.lastRenewal(node); !again.Equal(renewedAt) {
			continue
		}
		deleted, err := n.catalog.DeleteQueues(queues)
		if err == nil {
			n.options.Lost(deleted)
			state.mu.Lock()
			state.queuesDeleted[node] = !state.reports[node].at.After(renewedAt)
			state.mu.Unlock()
		}
	}
}

// isDead says whether a node's machine is reachable, and nothing listens at its address.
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

// runCleaner deletes this node's orphaned non-durable queues whenever it gains a lease: those of an earlier run, and those
// whose clients left while it had none.
func (n *Node) runCleaner() {
	for n.await(n.wakeCleaner) {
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
			n.orphansDeleted.Store(true)
		} else if clock.Pause(n.life, time.Second) {
			notify.Signal(n.wakeCleaner)
		}
	}
}
