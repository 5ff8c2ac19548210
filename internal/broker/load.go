package broker

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// originPrefix begins the group of a bookmark that says how far a stream has been copied. No list shows those.
const originPrefix = "\x00"

// A Loader puts messages that waited in another broker straight into a queue. They have been routed,
// delayed and admitted there, so here they are not: no header has any effect, none is taken for a
// duplicate, max_message_size does not apply, and a queue that rejects publishes takes them past its
// limit. It checks no permissions.
// A stream may have only one at work at a time.
type Loader struct {
	client *Client
	queue  *catalog.Queue
	group  string
	batch  Batch
}

// NewLoader finds the queue. origin tells the other broker from any other whose stream may be copied to it.
func (b *Broker) NewLoader(vhost, name, origin string) (*Loader, error) {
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
	return &Loader{client: c, queue: q, group: originPrefix + origin}, b.AwaitAdmission(Refuse)
}

// Describe says what the queue can take. It counts as a use of the queue.
func (l *Loader) Describe(ctx context.Context) (apitypes.Load, error) {
	b, q, settings := l.client.broker, l.queue, l.queue.Settings()
	d := apitypes.Load{
		Stream: settings.Stream != nil, Durable: q.Durable, MaxMessageSize: LargestMessage,
		Room: backlog.Unlimited, MessageTTL: settings.MessageTTL, Expires: settings.Expires,
	}
	counts, err := b.handleOf(q).Counts()
	if err != nil {
		return d, explain(q, err)
	}
	if !settings.RejectPublish && settings.MaxLength != backlog.Unlimited {
		d.Room = max(settings.MaxLength-int64(counts.Ready+counts.Held), 0)
	}
	if d.Stream {
		state, err := stateCall.Ask(b, q, true)
		if err != nil {
			return d, explain(q, err)
		}
		d.NextOffset = state.NextOffset
		d.CopiedBelow, err = l.copiedBelow(ctx)
		return d, err
	}
	return d, nil
}

// Load returns once the messages are in the queue, and on disk if that is durable, whatever their delivery
// mode. Rather than have the queue drop its head, it takes only the first so many.
func (l *Loader) Load(ctx context.Context, messages []message.Portable) (apitypes.Load, error) {
	c, weight := l.client, 0
	for i := range messages {
		if size := len(messages[i].Body); size > LargestMessage {
			return apitypes.Load{}, refusal.New(refusal.Precondition, "message %d has %d bytes, and may have %d", i+1, size, LargestMessage)
		}
		weight += messages[i].Size()
	}
	release, err := c.broker.Admit(weight, Refuse)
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
		return apitypes.Load{}, explain(l.queue, err)
	}
	// This fails if the queue has been deleted meanwhile, and so may have passed them over.
	d, err := l.Describe(ctx)
	d.Loaded = loaded
	return d, err
}

// fill offers fewer at a time whenever the queue is too full.
func (l *Loader) fill(messages []message.Portable) (loaded int, _ error) {
	for n := len(messages); n > 0; n = min(n, len(messages)-loaded) {
		taken, err := l.commit(func(to *part) { l.add(to, messages[loaded:loaded+n]) })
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

// copy passes over what the stream has been given before.
func (l *Loader) copy(ctx context.Context, messages []message.Portable) error {
	for i, m := range messages {
		if i > 0 && m.Offset <= messages[i-1].Offset || m.Offset >= math.MaxInt64/2 {
			return refusal.New(refusal.Precondition, "message %d has the offset %d, but offsets must rise, and be below 2^62", i+1, m.Offset)
		}
	}
	c, id := l.client, l.queue.ID
	if c.remote != nil { // a load that was given up may still be on its way, and this one arrives after it
		if _, err := l.commit(func(to *part) { to.StartAt(id, 0) }); err != nil {
			return err
		}
	}
	below, err := l.copiedBelow(ctx)
	messages = slices.DeleteFunc(messages, func(m message.Portable) bool { return m.Offset < below })
	if err != nil || len(messages) == 0 {
		return err
	}
	mark := shard.CommittedOffset{Stream: id, Group: l.group, Offset: int64(messages[len(messages)-1].Offset + 1), Time: clock.Now()}
	lastMove := c.broker.catalog.LastRelocation()
	_, err = l.commit(func(to *part) {
		to.StartAt(id, messages[0].Offset)
		to.CommitOffset(mark)
		l.add(to, messages)
	})
	if err == nil && c.broker.catalog.LastRelocation() != lastMove { // a stream's old shard passes on messages, and no bookmarks
		_, err = l.commit(func(to *part) { to.CommitOffset(mark) })
	}
	return err
}

func (l *Loader) copiedBelow(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, Failover)
	defer cancel()
	for b := l.client.broker; ; {
		surveys, err := readOffsetsCall.askLeaders(ctx, b, b.streamQueries([]string{l.group}, []*catalog.Queue{l.queue}))
		for _, survey := range surveys {
			if len(survey.Offsets) > 0 {
				return uint64(survey.Offsets[0].Offset), nil
			} else if len(survey.Away) > 0 {
				err = shard.ErrElsewhere
			}
		}
		if !errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return 0, explain(l.queue, err)
		}
	}
}

func (l *Loader) add(to *part, messages []message.Portable) {
	settings, now := l.queue.Settings(), clock.Now()
	dropsHead := limited(settings) && !settings.RejectPublish
	targets := []shard.Target{{Persistent: l.queue.Durable, Admission: shard.Admission{Guarded: dropsHead, Gentle: dropsHead}}}
	var properties message.Properties
	for _, p := range messages {
		_ = properties.Parse(p.Properties) // ParseLoad has checked them
		// Its history goes on, so that counts of deaths stay right and it can be replayed.
		extras := message.Extras{Died: message.LastDeath(properties.Headers).Queue != ""}
		if ttl, err := strconv.ParseInt(string(properties.Expiration), 10, 64); err == nil && ttl >= 0 {
			extras.TTL, extras.HasTTL = min(ttl, maxExpiration), true
		}
		m := message.Message{Time: now, Exchange: p.Exchange, Key: p.Key, Properties: p.Properties, Body: p.Body, Extras: &extras}
		targets[0].Key = backlog.Key{Queue: l.queue.ID, Lane: l.client.broker.laneFor(settings, &m, properties.Priority)}
		to.Enqueue(&m, targets, shard.Check{})
	}
	if !to.durable() {
		to.tokens = append(to.tokens, 1) // by which its node's loss is heard of
	}
}

// commit has the queue take all that fill adds, or if it is too full none of it.
func (l *Loader) commit(fill func(*part)) (taken bool, err error) {
	c := l.client
	defer l.batch.Reset()
	if c.remote != nil {
		if err := c.followRelocations(&l.batch); err != nil {
			return false, err
		}
	}
	fill(l.batch.partFor(l.queue))
	epoch := l.batch.epoch
	taken, err = c.submitWhole(&l.batch)
	if !taken || err != nil {
		return false, err
	}
	c.Submit(&l.batch)
	if c.remote == nil {
		return true, c.Await()
	}
	err = c.awaitArrival(c.relocationsSince(epoch))
	if err == nil && c.Refused() != nil {
		err = refusal.New(refusal.Unavailable, "its node has gone")
	}
	return true, err
}
