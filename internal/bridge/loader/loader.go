// Package loader puts messages that waited in another broker straight into a queue, for a migration or a shovel.
// A [Loader] belongs to one goroutine.
package loader

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A Loader fills one queue. Its messages have been routed, delayed and admitted in the other broker, so here they are
// not: no header has any effect, none is taken for a duplicate, max_message_size does not apply, and a queue that
// rejects publishes takes them past its limit. It checks no permissions. A stream may have only one at work at a time.
type Loader struct {
	broker *broker.Broker
	client *broker.Client
	queue  *catalog.Queue
	group  string
	batch  broker.Batch
}

// New finds the queue. origin tells the other broker from any other whose stream may be copied to it.
func New(b *broker.Broker, vhost, name, origin string) (*Loader, error) {
	c, err := b.Connect(catalog.Owner, vhost, func() {})
	if err != nil {
		return nil, err
	}
	q, err := c.ReadQueue(name)
	if err != nil {
		return nil, err
	}
	if q.Settings().MessageTTL == 0 {
		return nil, refusal.New(refusal.Precondition, "%s has a message TTL of 0, and would drop them at once", q)
	}
	return &Loader{broker: b, client: c, queue: q, group: broker.HiddenGroupPrefix + origin}, b.AwaitAdmission(broker.Refuse)
}

// Describe says what the queue can take. It counts as a use of the queue.
func (l *Loader) Describe(ctx context.Context) (apitypes.Load, error) {
	b, q, settings := l.broker, l.queue, l.queue.Settings()
	d := apitypes.Load{
		Stream: settings.Stream != nil, Durable: q.Durable, MaxMessageSize: broker.LargestMessage,
		Room: backlog.Unlimited, MessageTTL: settings.MessageTTL, Expires: settings.Expires,
	}
	counts, err := b.Counts(q)
	if err != nil {
		return d, broker.QueueError(q, err)
	}
	if !settings.RejectPublish && settings.MaxLength != backlog.Unlimited {
		d.Room = max(settings.MaxLength-int64(counts.Ready+counts.Held), 0)
	}
	if d.Stream {
		state, err := b.InspectAtLeader(q)
		if err != nil {
			return d, broker.QueueError(q, err)
		}
		d.NextOffset = state.NextOffset
		d.CopiedBelow, err = l.broker.HiddenOffset(ctx, l.group, l.queue)
		return d, err
	}
	return d, nil
}

// Load returns once the messages are in the queue, and on disk if that is durable, whatever their delivery
// mode. Rather than have the queue drop its head, it takes only the first so many.
func (l *Loader) Load(ctx context.Context, messages []message.Portable) (apitypes.Load, error) {
	c, weight := l.client, 0
	for i := range messages {
		if size := len(messages[i].Body); size > broker.LargestMessage {
			return apitypes.Load{}, refusal.New(refusal.Precondition, "message %d has %d bytes, and may have %d", i+1, size, broker.LargestMessage)
		}
		weight += messages[i].Size()
	}
	release, err := l.broker.Admit(weight, broker.Refuse)
	if err != nil {
		return apitypes.Load{}, err
	}
	defer release()
	if !c.Throttle(ctx.Done()) {
		return apitypes.Load{}, shard.ErrStopped
	}
	loaded := len(messages)
	if l.queue.Settings().Stream != nil {
		err = l.copy(ctx, messages)
	} else {
		loaded, err = l.fill(messages)
	}
	if err != nil {
		return apitypes.Load{}, broker.QueueError(l.queue, err)
	}
	// This fails if the queue has been deleted meanwhile, and so may have passed them over.
	d, err := l.Describe(ctx)
	d.Loaded = loaded
	return d, err
}

// fill enqueues the first so many messages as fit. It halves its batch whenever the queue is too full for that.
func (l *Loader) fill(messages []message.Portable) (loaded int, _ error) {
	for n := len(messages); n > 0; n = min(n, len(messages)-loaded) {
		taken, err := l.client.CommitDirectly(&l.batch, l.queue, func(to *shard.Batch) { l.add(to, messages[loaded:loaded+n]) })
		switch {
		case err != nil:
			return loaded, err
		case taken:
			loaded += n
		default:
			n /= 2
		}
	}
	return loaded, nil
}

// copy appends to a stream, and skips the messages that an earlier load has brought.
func (l *Loader) copy(ctx context.Context, messages []message.Portable) error {
	for i, m := range messages {
		if i > 0 && m.Offset <= messages[i-1].Offset || m.Offset >= math.MaxInt64/2 {
			return refusal.New(refusal.Precondition, "message %d has the offset %d, but offsets must rise, and be below 2^62", i+1, m.Offset)
		}
	}
	id := l.queue.ID
	if l.broker.Cluster() != nil { // a load that was given up may still be on its way, and this one arrives after it
		if _, err := l.client.CommitDirectly(&l.batch, l.queue, func(to *shard.Batch) { to.StartAt(id, 0) }); err != nil {
			return err
		}
	}
	below, err := l.broker.HiddenOffset(ctx, l.group, l.queue)
	messages = slices.DeleteFunc(messages, func(m message.Portable) bool { return m.Offset < below })
	if err != nil || len(messages) == 0 {
		return err
	}
	offset := shard.CommittedOffset{Stream: id, Group: l.group, Offset: int64(messages[len(messages)-1].Offset + 1), Time: clock.Now()}
	lastRelocation := l.broker.Catalog().LastRelocation()
	_, err = l.client.CommitDirectly(&l.batch, l.queue, func(to *shard.Batch) {
		to.StartAt(id, messages[0].Offset)
		to.CommitOffset(offset)
		l.add(to, messages)
	})
	if err == nil && l.broker.Catalog().LastRelocation() != lastRelocation { // a stream's old shard passes on messages, but no committed offsets
		_, err = l.client.CommitDirectly(&l.batch, l.queue, func(to *shard.Batch) { to.CommitOffset(offset) })
	}
	return err
}

func (l *Loader) add(to *shard.Batch, messages []message.Portable) {
	settings, now := l.queue.Settings(), clock.Now()
	dropsHead := broker.Limited(settings) && !settings.RejectPublish
	targets := []shard.Target{{Persistent: l.queue.Durable, GuardFlags: shard.GuardFlags{Guarded: dropsHead, NeverEvicts: dropsHead}}}
	var properties message.Properties
	for _, p := range messages {
		_ = properties.Parse(p.Properties) // ParseLoad has checked them
		// Its history goes on, so that counts of deaths stay right and it can be replayed.
		extras := message.Extras{Died: message.LastDeath(properties.Headers).Queue != ""}
		if ttl, err := strconv.ParseInt(string(properties.Expiration), 10, 64); err == nil && ttl >= 0 {
			extras.TTL, extras.HasTTL = min(ttl, broker.MaxExpiration), true
		}
		m := message.Message{Time: now, Exchange: p.Exchange, Key: p.Key, Properties: p.Properties, Body: p.Body, Extras: &extras}
		targets[0].Key = backlog.Key{Queue: l.queue.ID, Lane: l.broker.LaneFor(settings, &m, properties.Priority)}
		to.Enqueue(&m, targets, shard.Check{})
	}
}
