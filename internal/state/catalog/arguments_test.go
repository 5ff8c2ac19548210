package catalog

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// spelt shows what the pointers in settings point to.
func spelt(s backlog.Settings) string {
	text, _ := json.Marshal(s)
	return string(text)
}

func TestArgumentsBecomeSettings(t *testing.T) {
	const tenYears = 315_360_000_000
	n := newNode(t)
	for i, c := range []struct {
		arguments fieldtable.Table
		change    func(*backlog.Settings)
	}{
		{table("x-queue-mode", "lazy", "x-queue-type", "undefined", "x-single-active-consumer", false, "x-overflow", "drop-head",
			"x-dead-letter-strategy", "at-least-once", "x-cache-ttl", 5, "x-message-deduplication", false,
			"x-delayed-retry-type", "disabled", "x-delayed-retry-min", 5), func(*backlog.Settings) {}},
		{table("x-message-ttl", 0, "x-expires", 2, "x-max-length", 3, "x-max-length-bytes", 4, "x-delivery-limit", 0,
			"x-consumer-timeout", 6, "x-max-priority", 255, "x-single-active-consumer", true), func(s *backlog.Settings) {
			*s = backlog.Settings{Expires: 2, MaxLength: 3, MaxBytes: 4, ConsumerTimeout: 6, MaxPriority: 255, SingleActiveConsumer: true}
		}},
		{table("x-queue-type", "quorum"), func(s *backlog.Settings) {
			s.Quorum, s.DeliveryLimit, s.Parks, s.ConsumerTimeout = true, 20, true, 1_800_000
		}},
		{table("x-delivery-limit", -2, "x-consumer-timeout", int64(math.MaxInt64), "x-queue-type", "quorum"),
			func(s *backlog.Settings) { s.Quorum, s.ConsumerTimeout = true, tenYears }},
		{table("x-overflow", "reject-publish"), func(s *backlog.Settings) { s.RejectPublish = true }},
		{table("x-overflow", "reject-publish-dlx"), func(s *backlog.Settings) { s.RejectPublish, s.DeadLetterRejected = true, true }},
		{table("x-dead-letter-exchange", "x", "x-dead-letter-strategy", "at-most-once"), func(s *backlog.Settings) { s.DeadLetter = &backlog.DeadLetter{Exchange: "x"} }},
		{table("x-dead-letter-exchange", "", "x-dead-letter-routing-key", ""), func(s *backlog.Settings) { s.DeadLetter = &backlog.DeadLetter{HasKey: true} }},
		{table("x-dead-letter-strategy", "at-least-once", "x-dead-letter-routing-key", "k", "x-dead-letter-exchange", "x"),
			func(s *backlog.Settings) {
				s.DeadLetter = &backlog.DeadLetter{Exchange: "x", Key: "k", HasKey: true, AtLeastOnce: true}
			}},
		{table("x-delayed-retry-min", 5), func(s *backlog.Settings) {
			s.Retry = backlog.Retry{Failed: true, Returned: true, Min: 5, Max: tenYears}
		}},
		{table("x-delayed-retry-type", "all", "x-delayed-retry-min", 5, "x-delayed-retry-max", 5), func(s *backlog.Settings) { s.Retry = backlog.Retry{Failed: true, Returned: true, Min: 5, Max: 5} }},
		{table("x-delayed-retry-type", "failed", "x-delayed-retry-min", 5), func(s *backlog.Settings) {
			s.Retry = backlog.Retry{Failed: true, Returned: false, Min: 5, Max: tenYears}
		}},
		{table("x-delayed-retry-type", "returned", "x-delayed-retry-min", 5), func(s *backlog.Settings) {
			s.Retry = backlog.Retry{Failed: false, Returned: true, Min: 5, Max: tenYears}
		}},
		{table("x-message-deduplication", true), func(s *backlog.Settings) { s.Deduplication = &backlog.Deduplication{TTL: 3_600_000, Size: 100_000} }},
		{table("x-message-deduplication", true, "x-cache-ttl", 1, "x-cache-size", 2), func(s *backlog.Settings) { s.Deduplication = &backlog.Deduplication{TTL: 1, Size: 2} }},
	} {
		want := backlog.Settings{MessageTTL: -1, Expires: -1, MaxLength: -1, MaxBytes: -1, DeliveryLimit: -1, ConsumerTimeout: -1}
		c.change(&want)
		spec := QueueSpec{Name: fmt.Sprint(i), Durable: true, Arguments: c.arguments}
		for _, q := range []*Queue{n.declare(spec), n.restart().declare(spec)} {
			if got := spelt(*q.Settings()); got != spelt(want) {
				t.Errorf("case %d:\n got %s\nwant %s", i, got, spelt(want))
			}
		}
	}
	if n.logged.Len() > 0 {
		t.Errorf("logged %s", &n.logged)
	}
}

