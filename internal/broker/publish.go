package broker

import (
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/shard"
)

// maxExpiration is ten years in milliseconds, as in RabbitMQ.
const maxExpiration = 315_360_000_000

// Publish checks and routes a message, adds a copy of it to a batch, and says whether it has
// anywhere to go. It sets the message's time, and takes the BCC header out of it.
func (c *Client) Publish(batch *Batch, m *message.Message, properties *message.Properties) (routed bool, err error) {
	if c.router == nil {
		c.router = c.NewRouter()
	}
	queues, err := c.router.Route(m.Exchange, m.Key, properties.Headers)
	if err != nil {
		return false, err
	}
	if properties.UserID != nil || properties.Expiration != nil {
		if err := c.checkProperties(properties); err != nil {
			return false, err
		}
	}
	if len(properties.Headers) > 0 {
		if _, hidden := properties.Headers.Get("BCC"); hidden {
			m.Properties = message.WithHeaders(m.Properties, properties.Headers.Without("BCC"))
		}
	}
	if batch.time == 0 {
		batch.time = time.Now().UnixMilli()
	}
	m.Time = batch.time

	for _, q := range queues {
		persistent := q.Settings.Quorum || properties.Persistent && q.Shard == dataShard
		c.targets[q.Shard] = append(c.targets[q.Shard], shard.NewTarget(q.ID, persistent))
	}
	for i, targets := range &c.targets {
		if len(targets) > 0 {
			batch.shards[i].Enqueue(m, targets)
			c.targets[i] = targets[:0]
		}
	}
	replied := len(m.Exchange) == 0 && c.broker.replies.any() && c.addReplies(batch, m, properties.Headers)
	return replied || len(queues) > 0, nil
}

func (c *Client) checkProperties(p *message.Properties) error {
	if p.UserID != nil && string(p.UserID) != c.User() && !c.MayImpersonate() {
		return refusal.New(refusal.Precondition, "user_id property set to '%s' but authenticated user was '%s'", p.UserID, c.User())
	}
	if p.Expiration != nil {
		if ttl, err := strconv.ParseInt(string(p.Expiration), 10, 64); err != nil || ttl < 0 || ttl > maxExpiration {
			return refusal.New(refusal.Precondition,
				"invalid expiration '%s': it must be a whole number of milliseconds from 0 to %d", p.Expiration, maxExpiration)
		}
	}
	return nil
}
