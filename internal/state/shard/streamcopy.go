package shard

import "github.com/usagi-mq/usagi/internal/format/record"

// A stream that is copied from another broker takes that one's offsets where it can, and keeps in a
// bookmark how far the copy has come. Both go in the batch that has the messages, so they are committed
// with them. Such a batch cannot be stamped.

// StartAt has a stream give its next message an offset, if it is empty and has not passed that.
func (b *Batch) StartAt(stream, offset uint64) {
	b.add(record.AppendNumbers(nil, kindAdvance, stream, 0, offset))
}

// CommitOffset adds a bookmark, for which MaxCommittedOffsets does not count.
func (b *Batch) CommitOffset(mark CommittedOffset) { b.add(appendOffset(nil, mark)) }

func (b *Batch) add(records []byte) {
	b.reserve(len(records))
	b.records, b.persistent = append(b.records, records...), true
}
