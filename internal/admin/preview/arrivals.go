package preview

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file follows the messages that a dry run would set moving, as far as the next queue.

// So many kinds of message are routed for one queue: fewer, once readTimeout has passed.
const maxSamples, fewSamples = 1000, 4

// briefTTL is a time to live, in milliseconds, that leaves nobody the time to start a consumer.
const briefTTL = 60_000

// A deadLetterRoute is where some of a queue's messages would go.
type deadLetterRoute struct {
	targets  []*catalog.Queue
	count    int
	meanSize int64
}

// routeDeadLetters counts what becomes of the first so many of a queue's messages, if they overflow.
func (c *lossCount) routeDeadLetters(change *apitypes.Change, q *catalog.Queue, count int) {
	routes, sampled := c.sampleRoutes(q, count)
	change.Estimated = change.Estimated || sampled != count
	lost, waits := count, c.effectOn(q).settings.DeadLetter.AtLeastOnce
	for _, r := range routes {
		if len(r.targets) == 0 {
			continue
		}
		share := r.count * count / sampled
		lost, change.DeadLettered = lost-share, change.DeadLettered+share
		for _, target := range r.targets {
			o := c.effectOn(target)
			o.receive(share, r.meanSize)
			if !waits {
				o.deadLetters += share
			}
		}
	}
	if allArrive := routes != nil && !slices.ContainsFunc(routes, func(r deadLetterRoute) bool { return len(r.targets) == 0 }); allArrive || waits {
		change.DeadLettered = count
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

// sampleRoutes returns routes that stand for some of those messages, and for all if it could read them in time.
func (c *lossCount) sampleRoutes(q *catalog.Queue, count int) (routes []deadLetterRoute, sampled int) {
	to := c.effectOn(q).settings.DeadLetter
	targets, byProperties := c.deadLetterTargets(q, shard.Sample{})
	sizeMatters := slices.ContainsFunc(targets, func(t *catalog.Queue) bool { return c.effectOn(t).settings.MaxBytes != backlog.Unlimited })
	if to.HasKey && !byProperties && !sizeMatters {
		return []deadLetterRoute{{targets, count, c.meanSize(q)}}, count
	}
	for _, byProperties := range []bool{false, true} {
		query := shard.HeadsQuery{Count: count, ByProperties: byProperties, MaxSamples: maxSamples, Timeout: c.timeLeft()}
		if query.Timeout <= 0 {
			query.MaxSamples = fewSamples
		}
		samples, _ := headsCall.Ask(c.Broker, q, query) // with none, the messages are at risk
		routes, sampled = nil, 0
		propertiesMatter := false
		for _, s := range samples {
			targets, matter := c.deadLetterTargets(q, s)
			routes, sampled, propertiesMatter = append(routes, deadLetterRoute{targets, s.Count, s.Bytes / int64(s.Count)}), sampled+s.Count, propertiesMatter || matter
		}
		if !propertiesMatter {
			break
		}
	}
	return routes, sampled
}

func (c *lossCount) deadLetterTargets(q *catalog.Queue, s shard.Sample) (targets []*catalog.Queue, byProperties bool) {
	probe := catalog.Probe{Vhost: q.Vhost, Exchange: s.Exchange, Key: s.Key, Properties: s.Properties, DiesIn: q, DeathReason: message.Overflowed}
	if s.Properties != nil {
		probe.Headers = message.Headers(s.Properties)
	}
	if len(s.BCC) > 0 {
		probe.Headers = probe.Headers.With("BCC", fieldtable.Value{Type: fieldtable.TypeArray, Data: s.BCC})
	}
	return c.Catalog().Targets(probe, c.effectOn(q).settings.DeadLetter)
}

func (o *queueEffect) receive(count int, meanSize int64) {
	o.arriving, o.arrivingBytes = o.arriving+count, o.arrivingBytes+int64(count)*meanSize
}

func (c *lossCount) meanSize(q *catalog.Queue) int64 {
	state, _ := c.InspectSince(q, c.began)
	return (state.Bytes + state.UnackedBytes) / int64(max(state.Ready+state.Held+state.Unacked, 1))
}

// overflowOf is how many messages a queue has no room for if some arrive behind those that it has. It takes those of
// each group to be of one size.
func overflowOf(s *backlog.Settings, present int, presentBytes int64, arriving int, arrivingBytes int64) (over int) {
	if s.MaxLength != backlog.Unlimited {
		over = max(present+arriving-int(s.MaxLength), 0)
	}
	// share is how many of some messages make up at least a part of their bytes.
	share := func(count int, part, whole int64) int {
		return int(math.Ceil(float64(count) * float64(part) / float64(whole)))
	}
	switch excess := presentBytes + arrivingBytes - s.MaxBytes; {
	case s.MaxBytes == backlog.Unlimited || excess <= 0:
		return over
	case s.RejectPublish:
		return max(over, share(arriving, min(excess, arrivingBytes), max(arrivingBytes, 1)))
	case excess <= presentBytes:
		return max(over, share(present, excess, presentBytes))
	default:
		return max(over, present+share(arriving, excess-presentBytes, arrivingBytes))
	}
}

// countPushedOut covers the queues that have no room for all that would arrive.
func (c *lossCount) countPushedOut() {
	for _, q := range slices.SortedFunc(maps.Keys(c.effects), func(a, b *catalog.Queue) int { return cmp.Compare(a.ID, b.ID) }) {
		o := c.effects[q]
		if o.arriving == 0 && !o.unknownArrivals || o.deleted || o.settings.Stream != nil {
			continue
		}
		loss, note := c.pushedOut(q, o)
		if loss == (apitypes.Loss{}) {
			continue
		}
		if o.change < 0 {
			o.change, c.changes = len(c.changes), append(c.changes, apitypes.Change{Action: apitypes.Affect, Kind: apitypes.Queue, Vhost: q.Vhost, Name: q.Name})
		}
		change := &c.changes[o.change]
		change.Loss, change.Notes = change.Plus(loss), append(change.Notes, note)
	}
}

func (c *lossCount) pushedOut(q *catalog.Queue, o *queueEffect) (loss apitypes.Loss, note string) {
	s := o.settings
	limited, brief := s.MaxLength != backlog.Unlimited || s.MaxBytes != backlog.Unlimited, uint64(s.MessageTTL) <= briefTTL
	if !limited && !brief {
		return loss, ""
	}
	var state shard.QueueState
	if c.Catalog().Has(q) { // or else it is yet to be declared
		state, _ = c.InspectSince(q, c.began)
	}
	if state.Away || o.unknownArrivals && (brief || !s.RejectPublish) {
		return apitypes.Loss{Uncounted: 1}, "It has a limit, and may not keep all that would arrive."
	}
	staying := max(state.Ready-o.excess, 0)
	over := overflowOf(s, staying, state.Bytes*int64(staying)/int64(max(state.Ready, 1)), o.arriving, o.arrivingBytes)
	if s.RejectPublish { // it takes back its own, and a shovel waits
		over = min(over, o.deadLetters)
	}
	consumed := state.Consumers > o.lostConsumers
	switch {
	case brief && !consumed && s.DeadLetter == nil:
		return apitypes.Loss{AtRisk: max(o.arriving, over)}, fmt.Sprintf("It has no consumer, and what arrives expires in %v.", time.Duration(s.MessageTTL)*time.Millisecond)
	case over == 0:
		return loss, ""
	case consumed || c.keepsDeadLetters(q, o):
		loss.AtRisk = over
	default:
		loss.Discarded = over
	}
	loss.Estimated = s.MaxBytes != backlog.Unlimited
	return loss, fmt.Sprintf("Its length limit leaves no room for all of the %d that would arrive.", o.arriving)
}

// keepsDeadLetters reports whether what a queue has no room for may reach another.
func (c *lossCount) keepsDeadLetters(q *catalog.Queue, o *queueEffect) bool {
	to := o.settings.DeadLetter
	if to == nil || o.settings.RejectPublish && !o.settings.DeadLetterRejected {
		return false
	}
	targets, byProperties := c.deadLetterTargets(q, shard.Sample{})
	return to.AtLeastOnce || !to.HasKey || byProperties || len(targets) > 0 || c.preview.AddsRoutes
}
