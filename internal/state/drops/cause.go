package drops

// Cause is why a message was discarded.
type Cause uint8

// The causes. A message that reaches a queue as a dead letter has not been discarded.
const (
	Unroutable Cause = iota
	Expired
	Overflow
	Rejected
	DeliveryLimit
	TargetMissing
	Cycle
	Duplicate
	Purged
	Deleted
	QueueDeleted
	NodeLost
	// Causes is how many there are.
	Causes
)

var causes = [Causes]struct{ name, meaning string }{
	Unroutable:    {"unroutable", "no binding led to a queue"},
	Expired:       {"expired", "the time to live ran out, with no dead-letter exchange"},
	Overflow:      {"overflow", "the queue was full"},
	Rejected:      {"rejected", "a consumer rejected them, with no dead-letter exchange"},
	DeliveryLimit: {"delivery_limit", "they came back too often, with no dead-letter exchange"},
	TargetMissing: {"dead_letter_target_missing", "the dead-letter exchange was missing, or led to no queue"},
	Cycle:         {"dead_letter_cycle", "dead-lettering would have sent them round for ever"},
	Duplicate:     {"duplicate", "the queue had seen their x-deduplication-header"},
	Purged:        {"purged", "the queue was purged"},
	Deleted:       {"deleted", "they were chosen and deleted"},
	QueueDeleted:  {"queue_deleted", "they were in it when it was deleted"},
	NodeLost:      {"node_lost", "the queue was not durable, and ended with its node"},
}

func (c Cause) String() string { return causes[c].name }

// Meaning explains the cause to somebody who is looking at a count of messages.
func (c Cause) Meaning() string { return causes[c].meaning }

// Names lists the causes.
func Names() (names []string) {
	for c := range Causes {
		names = append(names, c.String())
	}
	return names
}
