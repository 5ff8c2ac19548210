package backlog

import "testing"

// BenchmarkSeek finds a time, a timestamp and an offset among 100 million messages of 1 KiB. A consumer
// then needs one block from disk.
func BenchmarkSeek(b *testing.B) {
	const messages, each = 100_000_000, 256
	q := &Queue{store: &Store{}, next: messages, ExtentLimits: ExtentLimits{coarsest, coarsest}}
	for first := uint64(0); first < messages; first += each {
		last := int64(first + each - 1)
		q.extents = append(q.extents, &extent{first: first, count: each, live: each, streamIndex: streamIndex{newest: last, stamp: last, stampSoFar: last}})
	}
	for time := int64(0); b.Loop(); time = (time + 7_654_321) % messages {
		q.Read(q.Since(time).Position)
		q.Seek(q.Stamped(time, 0).From)
	}
}
