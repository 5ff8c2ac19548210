package preview

import (
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// readTimeout is how long one preview may spend on reading backlogs.
const readTimeout = time.Second

var (
	excessCall = broker.NewQueueCall("preview.excess", (*shard.Shard).Excess)
	headsCall  = broker.NewQueueCall("preview.heads", (*shard.Shard).SampleHeads)
)

// PeerCalls are what a node must serve for the previews that are made on others.
var PeerCalls = []broker.PeerCall{excessCall, headsCall}

// A lossCount works out what the effects of a dry run would cost. It first counts what each queue loses by itself, and
// then what is pushed out of the queues to which messages go (arrivals.go).
type lossCount struct {
	*broker.Broker
	preview *catalog.Preview
	began   time.Time
	changes []apitypes.Change
	// effects are on the queues that are changed, or get messages.
	effects map[*catalog.Queue]*queueEffect
}

// A queueEffect is what a dry run means for one queue.
type queueEffect struct {
	settings *backlog.Settings
	change   int // its place among the changes, or -1
	deleted  bool
	excess   int // what it loses by itself

	arriving, deadLetters int // the latter are among the former
	arrivingBytes         int64
	lostConsumers         int
	unknownArrivals       bool
}

// CountLosses returns the changes of a dry run, each with the messages that it would cost.
func CountLosses(b *broker.Broker, preview *catalog.Preview) []apitypes.Change {
	c := lossCount{Broker: b, preview: preview, began: time.Now(), changes: []apitypes.Change{}, effects: map[*catalog.Queue]*queueEffect{}}
	for _, e := range preview.Effects {
		change := e.Change
		if e.Queue != nil {
			c.count(&change, e)
		}
		if e.Queue == nil || e.Action != apitypes.Affect || change.Loss != (apitypes.Loss{}) {
			c.changes = append(c.changes, change)
		}
	}
	c.countPushedOut()
	return c.changes
}

func (c *lossCount) effectOn(q *catalog.Queue) *queueEffect {
	if c.effects[q] == nil {
		c.effects[q] = &queueEffect{settings: q.Settings(), change: -1}
	}
	return c.effects[q]
}

func (c *lossCount) timeLeft() time.Duration { return readTimeout - time.Since(c.began) }

func (c *lossCount) count(change *apitypes.Change, e catalog.Effect) {
	o := c.effectOn(e.Queue)
	switch e.Loss {
	case catalog.PushedOut:
		o.lostConsumers += e.Arrivals.LostConsumers
		o.unknownArrivals = o.unknownArrivals || e.Arrivals.From == nil
		if e.Arrivals.From != nil {
			o.receive(e.Arrivals.Count, c.meanSize(e.Arrivals.From))
		}
		return
	case catalog.OverNewLimits:
		o.settings, o.change = e.Settings, len(c.changes)
		if !tightens(e.Queue.Settings(), e.Settings) {
			return
		}
	default:
	}
	switch state, exists := c.InspectSince(e.Queue, c.began); {
	case !exists:
	case state.Away:
		change.Uncounted = 1
	case e.Loss == catalog.AllLost:
		change.Discarded, o.deleted = state.Length(), true
	case e.Loss == catalog.SomeLost:
		change.AtRisk = state.Length()
	default:
		c.countUnderSettings(change, e.Queue, state)
	}
}

// tightens reports whether new settings may take messages that the old ones let be.
func tightens(before, after *backlog.Settings) bool {
	lower := func(before, after int64) bool { return uint64(after) < uint64(before) } // Unlimited is the highest
	if before.Stream != nil && after.Stream != nil {
		return lower(before.Stream.MaxAge, after.Stream.MaxAge) || lower(before.Stream.MaxBytes, after.Stream.MaxBytes)
	}
	return lower(before.Expires, after.Expires) ||
		!after.RejectPublish && (before.RejectPublish || lower(before.MaxLength, after.MaxLength) || lower(before.MaxBytes, after.MaxBytes))
}

func (c *lossCount) countUnderSettings(change *apitypes.Change, q *catalog.Queue, state shard.QueueState) {
	o := c.effectOn(q)
	after := o.settings
	if after.Expires != backlog.Unlimited && after.Expires != q.Settings().Expires && state.Consumers == 0 && after.Stream == nil {
		change.Discarded, o.deleted = state.Length(), true
		change.Notes = append(change.Notes, fmt.Sprintf("It has no consumer, so it is deleted in %v unless it is used.", time.Duration(after.Expires)*time.Millisecond))
		return
	}
	fits := uint64(state.Ready) <= uint64(after.MaxLength) && uint64(state.Bytes) <= uint64(after.MaxBytes)
	if state.Ready > 0 && (!fits || after.Stream != nil) { // which spares most queues a call
		c.countExcess(change, q)
	}
	if later := state.Held + state.Unacked; later > 0 && !after.RejectPublish && after.Stream == nil {
		mean := c.meanSize(q)
		staying := state.Ready - o.excess
		if over := overflowOf(after, staying, int64(staying)*mean, later, int64(later)*mean); over > 0 {
			change.AtRisk += over
			change.Notes = append(change.Notes, "It has no room for all of its scheduled and unacked messages, if they come before it is consumed.")
		}
	}
}

func (c *lossCount) countExcess(change *apitypes.Change, q *catalog.Queue) {
	o := c.effectOn(q)
	after := o.settings
	excess, err := excessCall.Ask(c.Broker, q, shard.ExcessQuery{Settings: *after, Timeout: c.timeLeft()})
	o.excess, change.Estimated = excess.Count, excess.Estimated
	switch {
	case errors.Is(err, shard.ErrNoQueue):
	case err != nil:
		change.Uncounted = 1
	case after.DeadLetter == nil || after.Stream != nil:
		change.Discarded = excess.Count
	case excess.Count > 0:
		c.routeDeadLetters(change, q, excess.Count)
	}
}
