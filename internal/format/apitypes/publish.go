package apitypes

import (
	"fmt"
	"strings"
	"time"
)

// Publication is what became of a published message. If it simply entered its queues, only Routed is set, as in RabbitMQ's
// response.
type Publication struct {
	// Routed says that some binding matched, whatever happened to the message afterwards.
	Routed bool `json:"routed"`
	// Queued are the queues that took it, and Duplicate those that discarded it, having seen its x-deduplication-header.
	Queued    []string `json:"queued_in,omitempty"`
	Duplicate []string `json:"duplicate_in,omitempty"`
	// TooSmall are those among Queued whose limit lets not even this one message wait.
	TooSmall []string `json:"no_room_in,omitempty"`
	// Due is until when the queues that took it keep it from their consumers.
	Due int64 `json:"due_at,omitempty"`
	// Delayed are the x-delayed-message exchanges that hold it, and route it at DelayedUntil.
	Delayed      []string `json:"delayed_in,omitempty"`
	DelayedUntil int64    `json:"delayed_until,omitempty"`
	// Note says the same in words.
	Note string `json:"note,omitempty"`
}

// Discarded says that every queue which the message reached knew it for a duplicate.
func (p *Publication) Discarded() bool {
	return len(p.Duplicate) > 0 && len(p.Queued)+len(p.Delayed) == 0
}

// Describe returns the sentences for a Note.
func (p *Publication) Describe() string {
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	when := func(millis int64) string { return time.UnixMilli(millis).UTC().Format("2006-01-02 15:04:05 UTC") }
	switch {
	case len(p.Queued) > 0 && p.Due != 0:
		say("It is scheduled in %s, and no consumer gets it before %s.", Listed(Queue, p.Queued), when(p.Due))
	case len(p.Queued) > 0:
		say("It was taken by %s.", Listed(Queue, p.Queued))
	}
	if len(p.TooSmall) > 0 {
		say("The length limit of %s has no room for it, so it overflows there unless a consumer takes it at once.", Listed(Queue, p.TooSmall))
	}
	if len(p.Delayed) > 0 {
		say("It waits in %s until %s, and is routed by the bindings of that time.", Listed(Exchange, p.Delayed), when(p.DelayedUntil))
	}
	if len(p.Duplicate) > 0 {
		say("It was discarded as a duplicate by %s, where its x-deduplication-header had been seen before.", Listed(Queue, p.Duplicate))
	}
	return strings.Join(sentences, " ")
}
