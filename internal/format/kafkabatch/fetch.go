package kafkabatch

import "github.com/usagi-mq/usagi/internal/format/message"

// Dialect is what a client can read.
type Dialect struct {
	// Magic is 2 for batches, and 0 or 1 for the sets of messages that came before them.
	Magic int8
	Zstd  bool
}

// A Writer makes the records of one partition in the response to a fetch.
type Writer struct {
	Dialect
	// Next is the offset of the next record that is wanted.
	Next uint64
	// Limit is the most bytes in all. With AtLeastOne, the first batch or record may pass it, since
	// the client would otherwise be stuck.
	Limit      int
	AtLeastOne bool
	// Count is how many records it has been given.
	Count int

	buf     []byte
	open    builder
	headers []byte // scratch
}

// maxBuilt is the size at which a batch built from single messages is closed, so that a client can start to decode.
const maxBuilt = 256 << 10

// Len is the number of bytes so far.
func (w *Writer) Len() int { return len(w.buf) }

// Bytes ends the records, which are valid until Release. They are not nil, which some clients refuse.
func (w *Writer) Bytes() []byte {
	w.open.finish(w.buf)
	if w.buf == nil {
		return []byte{}
	}
	return w.buf
}

// Release returns the records' buffer to the pool.
func (w *Writer) Release() {
	release(w.buf)
	w.buf = nil
}

func (w *Writer) fits(size int) bool { return size <= w.Limit || w.AtLeastOne && w.Count == 0 }

func (w *Writer) reserve(more int) {
	if size := len(w.buf) + more; size > cap(w.buf) {
		grown := append(obtain(max(size, min(8*cap(w.buf), w.Limit), 1<<10)), w.buf...)
		release(w.buf)
		w.buf = grown
	}
}

// Add takes the stored message that begins at an offset, and says whether all of it fitted.
func (w *Writer) Add(offset uint64, m message.Stored) (fitted bool, err error) {
	batch := Of(m)
	switch {
	case batch == nil:
		r := w.recordOf(m)
		return w.addRecord(&r), nil
	case IsGap(m): // clients know gaps from compacted topics
		w.open.finish(w.buf)
		w.Next = offset + Span(m)
		return true, nil
	case w.Magic != magic || batch.Zstd() && !w.Zstd:
		return w.addUnpacked(offset, batch)
	case !w.fits(len(w.buf) + len(batch)):
		return false, nil
	}
	// The client passes over the records that come before the one it asked for.
	w.open.finish(w.buf)
	w.reserve(len(batch))
	start := len(w.buf)
	w.buf = append(w.buf, batch...)
	be.PutUint64(w.buf[start:], offset)
	be.PutUint32(w.buf[start+leaderEpochAt:], noEpoch)
	end := offset + uint64(batch.Count())
	w.Count, w.Next = w.Count+int(end-w.Next), end
	return true, nil
}

func (w *Writer) addUnpacked(offset uint64, batch Batch) (fitted bool, err error) {
	records, err := batch.open()
	defer records.close()
	for end := offset + uint64(batch.Count()); err == nil && offset < end; offset++ {
		records.next()
		if offset >= w.Next && !w.addRecord(&records.record) {
			return false, nil
		}
	}
	return err == nil, err
}

func (w *Writer) addRecord(r *record) (fitted bool) {
	const framing = 40 // at most, in either format
	if len(w.buf)-w.open.start >= maxBuilt {
		w.open.finish(w.buf)
	}
	size := len(r.key) + len(r.value) + len(r.headers) + framing
	if w.open.count == 0 && w.Magic == magic {
		size += headerSize
	}
	if !w.fits(len(w.buf) + size) {
		return false
	}
	w.reserve(size)
	if w.Magic == magic {
		w.buf = w.open.add(w.buf, w.Next, r)
	} else {
		w.buf = appendMessage(w.buf, w.Magic, w.Next, r)
	}
	w.Count, w.Next = w.Count+1, w.Next+1
	return true
}

// recordOf converts a message that came over AMQP.
func (w *Writer) recordOf(m message.Stored) record {
	route, properties, body := m.Parts()
	r := record{time: LatestTimestamp(m), value: body}
	if key := route[2+int(route[0]):]; len(key) > 0 {
		r.key = key
	}
	r.takeFields(message.Headers(properties), w.headers[:0])
	w.headers = r.headers
	return r
}
