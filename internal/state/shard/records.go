package shard

import (
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// The records of a shard's log. Fields are varints. A record for a queue that is not there is skipped, since a queue
// can be deleted while records for it are on their way. Whatever depends on the time, a limit or a route was decided
// before the record was written.
//
//	create           queue
//	drop             queue
//	enqueue          n | n targets | size of the body | the stored message ...
//	remove           queue | lane | bytes of persistent bodies | (first position | count) ...
//	advance          queue | lane | next position      skips transient messages' positions, or starts an empty stream there
//	mark             queue | lane | position           the delivery mark: nothing from here on has been delivered
//	note             queue | lane | position | returns | death reason | size of the body
//	extent limits    queue | lane | bits of size | bits of time        makes the lane a stream
//	trim             queue | lane | position | skew, unless it is 0    as first offset, by position; only in logs of earlier versions
//	first offset     queue | offset                    drops a stream's records below it             in the manifest too
//	clean            queue | to | tombstones below | aborted below | time | tombstones' life      compacts a stream
//	cleaning         queue | the three offsets of clean | the same, as reached | first tombstone | tombstones' life |
//	                 until when they all stay | (to | time) ...                    in the manifest, and in a relocation
//	append           as enqueue, for one stream        a Kafka batch; skipped if it is a repeat or out of sequence
//	section          queue | from | to | first | time | group | (offset | a stored batch) ...      part of a copy from another
//	                                                   Kafka; skipped unless from is the group's offset, which becomes to
//	dedup            queue | time | id, 16 bytes                                   in the manifest too
//	offset           queue | offset + 1, or 0 to remove it | time | group | metadata | perhaps a leader epoch      in the manifest too
//	negative offset  as offset, with the offset negated                            in the manifest too
//	group members    vhost | group | its state, or nothing to remove it            in the manifest too
//	producer         queue | id | epoch | time | (sequence | count | offset) ...   in the manifest, and in a relocation
//
// These are for Kafka's transactions. All but the second are in the manifest too, and the last only there and in a relocation:
//
//	enlist           queue | producer | epoch | number | first offset | end        the two are equal if it has no record yet
//	end transaction  queue | producer | epoch | number | whether it commits | time
//	pending offset   queue | producer | number | a whole offset record
//	transaction      vhost | transactional id | nothing to remove it, or the rest of a [Transaction]
//	aborted          queue | blank offsets at the end | (producer | first offset | marker's offset | stable offset) ...
//
// A target is queue<<4 + flags | lane, unless it is 0. In a cluster there are also:
//
//	retire           queue | lane                      drops a lane of held messages, if it is empty
//	source           id | number | answered | time | token of a refused message ...       in the manifest too
//	relocate out     queue | number | to | stage | 0   the stage relocated counts only if all has been copied
//	copied           queue | lane | position           in the manifest too
//	relocate in      queue | number | 0 | 0 | whether there is more to come
//	import           as enqueue, for a queue that is arriving
//	import at        queue | lane | position           of the next import; a lane that is past it starts again
//	lane states      queue | (lane | copied | mark | bytes | n | n of (gap | count)) ...      its runs of live positions
//	import note      as note, but for the message just imported, which may have been delivered; format version 1 only
//	stream start     queue | lane | position | skew    an arriving stream has nothing before that
//	drop copy        queue                             an arriving queue is emptied, since its relocation begins or is cancelled
//	relocation       as relocate out, with the flag of relocate in; then perhaps the number that it arrived by | whether
//	                 it kept its positions as it left                              in the manifest only
const (
	kindCreate record.Kind = iota + 1
	kindDrop
	kindEnqueue
	kindRemove
	kindAdvance
	kindMark
	kindNote
	kindExtentLimits
	kindTrim
	kindAppend
	kindRetire
	kindRelocateOut
	kindRelocateIn
	kindImport
	kindImportNote

	kindDedup       record.Kind = 16
	kindOffset      record.Kind = 17
	kindProducer    record.Kind = 18
	kindSource      record.Kind = 19
	kindCopied      record.Kind = 20
	kindRelocation  record.Kind = 21
	kindStreamStart record.Kind = 22
	kindImportAt    record.Kind = 23
	kindLaneStates  record.Kind = 24

	kindNegativeOffset record.Kind = 26
	kindGroupMembers   record.Kind = 27
	kindDropCopy       record.Kind = 33

	kindFirstOffset    record.Kind = 34
	kindClean          record.Kind = 35
	kindCleaning       record.Kind = 36
	kindEnlist         record.Kind = 37
	kindEndTransaction record.Kind = 38
	kindPendingOffset  record.Kind = 39
	kindAborted        record.Kind = 40
	kindTransaction    record.Kind = 41
	kindSection        record.Kind = 42
	lastKind                       = kindSection
)

// The flags of a target. They lie in its first byte, so that admit can set them in place.
const (
	flagTransient = 1 << iota
	flagLane
	flagVoid    // the message was a duplicate, or was refused
	flagRefused // it was refused, and goes to the refused lane
	flagBits    = iota
)

// Target is a lane that a message goes to. With more than four fields the compiler would keep it out of
// registers, which every publish would feel.
type Target struct {
	backlog.Key
	Persistent bool // the message is to outlive a restart there
	GuardFlags
	// Downgraded says that the publisher asked for Persistent, which the queue cannot give.
	Downgraded bool
}

// GuardFlags says what a queue may do with a message instead of taking it.
type GuardFlags struct {
	Guarded bool // the queue may refuse the message, or drop it as a duplicate
	// NeverEvicts says that a full queue refuses the message, even if it would normally drop its head. It needs Guarded.
	NeverEvicts bool
	// Declinable says that the broker is moving the message, and keeps it if refused (decline.go). It needs Guarded.
	Declinable bool
}

func appendTarget(b []byte, key backlog.Key, persistent bool) []byte {
	word := key.Queue << flagBits
	if !persistent {
		word |= flagTransient
	}
	if key.Lane == 0 {
		return record.AppendUint(b, word)
	}
	return record.AppendUints(b, word|flagLane, key.Lane)
}

func readTarget(fields *record.Reader) (key backlog.Key, flags uint64) {
	word := fields.Uint()
	key.Queue = word >> flagBits
	if word&flagLane != 0 {
		key.Lane = fields.Uint()
	}
	if word&flagRefused != 0 {
		key.Lane = refusedLane
	}
	return key, word
}

// appendEnqueue appends an enqueue record, and calls placed with the offset of each guarded target's flags.
func appendEnqueue(b []byte, m *message.Message, targets []Target, placed func(t Target, offset int)) []byte {
	return record.End(append(appendEnqueueHead(b, m, targets, placed), m.Body...), len(b))
}

// appendEnqueueHead begins an enqueue record, and writes all of it but the message's body.
func appendEnqueueHead(b []byte, m *message.Message, targets []Target, placed func(t Target, offset int)) []byte {
	b, _ = record.Begin(b, kindEnqueue)
	b = record.AppendUint(b, uint64(len(targets)))
	for _, t := range targets {
		if t.Guarded {
			placed(t, len(b))
		}
		b = appendTarget(b, t.Key, t.Persistent)
	}
	return m.AppendHead(record.AppendUint(b, uint64(len(m.Body))))
}

// enqueued returns the message within the fields that appendEnqueue wrote.
func enqueued(payload []byte) message.Stored {
	fields := record.NewReader(payload)
	for range fields.Count() {
		readTarget(&fields)
	}
	fields.Uint()
	return fields.Take(fields.Len())
}

func appendRemove(b []byte, key backlog.Key, ranges []backlog.Range, bytes int64) []byte {
	b, start := record.Begin(b, kindRemove)
	b = record.AppendUints(b, key.Queue, key.Lane, uint64(bytes))
	for _, r := range ranges {
		b = record.AppendUints(b, r.From, r.To-r.From)
	}
	return record.End(b, start)
}

func appendDedup(b []byte, queueID uint64, entry dedupEntry) []byte {
	start := len(b)
	return record.End(append(record.AppendNumbers(b, kindDedup, queueID, uint64(entry.time)), entry.id[:]...), start)
}
