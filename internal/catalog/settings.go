package catalog

import "github.com/usagi-mq/usagi/internal/wire"

// Unlimited stands for a limit that is not set.
const Unlimited = -1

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

// Settings are what a queue's arguments ask of the broker. Times are in milliseconds, and none is
// longer than ten years.
type Settings struct {
	Quorum               bool // every message is persistent
	SingleActiveConsumer bool

	// Each of these may be Unlimited.
	MessageTTL, Expires, MaxLength, MaxBytes, DeliveryLimit, ConsumerTimeout int64

	RejectPublish      bool // a full queue refuses a new message, and does not drop its oldest
	DeadLetterRejected bool // and it dead-letters the one that it refuses
	MaxPriority        uint8
	DeadLetter         *DeadLetter    // nil if there is no dead-letter exchange
	Retry              Retry          // zero if returned messages do not wait
	Deduplication      *Deduplication // nil if duplicates are let in
}

// DeadLetter says where a queue's dead messages go. Exchange and Key are at most 255 bytes long.
type DeadLetter struct {
	Exchange, Key string
	HasKey        bool // Key, even if empty, replaces the message's routing keys
	AtLeastOnce   bool
}

// Retry says which kinds of requeued message wait before their next delivery, and for how long.
type Retry struct {
	Failed, Returned bool
	Min, Max         int64
}

// Deduplication says for how long a queue remembers the ids of its messages, and how many.
type Deduplication struct{ TTL, Size int64 }

// draft is Settings in the making. Its optional parts are there from the start, so that an argument
// can be taken in before or without the one that turns its feature on.
type draft struct {
	Settings
	deadLetter    DeadLetter
	deduplication Deduplication

	deadLetters, deduplicates bool
}

func settingsOf(arguments wire.Table) Settings {
	d := draft{
		Settings: Settings{
			MessageTTL: Unlimited, Expires: Unlimited, MaxLength: Unlimited, MaxBytes: Unlimited,
			DeliveryLimit: Unlimited, ConsumerTimeout: Unlimited, Retry: Retry{Max: maxMilliseconds},
		},
		deduplication: Deduplication{TTL: defaultCacheTTL, Size: defaultCacheSize},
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
		d.Retry = Retry{}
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
