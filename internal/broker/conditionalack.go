package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue may be deleted while the broker is moving messages to it. It then declines them (shard/decline.go), and
// they must still be in the queue that they came from. How a move's ack is tied to its publish depends on where
// the two queues lie:
//
//	in one shard                the shard leaves out the ack of a declined message
//	in two durable shards       the outbox keeps a fallback, by which the message comes back
//	one of them has no log      the ack waits for the verdict

// A conditionalAck is the ack of a moved message's original, which must not take effect if the message is declined.
type conditionalAck struct {
	token   uint64
	receipt shard.Receipt
	// to is the part in which one of its new queues may decline it. others are the rest of those queues: it needs no
	// second try while any of them exists.
	to     *part
	others []*catalog.Queue

	deferred bool // its ack waits
}

// conditionalAcks are those of one client that await their verdicts. A verdict is a refused token that is marked with
// why a queue declined the message; a message that is taken gets none.
type conditionalAcks struct {
	client *Client
	batch  *Batch
	round  uint64

	open     []conditionalAck
	declined map[uint64]shard.Decline // by token
}

const roundShift = 32

// begin starts a round, in which tokens differ from any whose verdicts could still come.
func (h *conditionalAcks) begin(c *Client, batch *Batch) {
	h.client, h.batch, h.round = c, batch, (h.round+1)%(1<<24)
}

func (h *conditionalAcks) token(index int) uint64 { return h.round<<roundShift | uint64(index) }

func indexOf(token uint64) int { return int(token % (1 << roundShift)) }

// add ties an ack to the message that has just been enqueued. fallback is called only if that is needed.
func (h *conditionalAcks) add(o conditionalAck, fallback func() shard.Fallback) {
	from := h.batch.part(o.receipt.Shard())
	switch {
	case o.to == nil:
		from.Settle(o.receipt, shard.Acked)
		return
	case o.to == from:
		from.AckUnlessDeclined(o.receipt)
	case o.to.durable() && from.durable():
		f := fallback()
		f.Token = o.token
		for _, q := range o.others {
			if q.Durable {
				f.Others = append(f.Others, q.ID)
			}
		}
		from.AddFallback(o.to.number, &f)
		from.Settle(o.receipt, shard.Acked)
		return
	default:
		o.deferred = true
		if !o.to.durable() { // its node may be lost
			o.to.tokens = append(o.to.tokens, shard.Deleted.Mark(o.token))
		}
	}
	h.open = append(h.open, o)
}

// cancel forgets the latest ack, whose batch has been refused whole.
func (h *conditionalAcks) cancel(token uint64) {
	if n := len(h.open); n > 0 && h.open[n-1].token == token {
		h.open = h.open[:n-1]
	}
}

// takeVerdicts takes the verdicts out of some refused tokens, and returns the rest.
func (h *conditionalAcks) takeVerdicts(refused []uint64) []uint64 {
	return slices.DeleteFunc(refused, func(marked uint64) bool {
		token, reason := shard.DeclineOf(marked)
		if reason != 0 {
			if h.declined == nil {
				h.declined = map[uint64]shard.Decline{}
			}
			h.declined[token] = reason
		}
		return reason != 0
	})
}

// needRemoteVerdicts reports whether some verdict may have to come from another node.
func (h *conditionalAcks) needRemoteVerdicts() bool {
	return h.client.clustered && slices.ContainsFunc(h.open, func(o conditionalAck) bool { return o.deferred })
}

// conclude ends a round. It adds the acks that have waited to the batch, and calls declined for each message whose
// receipt the caller must settle. If awaitErr is set, some verdicts have not come: a durable shard will yet take
// its messages, but the others may be lost.
func (h *conditionalAcks) conclude(awaitErr error, declined func(index int, reason shard.Decline)) {
	for _, o := range h.open {
		reason := h.declined[o.token]
		if reason == 0 && awaitErr != nil && o.deferred && !o.to.durable() {
			reason = shard.Deleted
		}
		switch {
		case reason != 0 && !slices.ContainsFunc(o.others, h.stillExists):
			declined(indexOf(o.token), reason)
		case reason != 0 || o.deferred:
			h.client.Settle(h.batch, o.receipt, shard.Acked)
		}
	}
	clear(h.open)
	h.open, h.declined = h.open[:0], nil
}

func (h *conditionalAcks) stillExists(q *catalog.Queue) bool {
	return !q.Closing() && h.client.broker.catalog.Has(q)
}
