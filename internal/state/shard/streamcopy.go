package shard

import "github.com/usagi-mq/usagi/internal/format/record"

// A stream that is copied from another broker keeps the original's offsets where it can, and records its progress as a
// committed offset. Both go in the batch that has the messages, so they are committed together. Stamp must not be
// called on such a batch.

// StartAt sets the offset of a stream's next message, if the stream is empty and has not passed that offset.
func (b *Batch) StartAt(stream, offset uint64) {
	b.add(record.AppendNumbers(nil, kindAdvance, stream, 0, offset))
}

// CommitOffset adds a committed offset, to which MaxCommittedOffsets does not apply.
func (b *Batch) CommitOffset(mark CommittedOffset) { b.add(appendOffset(nil, mark)) }

func (b *Batch) add(records []byte) {
	b.reserve(len(records))
	b.records, b.persistent = append(b.records, records...), true
}
