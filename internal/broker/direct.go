package broker

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Operators' tools put messages straight into a queue, with no routing and no check of permissions.

// CommitDirectly has a queue's shard take all that fill adds, or none of it if the queue is too full. It returns once
// that is in the queue, and on disk if the queue is durable. batch must be empty, and is left so.
func (c *Client) CommitDirectly(batch *Batch, q *catalog.Queue, fill func(*shard.Batch)) (taken bool, err error) {
	defer batch.Reset()
	if err := c.submitter.begin(batch); err != nil {
		return false, err
	}
	to, epoch := batch.partFor(q), batch.epoch
	fill(&to.Batch)
	if !to.durable() {
		to.tokens = append(to.tokens, 1) // which is refused if the queue's node is lost
	}
	taken, err = c.submitter.submitWhole(batch)
	if !taken || err != nil {
		return false, err
	}
	c.Submit(batch)
	err = c.submitter.awaitArrival(epoch)
	if err == nil && c.Refused() != nil {
		err = refusal.New(refusal.Unavailable, "its node has gone")
	}
	return true, err
}

// A Resender puts messages that have been withdrawn from one queue in others, and acks each original only
// if its new queue takes it. A round is a call of Begin, some of Add, and one of Submit.
type Resender struct{ acks conditionalAcks }

// Begin starts a round. Whatever else is in the batch is submitted with it.
func (r *Resender) Begin(c *Client, batch *Batch) { r.acks.begin(c, batch) }

// A Resend is one message of a round.
type Resend struct {
	Original   shard.Receipt
	To         *catalog.Queue
	Message    *message.Message
	Properties *message.Properties
	// WasPersistent says that the original was kept on disk.
	WasPersistent bool
}

// Add adds a message, which a full queue declines rather than drop its head. index names it to Submit's caller.
// fallback is called only if the two queues are in different durable shards.
func (r *Resender) Add(index int, m Resend, fallback func() shard.Fallback) {
	c, q, token := r.acks.client, m.To, r.acks.token(index)
	settings, to := q.Settings(), r.acks.batch.partFor(q)
	target := shard.Target{
		Key:        backlog.Key{Queue: q.ID, Lane: c.broker.LaneFor(settings, m.Message, m.Properties.Priority)},
		Persistent: c.keeps(q, settings, m.WasPersistent || m.Properties.Persistent),
		GuardFlags: shard.GuardFlags{Guarded: true, NeverEvicts: true, Declinable: true},
		Downgraded: m.Properties.Persistent && !q.Durable,
	}
	to.Enqueue(m.Message, []shard.Target{target}, shard.Check{Token: token})
	r.acks.add(conditionalAck{token: token, receipt: m.Original, to: to}, fallback)
}

// Submit ends a round. It calls declined for each message whose original the caller must settle, and leaves in the
// batch the acks that had to wait for a verdict. An error means that some verdicts did not come.
func (r *Resender) Submit(declined func(index int, reason shard.Decline)) (err error) {
	c := r.acks.client
	_, refused := c.Submit(r.acks.batch)
	r.acks.takeVerdicts(refused)
	if r.acks.needRemoteVerdicts() {
		err = c.Await()
		r.acks.takeVerdicts(c.Refused())
	}
	r.acks.conclude(err, declined)
	return err
}

// Limited reports whether a queue has a limit on its length or its bytes.
func Limited(settings *backlog.Settings) bool {
	return settings.MaxLength != backlog.Unlimited || settings.MaxBytes != backlog.Unlimited
}
