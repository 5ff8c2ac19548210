package catalog

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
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

	defaultSegmentBytes = 500_000_000
	maxSegmentBytes     = 3_000_000_000
)

// A settingsBuilder collects a queue's Settings. Its optional parts are there from the start, so that an argument can be set
// before or without the one that turns its feature on.
type settingsBuilder struct {
	backlog.Settings
	deadLetter    backlog.DeadLetter
	deduplication backlog.Deduplication
	retention     backlog.Retention
	cleaning      backlog.Cleaning
	rules         kafkabatch.Rules

	deadLetters, deduplicates, compacts bool
	keepsOld                            bool // its cleanup policy lacks delete, so its limits of age and size are not in force
}

// configOf works out a queue's settings from its arguments, its policies and the node's consumer timeout.
func configOf(arguments fieldtable.Table, policy EffectivePolicy, consumerTimeout int64) queueConfig {
	d := settingsBuilder{
		Settings: backlog.Settings{
			MessageTTL: backlog.Unlimited, Expires: backlog.Unlimited, MaxLength: backlog.Unlimited, MaxBytes: backlog.Unlimited,
			DeliveryLimit: backlog.Unlimited, ConsumerTimeout: cmp.Or(consumerTimeout, backlog.Unlimited),
			Retry: backlog.Retry{Max: maxMilliseconds},
		},
		deduplication: backlog.Deduplication{TTL: defaultCacheTTL, Size: defaultCacheSize},
		retention:     backlog.Retention{MaxAge: backlog.Unlimited, SegmentBytes: defaultSegmentBytes},
		cleaning:      backlog.Cleaning{SegmentAge: 7 * day, MaxLag: backlog.Unlimited, DirtyRatio: 0.5, TombstoneLife: day},
		rules:         noRules,
	}
	arguments = withoutCancelled(argumentsInForce(arguments))
	stream := typeOf(arguments) == Stream
	for i := range queueArguments {
		a := &queueArguments[i]
		if value, given := a.choose(arguments, policy.Definition); given && a.set != nil && a.suits.fits(stream) {
			a.set(&d, value)
		}
	}
	if stream {
		d.finishStream(policy)
	}
	if d.deadLetters {
		d.DeadLetter = new(d.deadLetter)
	}
	if d.deduplicates {
		d.Deduplication = new(d.deduplication)
	}
	if !d.Retry.Failed && !d.Retry.Returned {
		d.Retry = backlog.Retry{}
	}
	config := queueConfig{settings: d.Settings, effective: policy}
	if d.rules != noRules {
		config.rules = new(d.rules)
	}
	return config
}

func (d *settingsBuilder) finishStream(policy EffectivePolicy) {
	d.retention.MaxBytes, d.MaxBytes = d.MaxBytes, backlog.Unlimited
	if policy.forbidsBytes(d.retention.MaxBytes) {
		d.retention.MaxBytes = integerOf(policy.operatorBytes)
	}
	if d.keepsOld {
		d.retention.MaxAge, d.retention.MaxBytes = backlog.Unlimited, backlog.Unlimited
	}
	if d.compacts {
		d.retention.Cleaning, d.rules.Keyed = new(d.cleaning), true
	}
	d.Stream = new(d.retention)
}

// choose picks between a queue's own value for an argument and its policy's.
func (a *queueArgument) choose(arguments, policy fieldtable.Table) (_ fieldtable.Value, given bool) {
	own, hasOwn := arguments.Get(a.name)
	imposed, hasImposed := policy.Get(a.policyKey())
	ownWins := a.policy == argumentWins || a.policy == policyWinsOnQuorum && typeOf(arguments) != Quorum
	switch {
	case !hasImposed || a.policy == noPolicy || hasOwn && ownWins:
		return own, hasOwn
	case hasOwn && (a.policy == lowerWins || a.policy == policyWinsOnStream && typeOf(arguments) != Stream):
		return lower(own, imposed), true
	}
	return imposed, true
}

// lower returns the stricter of two limits. A negative one means no limit.
func lower(a, b fieldtable.Value) fieldtable.Value {
	if uint64(integerOf(a)) <= uint64(integerOf(b)) {
		return a
	}
	return b
}

func (d *settingsBuilder) setDeadLetterExchange(v fieldtable.Value) {
	d.deadLetter.Exchange, d.deadLetters = string(v.Data), true
	if d.deadLetter.Exchange == DefaultExchangeAlias {
		d.deadLetter.Exchange = ""
	}
}

func (d *settingsBuilder) setDeadLetterKey(v fieldtable.Value) {
	d.deadLetter.Key, d.deadLetter.HasKey = string(v.Data), true
}

func (d *settingsBuilder) setOverflow(v fieldtable.Value) {
	d.DeadLetterRejected = is(v, "reject-publish-dlx")
	d.RejectPublish = d.DeadLetterRejected || is(v, "reject-publish")
}

func (d *settingsBuilder) setQueueType(v fieldtable.Value) {
	d.Quorum = is(v, Quorum)
	if d.Quorum {
		d.DeliveryLimit, d.Parks = quorumDeliveryLimit, true
		if d.ConsumerTimeout == backlog.Unlimited {
			d.ConsumerTimeout = quorumConsumerTimeout
		}
	}
}

func (d *settingsBuilder) setRetryMin(v fieldtable.Value) {
	d.Retry.Min, d.Retry.Failed, d.Retry.Returned = integerOf(v), true, true
}

func (d *settingsBuilder) setRetryType(v fieldtable.Value) {
	d.Retry.Failed, d.Retry.Returned = is(v, "all") || is(v, "failed"), is(v, "all") || is(v, "returned")
}

func is(value fieldtable.Value, text string) bool {
	return value.Type == fieldtable.TypeText && string(value.Data) == text
}

func integerOf(value fieldtable.Value) int64 {
	n, _ := value.Int()
	return n
}
