package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// justNow takes the place of recently for a redelivery and for a get, since a loop or a client that polls repeats them often.
const justNow = time.Minute

func (e *exam) parkedMessages() {
	for _, q := range e.queues {
		if q.Parked > 0 {
			e.reportQueue(apitypes.Warning, q, func() (string, string) {
				e.offerPeek(q, apitypes.Parked, "See the parked messages")
				return fmt.Sprintf("Queue '%s' has parked %s that consumers gave back too often. They are kept, and are not delivered.", q.Name, messages(int64(q.Parked))),
					"See them with 'usagi peek QUEUE --state parked' and fix what fails. With the same --state, 'usagi replay' delivers them again, " +
						"and 'usagi move' or 'usagi delete' takes them away."
			})
		}
	}
}

func (e *exam) orphanedKeptQueues() {
	for _, q := range e.queues {
		owns := func(s catalog.Shovel) bool {
			return s.Vhost == q.Vhost && s.SpoolQueue() == q.Name || s.OwnQueue() == q.Name
		}
		unbound := q.IsShovels() && q.Consumers == 0 && len(e.catalog.BindingsTo(q.Vhost, q.Name, false)) == 0
		if (q.IsKept() || unbound) && q.Ready > 0 && !slices.ContainsFunc(e.catalog.Shovels(), owns) {
			e.reportQueue(apitypes.Warning, q, func() (string, string) {
				e.offerPeek(q, apitypes.Ready, "See the messages")
				return fmt.Sprintf("Queue '%s' has %s that a shovel took from a source for which it no longer exists.", q.Name, messages(int64(q.Ready))),
					"They are not at that source any more. Send them on with 'usagi move' or another shovel, and delete the queue."
			})
		}
	}
}

func (e *exam) redeliveryLoops() {
	for _, q := range e.queues {
		if e.within(justNow, q.Looped) && q.Ready+q.Unacked > 0 {
			e.reportQueue(apitypes.Warning, q, func() (string, string) {
				e.offerPolicy(q, "Space out the tries", fieldtable.Table(nil).With("delayed-retry-min", fieldtable.Int64(1000)))
				return fmt.Sprintf("A message in queue '%s' has been given back %d times, and is delivered again at once each time.", q.Name, q.Returns),
					"Reject a message that cannot be handled without requeueing it, or give the queue a delivery-limit and a " +
						"dead-letter-exchange by a policy. With delayed-retry-min the tries are spaced out."
			})
		}
	}
}

// unattendedQueues skips those that empty or bound themselves, such as a queue in which messages
// wait for their time to live.
func (e *exam) unattendedQueues() {
	for _, q := range e.queues {
		s := q.Settings()
		if q.Consumers > 0 || q.Ready == 0 || s.Stream != nil || q.DelaysByExpiry(s) || q.dropsHead() ||
			!e.within(recently, q.Arrived) || e.within(justNow, q.Fetched) {
			continue
		}
		e.reportQueue(apitypes.Warning, q, func() (string, string) {
			fix := "Start its consumer. If nobody needs these messages, unbind or delete the queue, or bound it with a max-length policy."
			e.offerPeek(q, apitypes.Ready, "See the messages")
			if q.DeadLetters {
				fix = "They are dead letters: see why they died with 'usagi peek', fix that, and send them back with 'usagi replay'."
			}
			return fmt.Sprintf("Queue '%s' is growing and has no consumer: it has %s ready.", q.Name, messages(int64(q.Ready))), fix
		})
	}
}

// dropsHead reports whether one more message like those that are ready would push out another.
func (q *queue) dropsHead() bool {
	s, ready := q.Settings(), int64(q.Ready)
	return !s.RejectPublish && (s.MaxLength != backlog.Unlimited && ready >= s.MaxLength ||
		s.MaxBytes != backlog.Unlimited && q.Bytes+q.Bytes/ready > s.MaxBytes)
}

// downgradedMessages skips the queues that end with their client, which nobody expects to last.
func (e *exam) downgradedMessages() {
	for _, q := range e.queues {
		holds := q.Downgraded != 0 && q.Length() > 0
		if (holds || e.within(recently, q.Downgraded)) && !q.AutoDelete && !q.IsExclusive() {
			e.reportQueue(apitypes.Warning, q, func() (string, string) {
				return fmt.Sprintf("Queue '%s' is not durable, but is sent persistent messages: a restart will lose them, although they were confirmed.", q.Name),
					"Delete the queue once it is empty and declare it as durable, or publish its messages as transient."
			})
		}
	}
}
