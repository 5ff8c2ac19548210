package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/shard"
)

// This file follows the messages that a dry run would set moving, as far as the next queue.

// So many kinds of message are routed for one queue: fewer, once a preview's patience has run out.
const maxSamples, fewSamples = 1000, 4

// A deadLetterRoute is where some of a queue's messages would go.
type deadLetterRoute struct {
	targets []*catalog.Queue
	count   int
}

// routeDeadLetters counts what becomes of the first so many of a queue's messages, if they overflow.
func (c *lossCount) routeDeadLetters(change *answer.Change, q *catalog.Queue, count int) {
	routes, sampled := c.sampleRoutes(q, count)
	change.Estimated = change.Estimated || sampled != count
	lost := count
	for _, r := range routes {
		if len(r.targets) == 0 {
			continue
		}
		share := r.count * count / sampled
		lost, change.DeadLettered = lost-share, change.DeadLettered+share
		for _, target := range r.targets {
			c.send(share, q, target)
			c.outlookOf(target).deadLetters += share
		}
	}
	if !slices.ContainsFunc(routes, func(r deadLetterRoute) bool { return len(r.targets) == 0 }) && routes != nil {
		change.DeadLettered = count // which rounding has lowered
		return
	}
	if c.preview.AddsRoutes || routes == nil {
		change.AtRisk = lost
	} else {
		change.Discarded = lost
	}
	if routes != nil && !c.preview.AddsRoutes && (change.DeadLettered > 0 || change.Notes == nil) {
		change.Notes = append(change.Notes, "Those that are discarded are dead letters which would reach no queue.")
	}
}

// sampleRoutes gives routes that stand for some of those messages, and for all if it could read them in time.
func (c *lossCount) sampleRoutes(q *catalog.Queue, count int) (routes []deadLetterRoute, sampled int) {
	to := c.outlookOf(q).settings.DeadLetter
	if targets, byProperties := c.deadLetterTargets(q, shard.Sample{}); to.HasKey && !byProperties {
		return []deadLetterRoute{{targets, count}}, count
	}
	for _, byProperties := range []bool{false, true} {
		query := shard.HeadsQuery{Count: count, ByProperties: byProperties, MaxSamples: maxSamples, Patience: c.patience()}
		if query.Patience <= 0 {
			query.MaxSamples = fewSamples
		}
		samples, _ := headsQuestion.ask(c.Broker, q, query) // with none, the messages are at risk
		routes, sampled = nil, 0
		propertiesMatter := false
		for _, s := range samples {
			targets, matter := c.deadLetterTargets(q, s)
			routes, sampled, propertiesMatter = append(routes, deadLetterRoute{targets, s.Count}), sampled+s.Count, propertiesMatter || matter
		}
		if !propertiesMatter {
			break
		}
	}
	return routes, sampled
}

func (c *lossCount) deadLetterTargets(q *catalog.Queue, s shard.Sample) (targets []*catalog.Queue, byProperties bool) {
	probe := catalog.Probe{Vhost: q.Vhost, Exchange: s.Exchange, Key: s.Key, Properties: s.Properties, DiesIn: q, Fate: message.Overflowed}
	if s.Properties != nil {
		probe.Headers = message.Headers(s.Properties)
	}
	return c.catalog.Targets(probe, c.outlookOf(q).settings.DeadLetter)
}

// send notes messages that go from one queue to another, and takes them to be of the mean size there.
func (c *lossCount) send(count int, from, to *catalog.Queue) {
	state, _ := c.InspectSince(from, c.began)
	o := c.outlookOf(to)
	o.arriving += count
	o.arrivingBytes += int64(count) * (state.Bytes + state.UnackedBytes) / int64(max(state.Ready+state.Held+state.Unacked, 1))
}

// countPushedOut covers the queues that have no room for all that would arrive.
func (c *lossCount) countPushedOut() {
	for _, q := range slices.SortedFunc(maps.Keys(c.outlooks), func(a, b *catalog.Queue) int { return cmp.Compare(a.ID, b.ID) }) {
		o := c.outlooks[q]
		limited := o.settings.MaxLength != queue.Unlimited || o.settings.MaxBytes != queue.Unlimited
		if o.arriving == 0 || o.deleted || !limited || o.settings.Stream != nil {
			continue
		}
		loss := c.pushedOut(q, o)
		if loss == (answer.Loss{}) {
			continue
		}
		if o.change < 0 {
			o.change, c.changes = len(c.changes), append(c.changes, answer.Change{Action: answer.Affect, Kind: answer.Queue, Vhost: q.Vhost, Name: q.Name})
		}
		change := &c.changes[o.change]
		change.Loss = change.Plus(loss)
		change.Notes = append(change.Notes, fmt.Sprintf("Its length limit leaves no room for all of the %d that would arrive.", o.arriving))
	}
}

func (c *lossCount) pushedOut(q *catalog.Queue, o *outlook) (loss answer.Loss) {
	state, _ := c.InspectSince(q, c.began)
	if state.Away {
		return answer.Loss{Uncounted: 1}
	}
	staying := max(state.Ready-o.excess, 0)
	total, bytes := staying+o.arriving, state.Bytes*int64(staying)/int64(max(state.Ready, 1))+o.arrivingBytes
	var over int
	if o.settings.MaxLength != queue.Unlimited {
		over = total - int(o.settings.MaxLength)
	}
	if limit := o.settings.MaxBytes; limit != queue.Unlimited && bytes > limit {
		over, loss.Estimated = max(over, total-int(float64(total)*float64(limit)/float64(bytes))), true
	}
	if o.settings.RejectPublish { // it takes back its own, and a shovel waits
		over = min(over, o.deadLetters)
	}
	switch {
	case over <= 0:
		return answer.Loss{}
	case state.Consumers > o.lostConsumers || c.keepsDeadLetters(q, o):
		loss.AtRisk = over
	default:
		loss.Discarded = over
	}
	return loss
}

// keepsDeadLetters says that what a queue has no room for may reach another.
func (c *lossCount) keepsDeadLetters(q *catalog.Queue, o *outlook) bool {
	to := o.settings.DeadLetter
	if to == nil || o.settings.RejectPublish && !o.settings.DeadLetterRejected {
		return false
	}
	targets, byProperties := c.deadLetterTargets(q, shard.Sample{})
	return !to.HasKey || byProperties || len(targets) > 0 || c.preview.AddsRoutes
}
