package shard

import (
	"sort"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
)

// maxAborted is how many aborted transactions a stream lists before the cleaner is to remove their records, which bounds the list.
const maxAborted = 256

// An abortedRange is where an aborted transaction lies in a stream, among other producers' records.
type abortedRange struct {
	producer      int64
	first, marker uint64
	// stable is where the first transaction began that was open after it. No transaction that ended later has a record below that.
	stable uint64
}

// An abortedIndex is in the order of the markers. Its entries never change, so a copy of it may be read without the lock.
type abortedIndex []abortedRange

// has says whether the message at an offset was aborted. The offset must be stable.
func (index abortedIndex) has(offset uint64, m message.Stored) bool {
	if len(index) == 0 {
		return false
	}
	batch := kafkabatch.Of(m)
	if batch == nil || !batch.IsTransactional() || batch.IsMarker() {
		return false
	}
	producer, _, _ := batch.Producer()
	for _, r := range index.from(offset) {
		if r.producer == producer {
			return r.first <= offset
		} else if r.stable > offset {
			break
		}
	}
	return false
}

// from returns the entries whose markers are at an offset or later.
func (index abortedIndex) from(offset uint64) abortedIndex {
	return index[sort.Search(len(index), func(i int) bool { return index[i].marker >= offset }):]
}

// addAborted is for a transaction that is no longer among the open ones.
func (q *transactionState) addAborted(ended *enlistment, marker uint64) {
	stable := marker + 1
	if q.openFrom != 0 {
		stable = q.openFrom - 1
	}
	q.aborted = append(q.aborted, abortedRange{ended.ID, ended.records.From, marker, stable})
}

// forgetAborted is for when no aborted record is left below an offset.
func (q *transactionState) forgetAborted(below uint64) {
	if rest := q.aborted.from(below); len(rest) < len(q.aborted) {
		q.aborted = append(abortedIndex(nil), rest...)
	}
}

func (q *liveQueue) appendAborted(image []byte) []byte {
	if len(q.aborted) == 0 && q.blankAtEnd == 0 {
		return image
	}
	start := len(image)
	image = record.AppendNumbers(image, kindAborted, q.id, q.blankAtEnd)
	for _, r := range q.aborted {
		image = record.AppendUints(image, uint64(r.producer), r.first, r.marker, r.stable)
	}
	return record.End(image, start)
}

func (q *transactionState) restoreAborted(fields *record.Reader) {
	q.blankAtEnd, q.aborted = fields.Uint(), nil
	for fields.Len() > 0 {
		q.aborted = append(q.aborted, abortedRange{int64(fields.Uint()), fields.Uint(), fields.Uint(), fields.Uint()})
	}
}
