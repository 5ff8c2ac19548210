package kafkabatch

import (
	"bytes"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// A Sieve removes records from stored messages, for compaction. The zero Sieve is ready, for one goroutine.
type Sieve struct{ headers, kept []byte }

// A Judge says whether a record is to stay. delta is how far its offset is from its message's. A null key is nil, and a
// tombstone is a record with a null value.
type Judge func(delta uint64, key []byte, tombstone bool) (keep bool)

// Sift returns a message with the records that are to stay: m itself if that is all of them, or nil if it is none. The others
// keep their offsets, and a batch keeps its span and its compression. m must not be blank.
func (s *Sieve) Sift(m message.Stored, judge Judge) (_ message.Stored, changed bool, err error) {
	batch := Of(m)
	if batch == nil {
		if r := recordOf(m, &s.headers); judge(0, r.key, r.value == nil) {
			return m, false, nil
		}
		return nil, true, nil
	}
	records, err := batch.open()
	if err != nil {
		return nil, false, err
	}
	defer records.close()
	all, kept, count, latest := records.rest.Src, s.kept[:0], 0, int64(-1)
	for range batch.Count() {
		from := len(all) - len(records.rest.Src)
		records.next()
		switch keep := judge(uint64(records.delta), records.key, records.value == nil); {
		case keep && changed:
			kept = append(kept, all[from:len(all)-len(records.rest.Src)]...)
			fallthrough
		case keep:
			count, latest = count+1, max(latest, records.time)
		case !changed:
			kept, changed = append(kept, all[:from]...), true
		}
	}
	if cap(kept) <= pooled {
		s.kept = kept
	}
	switch {
	case !changed:
		return m, false, nil
	case count == 0:
		return nil, true, nil
	}
	head := len(m) - len(batch)
	sifted := bytes.Clone(m[:head+headerSize])
	be.PutUint64(sifted[head+latestTimeAt:], uint64(latest))
	return Batch(sifted[head:]).appendWithRecords(sifted[:head:head], batch.codec(), count, kept), true, nil
}
