package shard

import (
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
)

// The records of a shard's log. Fields are varints. One that names a queue which is not there is
// passed over, since a queue can be deleted while records for it are on their way.
//
//	create    queue
//	drop      queue
//	enqueue   n | n times (queue<<1 + transient) | the stored message ...
//	settle    queue | (first position | count) ...
//	advance   queue | next position       skips positions that unlogged messages took
//	mark      queue | position            nothing from here on has been delivered
const (
	kindCreate record.Kind = iota + 1
	kindDrop
	kindEnqueue
	kindSettle
	kindAdvance
	kindMark
)

// Target is a queue that a message goes to.
type Target uint64

// NewTarget names a queue, and says whether the message is to outlive a restart there.
func NewTarget(queueID uint64, persistent bool) Target {
	if persistent {
		return Target(queueID << 1)
	}
	return Target(queueID<<1 | 1)
}

func (t Target) queue() uint64   { return uint64(t >> 1) }
func (t Target) transient() bool { return t&1 == 1 }

func appendEnqueue(b []byte, m *message.Message, targets []Target) []byte {
	b, start := record.Begin(b, kindEnqueue)
	b = record.AppendUint(b, uint64(len(targets)))
	for _, t := range targets {
		b = record.AppendUint(b, uint64(t))
	}
	return record.End(m.Append(b), start)
}

func appendSettle(b []byte, queueID uint64, ranges []queue.Range) []byte {
	b, start := record.Begin(b, kindSettle)
	b = record.AppendUint(b, queueID)
	for _, r := range ranges {
		b = record.AppendUint(record.AppendUint(b, r.From), r.To-r.From)
	}
	return record.End(b, start)
}
