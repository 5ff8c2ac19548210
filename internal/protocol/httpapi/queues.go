package httpapi

import (
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type queue struct {
	*catalog.Queue
	meter
	bytes      struct{ backlog, ready, unacked, scheduled, parked int64 }
	lastActive int64
	capacity   float64
	// heads are those of all the queues of the request, and are fetched when the first is wanted.
	heads       func() map[uint64]shard.Head
	consumers   int32
	unavailable bool // no node serves it, so its statistics are unknown
}

const (
	// idleAfter is how long a queue must be left alone to have idle_since. By then its rates are zero too.
	idleAfter = samplePeriod
	// idleLayout is RabbitMQ's, which never writes Z.
	idleLayout = "2006-01-02T15:04:05.000-07:00"
)

func (q *queue) describe(info *apitypes.QueueInfo, want wanted) any {
	q.define(&info.QueueDefinition, want)
	r := q.request
	if q.unavailable || r.noStats && !r.flag("enable_queue_totals") {
		return &info.QueueDefinition
	}
	q.fillLengths(&info.Lengths, want)
	if r.noStats {
		return struct {
			*apitypes.QueueDefinition
			*apitypes.MessageCounts
		}{&info.QueueDefinition, &info.MessageCounts}
	}
	info.Consumers = int(q.consumers)
	info.Bytes, info.ReadyBytes, info.UnackedBytes = q.bytes.backlog, q.bytes.ready, q.bytes.unacked
	info.ScheduledBytes, info.ParkedBytes = q.bytes.scheduled, q.bytes.parked
	if q.Settings().Stream == nil {
		q.describeFlow(info, want)
	}
	fillMessageStats(&q.meter, &info.Stats, want, (*meter).fillQueueStats)
	if info.Ready > 0 && want.has(&info.OldestReadyAt) && (r.hasWildcard("queue") || r.flag("oldest")) {
		info.OldestReadyAt = inspect.Oldest(r.broker, q.Queue)
	}
	if want.has(&info.ExclusiveConsumer, &info.SingleActiveConsumer) {
		info.ExclusiveConsumer = q.firstTag(func(c consumer) bool { return c.Exclusive })
		info.SingleActiveConsumer = q.firstTag(func(c consumer) bool { return c.Active && q.Settings().SingleActiveConsumer })
	}
	if want.has(&info.ConsumerDetails) && r.hasWildcard("queue") {
		info.ConsumerDetails = consumerDetails(q.subscribers())
	}
	return info
}

// describeFlow says whether messages move, and whether the consumers keep up.
func (q *queue) describeFlow(info *apitypes.QueueInfo, want wanted) {
	info.Capacity, info.Utilisation = &q.capacity, &q.capacity
	if want.has(&info.IdleSince) && clock.Now()-q.lastActive >= idleAfter {
		info.IdleSince = time.UnixMilli(q.lastActive).Format(idleLayout)
	}
	if info.Messages > 0 && want.has(&info.HeadTimestamp) {
		if timestamp := q.heads()[q.ID].Timestamp; timestamp != 0 {
			info.HeadTimestamp = &timestamp
		}
	}
}

func (q *queue) define(d *apitypes.QueueDefinition, want wanted) {
	d.Name, d.Vhost, d.State = q.Name, q.Vhost, q.state()
	d.Durable, d.AutoDelete, d.Exclusive = q.Durable, q.AutoDelete, q.Owner() != nil
	if want.has(&d.Type) {
		d.Type = q.Type()
	}
	if want.has(&d.Arguments) {
		d.Arguments = apitypes.TableOf(q.CurrentArguments())
		d.Arguments["x-queue-type"] = q.Type()
	}
	if want.has(&d.Policy, &d.OperatorPolicy) {
		policy := q.EffectivePolicy()
		d.Policy, d.OperatorPolicy = apitypes.NullString(policy.Policy), apitypes.NullString(policy.OperatorPolicy)
	}
	if want.has(&d.EffectivePolicy) {
		d.EffectivePolicy = apitypes.TableOf(q.EffectivePolicy().Definition)
	}
	if want.has(&d.Node, &d.Shard, &d.Leader, &d.Members, &d.Online) {
		location := q.location()
		d.Node = apitypes.NullString(location.Node)
		if location.Shard != nil {
			d.Shard = &location.Shard.Number
		}
		if location.Shard != nil || q.Type() != catalog.Classic {
			d.Leader, d.Members, d.Online = &d.Node, location.Members, location.Online
		}
	}
	if want.has(&d.DeliveryLimit) && q.Settings().DeliveryLimit >= 0 {
		d.DeliveryLimit = new(q.Settings().DeliveryLimit)
	}
	if d.Exclusive && want.has(&d.Owner) {
		if c := q.request.ownerOf(q.Queue); c != nil {
			d.Owner = c.details()
		}
	}
	if want.has(&d.Topic) && q.Type() == catalog.Stream {
		if t, _, found := q.request.catalog.TopicOf(q.Vhost, q.ID); found {
			d.Topic = t.Name
		}
	}
}

func (q *queue) location() inspect.QueueLocation { return q.request.outline().Locate(q.Queue) }

func (q *queue) state() string {
	if !q.unavailable {
		return apitypes.QueueRunning
	}
	switch s := q.location().Shard; {
	case s != nil && (s.State == apitypes.NoQuorum || s.State == apitypes.Unknown):
		return apitypes.QueueNoQuorum
	case s != nil && s.Leader != "" && q.Placement().To != 0:
		return apitypes.QueueRelocating
	}
	return apitypes.QueueDown
}

// firstTag returns the tag of the first consumer that fits.
func (q *queue) firstTag(fits func(consumer) bool) apitypes.NullString {
	if i := slices.IndexFunc(q.subscribers(), fits); i >= 0 {
		return apitypes.NullString(q.subscribers()[i].Tag)
	}
	return ""
}

func (q *queue) subscribers() []consumer {
	if q.consumers == 0 {
		return nil
	}
	return q.request.consumersByQueue()[q.Queue]
}

// describeQueues leaves out those that have been deleted meanwhile.
func (r *request) describeQueues(found ...*catalog.Queue) items {
	queues, inspect := make([]*queue, 0, len(found)), r.broker.InspectNow
	if now := time.Now(); len(found) > 1 {
		inspect = func(q *catalog.Queue) (shard.QueueState, bool) { return r.broker.InspectSince(q, now) }
	}
	var filled []*catalog.Queue
	heads := sync.OnceValue(func() map[uint64]shard.Head { return r.broker.Heads(filled) })
	for _, q := range found {
		switch state, exists := inspect(q); {
		case state.Away:
			queues = append(queues, &queue{Queue: q, meter: meter{request: r}, unavailable: true})
		case exists:
			queues = append(queues, r.newQueue(q, &state, heads))
			if state.Backlog() > 0 && q.Settings().Stream == nil {
				filled = append(filled, q)
			}
		}
	}
	return describeEach(queues, (*queue).describe)
}

func (r *request) newQueue(defined *catalog.Queue, state *shard.QueueState, heads func() map[uint64]shard.Head) *queue {
	q := &queue{
		Queue: defined, meter: r.meterOf(defined, queueReading(state)), consumers: int32(state.Consumers),
		lastActive: state.Active, capacity: state.Capacity.Rounded(clock.Now()), heads: heads,
	}
	q.bytes.backlog, q.bytes.ready, q.bytes.unacked = state.BacklogBytes(), state.ReadyBytes(), state.UnsettledBytes()
	q.bytes.scheduled, q.bytes.parked = state.HeldBytes, state.ParkedBytes
	return q
}

func listQueues(r *request) (any, error) {
	var found []*catalog.Queue
	for _, vhost := range r.vhosts() {
		found = append(found, r.catalog.QueuesIn(vhost)...)
	}
	if r.flag("no_streams") {
		found = slices.DeleteFunc(found, func(q *catalog.Queue) bool { return q.Type() == catalog.Stream })
	}
	found = slices.DeleteFunc(found, func(q *catalog.Queue) bool { return !r.matchesPolicyFilter(q.EffectivePolicy()) })
	return r.list(r.describeQueues(found...))
}

func (r *request) queue() *catalog.Queue { return r.catalog.Queue(r.vhost(), r.PathValue("queue")) }

func showQueue(r *request) (any, error) {
	q := r.queue()
	if q == nil {
		return nil, errNotFound
	}
	return r.showFirst(r.describeQueues(q))
}

func putQueue(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	spec, existed := body.Queue(r.PathValue("queue"), false), r.queue() != nil
	if body.Flag("exclusive", false) {
		body.Fail("exclusive", "needs a connection to own the queue, which a request does not have")
	}
	if spec.Name == "" {
		return nil, badRequest("the queue's name is empty")
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	return afterPut(existed), r.asClient(func(c *broker.Client) error {
		_, _, err := c.DeclareQueue(spec)
		return err
	})
}

func deleteQueue(r *request) (any, error) {
	_, err := r.changeQueue(r.changer().deleteQueue)
	return noContent, err
}

func purgeQueue(r *request) (any, error) {
	_, err := r.changeQueue((*broker.Client).Purge)
	return noContent, refusal.Naming("queue.purge", err)
}

// changeQueue acts on the path's {queue}, and says how many messages that removed.
func (r *request) changeQueue(change func(c *broker.Client, name string) (int, error)) (messages int, err error) {
	q := r.queue()
	if q == nil {
		return 0, errNotFound
	}
	err = r.asClient(func(c *broker.Client) (err error) {
		messages, err = change(c, q.Name)
		return err
	})
	return messages, err
}