func TestInvalidQueueArguments(t *testing.T) {
	const ttl, short = "a whole number of milliseconds from 0 to 315360000000", "a string of at most 255 bytes"
	long, clipped := strings.Repeat("é", 128), "'"+strings.Repeat("é", 32)+"...'"
	n := newNode(t)
	declare := func(arguments ...any) error {
		return errOf(n.client.DeclareQueue(QueueSpec{Name: "q", Durable: true, Arguments: table(arguments...)}))
	}
	for _, c := range []struct {
		arguments []any // the first is at fault
		problem   string
	}{
		{[]any{"x-expires", 0}, "0, but it must be a whole number of milliseconds from 1 to 315360000000"},
		{[]any{"x-message-ttl", -1}, "-1, but it must be " + ttl},
		{[]any{"x-message-ttl", int64(315360000001)}, "315360000001, but it must be " + ttl},
		{[]any{"x-message-ttl", "1000"}, "'1000' (type longstr), but it must be " + ttl},
		{[]any{"x-max-length", nil}, "no value (type void), but it must be a whole number of messages, 0 or more"},
		{[]any{"x-max-length-bytes", -2}, "-2, but it must be a whole number of bytes, 0 or more"},
		{[]any{"x-max-priority", 256}, "256, but it must be a whole number from 0 to 255"},
		{[]any{"x-overflow", "zz"}, "'zz', but it must be 'drop-head', 'reject-publish' or 'reject-publish-dlx'"},
		{[]any{"x-dead-letter-exchange", long}, clipped + ", but it must be " + short},
		{[]any{"x-dead-letter-routing-key", long, "x-dead-letter-exchange", ""}, clipped + ", but it must be " + short},
		{[]any{"x-dead-letter-routing-key", "k"}, "'k', but it needs x-dead-letter-exchange as well"},
		{[]any{"x-dead-letter-routing-key", true}, "true (type bool), but it must be " + short},
		{[]any{"x-dead-letter-strategy", 1}, "1 (type signedint), but it must be 'at-most-once' or 'at-least-once'"},
		{[]any{"x-delivery-limit", "3"}, "'3' (type longstr), but it must be a whole number, negative for no limit"},
		{[]any{"x-consumer-timeout", 0}, "0, but it must be a whole number of milliseconds, 1 or more"},
		{[]any{"x-queue-mode", "zz"}, "'zz', but it must be 'default' or 'lazy'"},
		{[]any{"x-queue-version", 3}, "3, but it must be 1 or 2"},
		{[]any{"x-queue-type", "Quorum"}, "'Quorum', but it must be 'classic', 'quorum' or 'stream'"},
		{[]any{"x-queue-type", nil}, "no value (type void), but it must be 'classic', 'quorum' or 'stream'"},
		{[]any{"x-max-age", "1D"}, "'1D', but it must be left out: it applies only to streams"},
		{[]any{"x-quorum-initial-group-size", 0}, "0, but it must be a whole number of replicas, 1 or more"},
		{[]any{"x-delayed-retry-type", "zz"}, "'zz', but it must be 'disabled', 'failed', 'returned' or 'all'"},
		{[]any{"x-delayed-retry-type", "all"}, "'all', but it needs x-delayed-retry-min as well"},
		{[]any{"x-delayed-retry-min", 0}, "0, but it must be a whole number of milliseconds from 1 to 315360000000"},
		{[]any{"x-delayed-retry-max", 5}, "5, but it needs x-delayed-retry-min as well"},
		{[]any{"x-delayed-retry-max", 5, "x-delayed-retry-min", 6}, "5, but it must be at least x-delayed-retry-min, which is 6"},
		{[]any{"x-message-deduplication", "true"}, "'true' (type longstr), but it must be a boolean, true or false"},
		{[]any{"x-cache-ttl", 0}, "0, but it must be a whole number of milliseconds from 1 to 315360000000"},
		{[]any{"x-cache-size", 10_000_001}, "10000001, but it must be a whole number of ids from 1 to 10000000"},
	} {
		n.refused(declare(c.arguments...), refusal.Precondition, fmt.Sprintf("invalid arg '%s' for queue 'q' IV: got %s", c.arguments[0], c.problem))
	}
	n.refused(declare("x-dead-letter-exchange", 1), refusal.Precondition,
		"invalid type 'signedint' for arg 'x-dead-letter-exchange' in queue 'q' IV: got 1 (type signedint), but it must be "+short)
	if len(n.Queues())+len(n.live) > 0 {
		t.Error("a refused declare made a queue")
	}
}

func TestNearMisses(t *testing.T) {
	for want, names := range map[string][]string{
		"x-message-ttl":       {"x-mesage-ttl", "x_message_ttl", "message-ttl", "X-Message-TTL", "messageTtl"},
		"x-max-length":        {"x-max-lenght"}, //nolint:misspell // the typo under test
		"x-expires":           {"x-expire", "expires"},
		"x-delayed-retry-max": {"x-delayed-retry-max "},
		"": {"x-message-ttl", "x-delayed-retry-min", "x-ha-policy", "x-queue-name", "x-max-size", "x-max-rate", "owner", "x-", "",
			strings.Repeat("\xff", 255)},
	} {
		for _, name := range names {
			if got := queueVocabulary.correct(name); got != want {
				t.Errorf("%q was taken for %q, want %q", name, got, want)
			}
		}
	}
}

func TestANearMissIsLoggedOnce(t *testing.T) {
	n := newNode(t)
	for range 2 {
		n.declare(QueueSpec{Name: "q", Arguments: table("owner", "me", "x-mesage-ttl", "anything")})
		n.exchange("x", "direct", "x-alternate-exchange", "y")
		n.exchange("quiet", "direct", "owner", "me")
	}
	log := n.logged.String()
	if strings.Count(log, "WARN") != 2 || !strings.Contains(log, "queue=q argument=x-mesage-ttl likely=x-message-ttl\n") ||
		!strings.Contains(log, "exchange=x argument=x-alternate-exchange likely=alternate-exchange\n") {
		t.Errorf("logged %s", log)
	}

	n.logged.Reset()
	n.declare(QueueSpec{Name: "huge", Arguments: fieldtable.Table(strings.Repeat(string(table("x-expire", 1)), 10_000))})
	if got := strings.Count(n.logged.String(), "x-expires"); got != maxSpellChecked {
		t.Errorf("%d names were corrected", got)
	}
}
