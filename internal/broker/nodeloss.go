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
// to another, and otherwise from the last census that any node took of it.

// lastCensuses are those of another node's local shard that succeeded: the latest, and the last of its run before.
type lastCensuses [2]*rollCall

// keepCensus is told of each that succeeds, one at a time for a shard.
func (b *Broker) keepCensus(number uint32, c *rollCall) {
	if _, local := catalog.NodeOf(number); !local {
		return
	}
	kept, _ := b.lastCensuses.Load(number)
	last, _ := kept.(lastCensuses)
	if last[0] != nil && last[0].Boot != c.Boot {
		last[1] = last[0]
	}
	b.lastCensuses.Store(number, lastCensuses{c, last[1]})
}

// A lastLength is how many messages a queue had when it was last seen, which was Age ago.
type lastLength struct {
	Messages int
	Age      time.Duration
}

// lastLengthsQuestion answers by queue, for those of a local shard.
var lastLengthsQuestion = question[uint32, map[uint64]lastLength]{"broker.lengths", func(b *Broker, number uint32) map[uint64]lastLength {
	lengths := map[uint64]lastLength{}
	kept, _ := b.lastCensuses.Load(number)
	last, _ := kept.(lastCensuses)
	for _, c := range slices.Backward(last[:]) {
		if c != nil {
			for id, state := range c.States {
				lengths[id] = lastLength{state.Length(), time.Since(c.taken)}
			}
		}
	}
	return lengths
}}

// lossQuestion hands over the tallies of a node that is stopping.
var lossQuestion = question[[]drops.Tally, bool]{"broker.losses", func(b *Broker, tallies []drops.Tally) bool {
	for i := range tallies {
		b.discarded.Add(&tallies[i])
	}
	return true
}}

// lostWithNode is for [membership.Options]. It returns at once, since the nodes that it asks may not answer.
func (b *Broker) lostWithNode(queues []*catalog.Queue) {
	if len(queues) == 0 {
		return
	}
	go func() {
		latest := map[uint64]lastLength{}
		for _, lengths := range lastLengthsQuestion.askAll(b, queues[0].Shard()) {
			for id, length := range lengths {
				if known, seen := latest[id]; !seen || length.Age < known.Age {
					latest[id] = length
				}
			}
		}
		lossQuestion.answer(b, b.losses(queues, true, func(id uint64) int { return latest[id].Messages }))
	}()
}

// resign ends a planned stop of a cluster's node, and leaves the count of what its queues held to some other node.
func (b *Broker) resign() {
	states := b.local.InspectAll()
	tallies := b.losses(b.cluster.Resign(), false, func(id uint64) int {
		state := states[id]
		return state.Length()
	})
	if len(tallies) == 0 {
		return
	}
	for _, m := range b.cluster.Layout().Members {
		if m.ID == b.cluster.ID() {
			continue
		}
		if taken, _ := lossQuestion.ask(b, m.ID, tallies); taken {
			return
		}
	}
}

// losses has a tally for each queue that held messages. If the lengths are estimated, it also has one for each that
// may have, unless that would have ended with its client anyway.
func (b *Broker) losses(queues []*catalog.Queue, estimated bool, length func(id uint64) int) (tallies []drops.Tally) {
	for _, q := range queues {
		_, exists := b.catalog.Vhost(q.Vhost)
		if n := length(q.ID); exists && (n > 0 || estimated && !q.AutoDelete && !q.IsExclusive()) {
			tallies = append(tallies, drops.Tally{
				Vhost: q.Vhost, Place: drops.Place{Name: q.Name, Exchange: q.Delays}, Cause: drops.NodeLost, Count: int64(n), Estimated: estimated, Last: clock.Now(),
			})
		}
	}
	return tallies
}

// logLosses is for a lone node that is stopping, which has no other to count what its non-durable queues hold.
func (b *Broker) logLosses() {
	var queues, messages int
	for _, state := range b.local.InspectAll() {
		if n := state.Length(); n > 0 {
			queues, messages = queues+1, messages+n
		}
	}
	if messages > 0 {
		b.logger.Warn("stopping discards the messages of the queues that are not durable", "queues", queues, "messages", messages)
	}
}
