package broker

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// A queue that is not durable ends with its node, and so does that node's count of drops. Whichever node deletes the
// queue's definition therefore counts its messages: exactly if it is that node, which is stopping and hands the count
// to another, and otherwise from the last statistics that any node fetched of it.

// lastStats are the statistics of another node's local shard: the latest, and the last from that node's previous run.
type lastStats [2]*fetchedStats

// keepLast is called after each fetch that succeeds, one at a time for a shard.
func (c *statsCache) keepLast(number uint32, stats *fetchedStats) {
	if _, local := catalog.NodeOf(number); !local {
		return
	}
	kept, _ := c.last.Load(number)
	last, _ := kept.(lastStats)
	if last[0] != nil && last[0].Boot != stats.Boot {
		last[1] = last[0]
	}
	c.last.Store(number, lastStats{stats, last[1]})
}

// A lastLength is how many messages a queue had when it was last seen, which was Age ago.
type lastLength struct {
	Messages int
	Age      time.Duration
}

// lastLengthsCall returns, by queue, what a node last knew of another's local shard.
var lastLengthsCall = NewNodeCall("broker.lengths", func(b *Broker, number uint32) map[uint64]lastLength {
	lengths := map[uint64]lastLength{}
	kept, _ := b.cluster.stats.last.Load(number)
	last, _ := kept.(lastStats)
	for _, c := range slices.Backward(last[:]) {
		if c != nil {
			for id, state := range c.States {
				lengths[id] = lastLength{state.Length(), time.Since(c.received)}
			}
		}
	}
	return lengths
})

// lossesCall hands over the tallies of a node that is stopping.
var lossesCall = NewNodeCall("broker.losses", func(b *Broker, tallies []drops.Tally) bool {
	for i := range tallies {
		b.discarded.Add(&tallies[i])
	}
	return true
})

// countLostWithNode is the Lost of [membership.Options]. It returns at once, since the nodes that it asks may not
// respond.
func (c *clusterMember) countLostWithNode(queues []*catalog.Queue) {
	if len(queues) == 0 {
		return
	}
	go func() {
		latest := map[uint64]lastLength{}
		responses, _ := lastLengthsCall.AskAll(c.broker, queues[0].Shard())
		for _, lengths := range responses {
			for id, length := range lengths {
				if known, seen := latest[id]; !seen || length.Age < known.Age {
					latest[id] = length
				}
			}
		}
		lossesCall.handle(c.broker, c.losses(queues, true, func(id uint64) int { return latest[id].Messages }))
	}()
}

// resign ends a planned stop of a cluster's node, and leaves the count of what its queues held to some other node.
func (c *clusterMember) resign() {
	states := c.broker.local.InspectAll()
	tallies := c.losses(c.Resign(), false, func(id uint64) int {
		state := states[id]
		return state.Length()
	})
	if len(tallies) == 0 {
		return
	}
	for _, m := range c.Layout().Members {
		if m.ID == c.ID() {
			continue
		}
		if taken, _ := lossesCall.ask(c.broker, m.ID, tallies); taken {
			return
		}
	}
}

// losses has a tally for each queue that held messages. If the lengths are estimated, it also has one for each that
// may have, unless that would have ended with its client anyway.
func (c *clusterMember) losses(queues []*catalog.Queue, estimated bool, length func(id uint64) int) (tallies []drops.Tally) {
	for _, q := range queues {
		_, exists := c.broker.catalog.Vhost(q.Vhost)
		if n := length(q.ID); exists && (n > 0 || estimated && !q.AutoDelete && !q.IsExclusive()) {
			tallies = append(tallies, drops.Tally{
				Vhost: q.Vhost, Place: drops.Place{Name: q.Name, Exchange: q.Hidden}, Cause: drops.NodeLost, Count: int64(n), Estimated: estimated, Last: clock.Now(),
			})
		}
	}
	return tallies
}
