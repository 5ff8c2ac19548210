package backlog

import "strconv"

// Unlimited is the value of a setting that has no bound.
const Unlimited = -1

// Settings are what a queue's arguments and policies ask of the broker. The catalog works them
// out, and the shard and the broker act on them. Times are in milliseconds.
//
// What every publish reads comes first, to share a cache line.
type Settings struct {
	Quorum             bool // every message is persistent
	RejectPublish      bool // when full, rather than drop the head
	DeadLetterRejected bool // and dead-letter the rejected messages
	MaxPriority        uint8
	IgnoresPriority    bool // a quorum queue that has no two priorities, unless MaxPriority is set

	SingleActiveConsumer bool
	// Parks says that the delivery limit is only a default, so a message that exceeds it is parked rather than dropped.
	Parks bool
	// Remnant marks what is left of a deleted queue: the dead letters that had no disk to go to.
	Remnant bool

	// Stream is set if the queue is one. Of the other settings only ConsumerTimeout then applies.
	Stream        *Retention
	Deduplication *Deduplication
	// PastTTLs are for the messages that came before a policy changed MessageTTL.
	PastTTLs PastTTLs

	// Each of these may be Unlimited.
	MessageTTL, Expires, MaxLength, MaxBytes, DeliveryLimit, ConsumerTimeout int64

	DeadLetter *DeadLetter
	Retry      Retry
}

// Retention says how much of a stream is kept.
type Retention struct {
	MaxAge, MaxBytes int64 // each may be Unlimited
	SegmentBytes     int64 // the most that is dropped at once
	// Cleaning is set if the stream is compacted: it keeps the latest record of each key.
	Cleaning *Cleaning
}

// Cleaning says when a compacted stream loses the records that later ones have superseded. Times are in milliseconds.
type Cleaning struct {
	// A record is left alone until it is SegmentAge old, or Retention.SegmentBytes have followed it.
	SegmentAge int64
	// It is never cleaned before it is MinLag old. Once it is MaxLag old, which may be Unlimited, nothing else delays that.
	MinLag, MaxLag int64
	// DirtyRatio is the share of the stream, from 0 to 1, that must be waiting for a cleaning to begin.
	DirtyRatio float64
	// TombstoneLife is how long a record with a null value stays after the first cleaning that reached it.
	TombstoneLife int64
}

// DeadLetter says where a queue's dead letters go.
type DeadLetter struct {
	Exchange, Key       string
	HasKey, AtLeastOnce bool
}

// Retry says which returned messages are held back, and for how long.
type Retry struct {
	Failed, Returned bool
	Min, Max         int64
}

// Deduplication says for how long, and for how many more ids, an id is remembered.
type Deduplication struct{ TTL, Size int64 }

var unitSeconds = map[byte]int64{'Y': 365 * 86400, 'M': 30 * 86400, 'D': 86400, 'h': 3600, 'm': 60, 's': 1}

// ParseInterval reads a stream's length of time, such as 7D or 90s, as milliseconds.
func ParseInterval(text string) (milliseconds int64, ok bool) {
	if text == "" {
		return 0, false
	}
	const longest = 1 << 50 // far beyond any use, and safe to add to a time
	last := len(text) - 1
	n, err := strconv.ParseUint(text[:last], 10, 63)
	unit := 1000 * unitSeconds[text[last]]
	if err != nil || unit == 0 {
		return 0, false
	}
	return min(int64(n), longest/unit) * unit, true
}
