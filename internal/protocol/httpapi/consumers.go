package httpapi

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type consumer struct {
	*broker.Consumer
	channel *channel
	queue   *catalog.Queue
}

var consumerShape = shape[consumer]{
	{"consumer_tag", func(c consumer) any { return c.Tag }},
	{"queue", func(c consumer) any { return object{"name": c.queue.Name, "vhost": c.queue.Vhost} }},
	{"channel_details", func(c consumer) any { return channelDetails.of(c.channel) }},
	{"ack_required", func(c consumer) any { return !c.AutoAck }},
	{"exclusive", func(c consumer) any { return c.Exclusive }},
	{"prefetch_count", func(c consumer) any { return c.Prefetch }},
	{"arguments", func(c consumer) any { return c.Arguments }},
	{"active", func(c consumer) any { return c.Active }},
	{"activity_status", consumer.activity},
	{"consumer_timeout", consumer.timeout},
}

func (c consumer) activity() any {
	switch {
	case !c.Active:
		return "waiting"
	case c.queue.Settings().SingleActiveConsumer:
		return "single_active"
	}
	return "up"
}

func (c consumer) timeout() any {
	if millis := cmp.Or(c.Timeout.Milliseconds(), c.queue.Settings().ConsumerTimeout); millis > 0 {
		return millis
	}
	return nil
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
		return !r.fits("vhost", c.Vhost) || !r.mayWatch(c.Vhost)
	})
	return r.list(consumerShape.all(consumersOf(channelsOf(found)...)))
}
