package catalog

import (
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/wire"
)

const (
	minute = 60 * 1000
	// maxMilliseconds is ten years, RabbitMQ's limit for a time to live.
	maxMilliseconds = 10 * 365 * 24 * 60 * minute

	quorumDeliveryLimit   = 20
	quorumConsumerTimeout = 30 * minute

	defaultCacheTTL  = 60 * minute
	defaultCacheSize = 100_000
	maxCacheSize     = 10_000_000
)

// draft is Settings in the making. Its optional parts are there from the start, so that an argument
// can be taken in before or without the one that turns its feature on.
type draft struct {
	queue.Settings
	deadLetter    queue.DeadLetter
	deduplication queue.Deduplication

	deadLetters, deduplicates bool
}

func settingsOf(arguments wire.Table) queue.Settings {
	d := draft{
		Settings: queue.Settings{
			MessageTTL: queue.Unlimited, Expires: queue.Unlimited, MaxLength: queue.Unlimited, MaxBytes: queue.Unlimited,
			DeliveryLimit: queue.Unlimited, ConsumerTimeout: queue.Unlimited, Retry: queue.Retry{Max: maxMilliseconds},
		},
		deduplication: queue.Deduplication{TTL: defaultCacheTTL, Size: defaultCacheSize},
	}
	for _, a := range queueArguments {
		if value, given := arguments.Get(a.name); given && a.set != nil {
			a.set(&d, value)
		}
	}
	if d.deadLetters {
		d.DeadLetter = new(d.deadLetter)
	}
	if d.deduplicates {
		d.Deduplication = new(d.deduplication)
	}
	if !d.Retry.Failed && !d.Retry.Returned {
		d.Retry = queue.Retry{}
	}
	return d.Settings
}

func (d *draft) setDeadLetterExchange(v wire.Value) {
	d.deadLetter.Exchange, d.deadLetters = string(v.Data), true
}

func (d *draft) setDeadLetterKey(v wire.Value) {
	d.deadLetter.Key, d.deadLetter.HasKey = string(v.Data), true
}

func (d *draft) setOverflow(v wire.Value) {
	d.DeadLetterRejected = is(v, "reject-publish-dlx")
	d.RejectPublish = d.DeadLetterRejected || is(v, "reject-publish")
}

func (d *draft) setQueueType(v wire.Value) {
	if d.Quorum = is(v, "quorum"); d.Quorum {
		d.DeliveryLimit, d.ConsumerTimeout = quorumDeliveryLimit, quorumConsumerTimeout
	}
}

func (d *draft) setRetryMin(v wire.Value) {
	d.Retry.Min, d.Retry.Failed, d.Retry.Returned = integerOf(v), true, true
}

func (d *draft) setRetryType(v wire.Value) {
	d.Retry.Failed, d.Retry.Returned = is(v, "all") || is(v, "failed"), is(v, "all") || is(v, "returned")
}

func is(value wire.Value, text string) bool {
	return value.Type == wire.TypeText && string(value.Data) == text
}

func integerOf(value wire.Value) int64 {
	n, _ := value.Int()
	return n
}
