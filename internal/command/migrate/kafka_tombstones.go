package migrate

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

// A source removes a tombstone no sooner than delete.retention.ms after the records that it deletes. So a copy that has one of those
// records can miss the tombstone only if it is older than that, and then passes over an offset that has no record.

// reportLostTombstones is given partitions in which the copy is about to pass over such offsets.
func (m *kafkaMigration) reportLostTombstones(thinned []*partition) {
	for _, p := range thinned {
		if !p.earlierCopy.IsZero() && time.Since(p.earlierCopy).Milliseconds() > p.topic.tombstoneLife {
			m.problems.add("These topics may keep keys here that the source has deleted, since they were last copied longer ago than their delete.retention.ms, "+
				"and compaction has removed records since. A later run can neither mend nor see that: delete them here with 'usagi topic delete' first", p.topic.String())
		}
	}
}

// lacksOffsets says whether any offset in a range has no record in some batches. Markers and aborted records count as records.
func lacksOffsets(batches []byte, from, to uint64) bool {
	for from < to {
		batch, rest, err := kafkabatch.Cut(batches)
		if err != nil || batch.IsLegacy() { // the offsets within an old message are not looked into
			return true
		}
		if first, end := batch.Offsets(); end > from {
			if first > from || uint64(batch.Count()) < end-first {
				return true
			}
			from = end
		}
		batches = rest
	}
	return false
}
