package broker

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	year = 365 * 24 * 60 * 60 * 1000 // in milliseconds, like the two below
	// MaxExpiration is the longest time to live of a message, as in RabbitMQ.
	MaxExpiration = 10 * year
	maxDelay      = 100 * year
)

// Publish checks and routes a message, adds a copy of it to a batch, and reports whether it has
// anywhere to go. It sets the message's time, publisher and extras, and takes out the BCC header and one that chose a partition.
// Interceptors change its properties too, which are then valid until the next call.
// If a full queue refuses the message, Submit will name it by token. The caller has admitted it: see admission.go.
func (c *Client) Publish(batch *Batch, m *message.Message, properties *message.Properties, token uint64) (routed bool, err error) {
	if c.router == nil {
		c.router, c.interceptor = c.NewRouter(), c.broker.newInterceptor()
	}
	if c.interceptor != nil {
		c.interceptor.stamp(batch, m, properties)
	}
	queues, err := c.router.Route(m.Exchange, m.Key, properties.Headers, m.Properties)
	if err != nil {
		return false, err
	}
	if c.router.Pinned() {
		m.Properties = message.WithoutHeader(m.Properties, message.KafkaPartition)
		properties.Headers = message.Headers(m.Properties)
	}
	if batch.time == 0 || batch.Transaction || c.publisher == 0 {
		if batch.time == 0 {
			if err := c.submitter.begin(batch); err != nil {
				return false, err
			}
		}
		c.stamp(batch, m)
	} else {
		m.Time, m.Publisher = batch.time, c.publisher
	}
	if properties.UserID != nil && string(properties.UserID) != c.User() && !c.MayImpersonate() {
		return false, refusal.New(refusal.Precondition, "user_id property set to '%s' but authenticated user was '%s'",
			properties.UserID, c.User())
	}
	if len(properties.Headers) > 0 || properties.Expiration != nil {
		if err := c.readExtras(m, properties); err != nil {
			return false, err
		}
	}
	if err := checkTopicRules(m, queues); err != nil {
		return false, err
	}
	c.place(batch, m, properties, queues, placement{persistent: properties.Persistent, deduplicate: true, token: token})
	histories := c.router.Histories()
	if len(histories) > 0 {
		keepInHistories(batch, *m, histories)
	}
	if batch.Transaction || token == shard.Itemized {
		batch.noteRoute(queues)
	}
	replied := len(m.Exchange) == 0 && (c.clustered || c.broker.replies.any()) && c.addReplies(batch, m, properties.Headers)
	routed = replied || len(queues) > 0
	if !routed && len(histories) == 0 { // one that is kept is not lost
		c.unroutable(batch, m)
	}
	return routed, nil
}

// stamp sets a message's time and publisher.
func (c *Client) stamp(batch *Batch, m *message.Message) {
	if c.publisher == 0 {
		c.publisher = c.broker.connections.NumberPublisher(c.Access, c.entry)
	}
	batch.time = clock.Now()
	m.Time, m.Publisher = batch.time, c.publisher
}

// readExtras picks out of a message's properties what the shards need to know.
func (c *Client) readExtras(m *message.Message, p *message.Properties) (err error) {
	extras := &c.extras
	*extras = message.Extras{}
	if p.Expiration != nil {
		extras.TTL, err = strconv.ParseInt(string(p.Expiration), 10, 64)
		if err != nil || extras.TTL < 0 || extras.TTL > MaxExpiration {
			return refusal.New(refusal.Precondition,
				"invalid expiration '%s': it must be a whole number of milliseconds from 0 to %d", p.Expiration, MaxExpiration)
		}
		extras.HasTTL = true
	}
	extras.Due, err = dueTime(p.Headers, m.Time, m.Time)
	if err != nil {
		return err
	}
	if hidden, found := p.Headers.Get("BCC"); found {
		m.Properties, extras.BCC = message.WithHeaders(m.Properties, p.Headers.Without("BCC")), hidden.Data
	}
	if extras.Any() {
		m.Extras = extras
	}
	return nil
}

// dueTime is the time until which a message's headers ask for it to be held in its queues, or zero if
// that is not after now.
func dueTime(headers fieldtable.Table, published, now int64) (due int64, err error) {
	const after, at = "x-deliver-after", "x-deliver-at"
	given := false
	for name, value := range headers.All() {
		if string(name) != after && string(name) != at {
			continue
		}
		if given {
			return 0, refusal.New(refusal.Precondition, "invalid message: it may have header '%s' or '%s', but only one", after, at)
		}
		n, isNumber := value.Number()
		base := int64(0)
		if string(name) == after {
			base = published
		}
		if !isNumber || n > published+maxDelay-base {
			return 0, refusal.New(refusal.Precondition,
				"invalid header '%s': got '%.32s' (type %s), but it must be a number of milliseconds, at most 100 years ahead",
				name, value, value.TypeName())
		}
		given, due = true, base+max(n, 0)
	}
	if due <= now {
		return 0, nil
	}
	return due, nil
}
