package httpapi

import (
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const oldestMember = "oldest_ready_at"

type queue struct {
	*catalog.Queue
	meter
	held, parked                    int
	bytes, waitingBytes, takenBytes int64
	consumers                       int32
	away                            bool // so that its figures are unknown
}

var (
	queueDefinition = shape[*queue]{
		{"name", func(q *queue) any { return q.Name }},
		{"vhost", func(q *queue) any { return q.Vhost }},
		{"type", func(q *queue) any { return q.Type() }},
		{"durable", func(q *queue) any { return q.Durable }},
		{"auto_delete", func(q *queue) any { return q.AutoDelete }},
		{"exclusive", func(q *queue) any { return q.Owner() != nil }},
		{"arguments", func(q *queue) any { return q.Arguments.With("x-queue-type", fieldtable.Text(q.Type())) }},
		{"node", func(q *queue) any { return orNull(q.site().Node) }},
		{"state", (*queue).state},
		{"shard", (*queue).shard},
		{"policy", func(q *queue) any { return orNull(q.EffectivePolicy().Policy) }},
		{"operator_policy", func(q *queue) any { return orNull(q.EffectivePolicy().OperatorPolicy) }},
		{"effective_policy_definition", func(q *queue) any { return q.EffectivePolicy().Definition }},
		{"leader", replicated(func(s broker.QueueLocation) any { return orNull(s.Node) })},
		{"members", replicated(func(s broker.QueueLocation) any { return s.Members })},
		{"online", replicated(func(s broker.QueueLocation) any { return s.Online })},
		{"delivery_limit", (*queue).deliveryLimit},
		{"owner_pid_details", (*queue).owner},
		{"topic", (*queue).topic},
	}
	queueWithTotals = slices.Concat(queueDefinition, slices.DeleteFunc(fieldsOf[*queue](queueLengths), func(f field[*queue]) bool {
		return strings.HasSuffix(f.name, "_details")
	}))
	queueWithStats = slices.Concat(queueDefinition, fieldsOf[*queue](queueLengths), shape[*queue]{
		{"messages_delayed", func(q *queue) any { return q.held }},
		{"messages_parked", func(q *queue) any { return q.parked }},
		{oldestMember, (*queue).oldest},
		{"consumers", func(q *queue) any { return int(q.consumers) }},
		{"message_bytes", func(q *queue) any { return q.bytes }},
		{"message_bytes_ready", func(q *queue) any { return q.waitingBytes }},
		{"message_bytes_unacknowledged", func(q *queue) any { return q.takenBytes }},
		{"exclusive_consumer_tag", consumerTag(func(_ *queue, c consumer) bool { return c.Exclusive })},
		{"single_active_consumer_tag", consumerTag(func(q *queue, c consumer) bool { return c.Active && q.Settings().SingleActiveConsumer })},
		messageStats[*queue](queueTraffic),
	})
	queueInFull = slices.Concat(queueWithStats, shape[*queue]{
		{"consumer_details", func(q *queue) any { return consumerShape.all(q.subscribers()) }},
	})
)

func (q *queue) site() broker.QueueLocation { return q.request.outline().Locate(q.Queue) }

// state has RabbitMQ's words, and one for a queue that is between two shards.
func (q *queue) state() any {
	if !q.away {
		return "running"
	}
	switch s := q.site().Shard; {
	case s != nil && (s.State == apitypes.NoQuorum || s.State == apitypes.Unknown):
		return "minority"
	case s != nil && s.Leader != "" && q.Placement().To != 0:
		return "moving"
	}
	return "down"
}

func (q *queue) shard() any {
	if s := q.site().Shard; s != nil {
		return s.Number
	}
	return nil
}

// replicated makes a member that a classic queue lacks, unless it is durable and in a cluster.
func replicated(get func(broker.QueueLocation) any) func(*queue) any {
	return func(q *queue) any {
		if site := q.site(); q.Type() != catalog.Classic || site.Shard != nil {
			return get(site)
		}
		return nil
	}
}

func consumerTag(fits func(*queue, consumer) bool) func(*queue) any {
	return func(q *queue) any {
		for _, c := range q.subscribers() {
			if fits(q, c) {
				return c.Tag
			}
		}
		return null
	}
}

func (q *queue) subscribers() []consumer {
	if q.consumers == 0 {
		return nil
	}
	return q.request.consumersByQueue()[q.Queue]
}

// oldest may read the disk, so a list has it only if it is asked for.
func (q *queue) oldest() any {
	if q.now[readySlot] > 0 && (q.request.names("queue") || q.request.flag("oldest")) {
		if arrived := q.request.broker.Oldest(q.Queue); arrived != 0 {
			return arrived
		}
	}
	return nil
}

// topic is the one that a stream is a partition of: itself, if it is plain.
func (q *queue) topic() any {
	if q.Type() == catalog.Stream {
		if t, _, found := q.request.catalog.TopicOf(q.Vhost, q.ID); found {
			return t.Name
		}
	}
	return nil
}

func (q *queue) deliveryLimit() any {
	if limit := q.Settings().DeliveryLimit; limit >= 0 {
		return limit
	}
	return nil
}

func (q *queue) owner() any {
	if q.Owner() != nil {
		if c := q.request.ownerOf(q.Queue); c != nil {
			return connectionDetails.of(c)
		}
	}
	return nil
}

// describeQueues leaves out those that have been deleted meanwhile. One that is away has no figures at all.
func (r *request) describeQueues(full shape[*queue], found ...*catalog.Queue) []view {
	fields := full
	if r.flag("disable_stats") {
		fields = queueDefinition
		if r.flag("enable_queue_totals") {
			fields = queueWithTotals
		}
	}
	views, inspect := make([]view, 0, len(found)), r.broker.InspectNow
	if now := time.Now(); len(found) > 1 {
		inspect = func(q *catalog.Queue) (shard.QueueState, bool) { return r.broker.InspectSince(q, now) }
	}
	for _, q := range found {
		switch state, exists := inspect(q); {
		case state.Away:
			views = append(views, queueDefinition.of(&queue{Queue: q, meter: meter{request: r}, away: true}))
		case exists:
			views = append(views, fields.of(&queue{
				Queue: q, meter: r.meterOf(q, queueReading(&state)), held: state.Held, parked: state.Parked, consumers: int32(state.Consumers),
				bytes: state.Bytes + state.UnackedBytes, waitingBytes: state.Bytes, takenBytes: state.UnsettledBytes(),
			}))
		}
	}
	return views
}

func listQueues(r *request) (any, error) {
	var found []*catalog.Queue
	for _, vhost := range r.vhosts() {
		found = append(found, r.catalog.QueuesIn(vhost)...)
	}
	if r.flag("no_streams") {
		found = slices.DeleteFunc(found, func(q *catalog.Queue) bool { return q.Type() == catalog.Stream })
	}
	found = slices.DeleteFunc(found, func(q *catalog.Queue) bool { return !r.asksFor(q.EffectivePolicy()) })
	return r.list(r.describeQueues(queueWithStats, found...))
}

func (r *request) queue() *catalog.Queue { return r.catalog.Queue(r.vhost(), r.PathValue("queue")) }

func showQueue(r *request) (any, error) {
	q := r.queue()
	if q == nil {
		return nil, errNotFound
	}
	return r.showFirst(r.describeQueues(queueInFull, q))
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
