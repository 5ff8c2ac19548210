package httpapi

import (
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The subjects of the histories are these, a vhost's name, a *catalog.Queue, a *catalog.ExchangeTraffic and an
// inspect.ChannelID.
type (
	nodeSubject    struct{}
	clusterSubject struct{}
)

// The slots of the node's reading.
const (
	connectionsOpenedSlot = iota
	connectionsClosedSlot
	channelsOpenedSlot
	channelsClosedSlot
	queuesDeclaredSlot
	queuesCreatedSlot
	queuesDeletedSlot
	memorySlot
	diskFreeSlot
)

// sampleUntilClosed samples at whole multiples of the period, which are the times that callers ask for.
func (s *Server) sampleUntilClosed() {
	for now := time.Now().UnixMilli(); ; {
		s.sample(now)
		next := time.Now().UnixMilli()/samplePeriod*samplePeriod + samplePeriod
		select {
		case <-time.After(time.Until(time.UnixMilli(next))):
			now = next
		case <-s.closing.Done():
			return
		}
	}
}

func (s *Server) sample(now int64) {
	var vhosts map[string]*reading
	all := s.traffic.Sum(s.broker, inspect.ByChannel)
	s.objects.record(now, func(yield func(any, reading) bool) {
		// record takes every reading, so yield never says stop.
		vhosts = readVhosts(s.broker, &all, func(q *catalog.Queue, state *shard.QueueState) {
			if state.Away { // its zeros would look as if it had been drained
				yield(q, s.objects.lastReading(q))
			} else {
				yield(q, queueReading(state))
			}
		})
		for _, v := range s.broker.Catalog().Vhosts() {
			for _, x := range s.broker.Catalog().ExchangesIn(v.Name) {
				yield(x.Traffic, exchangeReading(all.Exchanges, &x))
			}
		}
		for channel, counts := range all.Channels {
			yield(channel, readingOf(&counts))
		}
	})
	s.totals.record(now, func(yield func(any, reading) bool) {
		yield(nodeSubject{}, nodeReading(s.broker))
		yield(clusterSubject{}, churnReading(all.Churn))
		for name, total := range vhosts {
			yield(name, *total)
		}
	})
}

// readVhosts sums the traffic and the queue lengths of every vhost, and calls visit for each queue.
func readVhosts(b *broker.Broker, all *inspect.Traffic, visit func(*catalog.Queue, *shard.QueueState)) map[string]*reading {
	vhosts := map[string]*reading{}
	for name, counts := range all.Vhosts {
		vhosts[name] = new(readingOf(&counts))
	}
	var state shard.QueueState
	for _, q := range b.Catalog().Queues() {
		var found bool
		state, found = b.Inspect(q)
		if found && !q.Hidden {
			if vhosts[q.Vhost] == nil {
				vhosts[q.Vhost] = new(reading)
			}
			vhosts[q.Vhost].addLengths(&state)
			visit(q, &state)
		}
	}
	return vhosts
}

func (r *reading) addLengths(state *shard.QueueState) {
	r[readySlot] += int64(state.Ready)
	r[unackedSlot] += int64(state.Unsettled())
	r[scheduledSlot] += int64(state.Held)
	r[parkedSlot] += int64(state.Parked)
	r[messagesSlot] += int64(state.Backlog())
}

func queueReading(state *shard.QueueState) reading {
	r := readingOf(&state.Traffic)
	r.addLengths(state)
	return r
}

func exchangeReading(flows map[inspect.ExchangeName]inspect.Flow, x *catalog.Exchange) reading {
	flow := flows[inspect.ExchangeName{Vhost: x.Vhost, Name: x.Name}]
	return reading{counters.Publish: int64(flow.In), counters.Deliver: int64(flow.Out)}
}

func churnReading(churn connections.Churn) reading {
	return reading{
		connectionsOpenedSlot: int64(churn.ConnectionsOpened), connectionsClosedSlot: int64(churn.ConnectionsClosed),
		channelsOpenedSlot: int64(churn.ChannelsOpened), channelsClosedSlot: int64(churn.ChannelsClosed),
		queuesDeclaredSlot: int64(churn.QueuesDeclared),
		queuesCreatedSlot:  int64(churn.QueuesCreated), queuesDeletedSlot: int64(churn.QueuesDeleted),
	}
}

func nodeReading(b *broker.Broker) reading {
	_, churn := b.Totals()
	r, resources := churnReading(churn), b.Alarms().Resources()
	r[memorySlot], r[diskFreeSlot] = resources.Memory, resources.DiskFree
	return r
}
