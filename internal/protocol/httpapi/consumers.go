package httpapi

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type consumer struct {
	*connections.Consumer
	channel *channel
	queue   *catalog.Queue
}

func (c consumer) describe(info *apitypes.ConsumerInfo, want wanted) any {
	*info = apitypes.ConsumerInfo{
		Tag: c.Tag, AckRequired: !c.AutoAck, Exclusive: c.Exclusive, Prefetch: c.Prefetch, Active: c.Active, Activity: c.activity(),
		Timeout: max(cmp.Or(c.Timeout.Milliseconds(), c.queue.Settings().ConsumerTimeout), 0),
	}
	info.Queue.Name, info.Queue.Vhost = c.queue.Name, c.queue.Vhost
	if want.has(&info.Channel) {
		info.Channel = c.channel.details()
	}
	if want.has(&info.Arguments) {
		info.Arguments = apitypes.TableOf(c.Arguments)
	}
	return info
}

func consumerDetails(consumers []consumer) []apitypes.ConsumerInfo {
	details := make([]apitypes.ConsumerInfo, len(consumers))
	for i, c := range consumers {
		c.describe(&details[i], nil)
	}
	return details
}

func (c consumer) activity() string {
	switch {
	case !c.Active:
		return "waiting"
	case c.queue.Settings().SingleActiveConsumer:
		return "single_active"
	}
	return "up"
}

// consumersOf leaves out those whose queue has been deleted meanwhile.
func consumersOf(channels ...*channel) (consumers []consumer) {
	for _, ch := range channels {
		for i := range ch.Consumers {
			if q := ch.request.catalog.Queue(ch.connection.Vhost, ch.Consumers[i].Queue); q != nil {
				consumers = append(consumers, consumer{&ch.Consumers[i], ch, q})
			}
		}
	}
	return consumers
}

func (r *request) consumersByQueue() map[*catalog.Queue][]consumer {
	if r.consumers == nil {
		r.consumers = map[*catalog.Queue][]consumer{}
		for _, c := range consumersOf(channelsOf(r.allConnections())...) {
			r.consumers[c.queue] = append(r.consumers[c.queue], c)
		}
	}
	return r.consumers
}

func listConsumers(r *request) (any, error) {
	r.noteUnwatched()
	found := slices.DeleteFunc(slices.Clone(r.allConnections()), func(c *connection) bool {
		return !r.pathAllows("vhost", c.Vhost) || !r.mayWatch(c.Vhost)
	})
	return r.list(describeEach(consumersOf(channelsOf(found)...), consumer.describe))
}
