package kafkabatch

import "github.com/usagi-mq/usagi/internal/format/message"

// Dialect is what a client can read.
type Dialect struct {
	// Magic is 2 for batches, and 0 or 1 for the sets of messages that came before them.
	Magic int8
	Zstd  bool
	// NeedsRecord says that the client may be kafka-go or an old kafka-python, which fail on a response with nothing but an empty batch.
	// The latter also hands markers to its application.
	NeedsRecord bool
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
	// LeaderEpoch is given to every batch.
	LeaderEpoch int32
	// Count is how many records it has been given.
	Count int

	buf   []byte
	begun bool   // it has more than a gap
	gap   []byte // the batch that is to end buf; see skipTo
	// The offsets of the latest gaps in a row.
	gapFrom, gapTo uint64
	open           builder
	headers        []byte // scratch
}

// maxBuilt is the size at which a batch built from single messages is closed, so that a client can start to decode.
const maxBuilt = 256 << 10

// Len is the number of bytes so far.
func (w *Writer) Len() int { return len(w.buf) + len(w.gap) }

// Bytes ends the records, which are valid until Release. They are not nil, which some clients refuse.
func (w *Writer) Bytes() []byte {
	w.open.finish(w.buf)
	w.reserve(len(w.gap))
	w.buf, w.gap = append(w.buf, w.gap...), nil
	if w.buf == nil {
		return []byte{}
	}
	for rest := w.buf; w.Magic == magic && len(rest) > 0; rest = rest[leaderEpochAt+be.Uint32(rest[lengthAt:]):] {
		be.PutUint32(rest[leaderEpochAt:], uint32(w.LeaderEpoch)) // which the checksum does not cover
	}
	return w.buf
}

// Release returns the records' buffer to the pool.
func (w *Writer) Release() {
	release(w.buf)
	w.buf = nil
}

func (w *Writer) fits(size int) bool { return size <= w.Limit || w.AtLeastOne && !w.begun }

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
		r := recordOf(m, &w.headers)
		return w.addRecord(&r), nil
	case IsGap(m), batch.IsMarker() && w.Magic != magic:
		w.skipTo(offset + Span(m))
		return true, nil
	case w.Magic != magic || batch.Zstd() && !w.Zstd:
		return w.addUnpacked(offset, offset+Span(m), batch)
	case !w.fits(len(w.buf) + len(batch)):
		return false, nil
	}
	// The client passes over the records that come before the one it asked for.
	w.open.finish(w.buf)
	w.reserve(len(batch))
	start := len(w.buf)
	w.buf = append(w.buf, batch...)
	be.PutUint64(w.buf[start:], offset)
	end := offset + Span(m)
	if !batch.IsMarker() {
		w.Count += min(int(end-w.Next), batch.Count())
	}
	w.Next, w.begun, w.gap = end, true, w.gap[:0]
	return true, nil
}

// skipTo passes over offsets that have no record. If nothing follows them, a batch with nothing for the application takes the client past them, or it
// would never reach the end. The formats before batches have no way to say that.
func (w *Writer) skipTo(end uint64) {
	if end <= w.Next {
		return
	}
	w.open.finish(w.buf)
	if w.gapTo != w.Next {
		w.gapFrom = w.Next
	}
	w.gapTo = end
	switch {
	case w.Magic != magic:
	case !w.NeedsRecord: // librdkafka counts a marker as read, and so commits past it, but not an empty batch
		w.gap = appendMarker(w.gap[:0], end-1, -1, -1, true, -1)
	case w.begun:
		w.gap = appendEmpty(w.gap[:0], max(w.Next, end-min(end, MaxGap)), end)
	case w.gapFrom > 0:
		w.gap = appendPassedOver(w.gap[:0], w.gapFrom-1, min(end, w.gapFrom-1+MaxGap))
	default: // there is no offset to pass over, so it stays at the first until a record comes
	}
	w.Next = end
}

// appendEmpty appends a batch that has no record in the offsets from one up to another.
func appendEmpty(buf []byte, from, to uint64) []byte {
	made := builder{start: len(buf), count: int32(to - from), first: -1, latest: -1}
	buf = append(be.AppendUint64(buf, from), make([]byte, headerSize-lengthAt)...)
	b := Batch(buf[made.start:])
	made.finish(buf)
	be.PutUint32(b[countAt:], 0)
	b.seal()
	return buf
}

// appendPassedOver is appendEmpty with one blank record at the first offset, which is the one before that which the client has
// asked for. Every client passes over such a record, as it does when it asks for the compacted end of any other batch.
func appendPassedOver(buf []byte, from, to uint64) []byte {
	var made builder
	buf = made.add(buf, from, &record{time: -1})
	made.finish(buf)
	b := Batch(buf[made.start:])
	be.PutUint32(b[lastDeltaAt:], uint32(to-from-1))
	b.seal()
	return buf
}

func (w *Writer) addUnpacked(offset, end uint64, batch Batch) (fitted bool, err error) {
	records, err := batch.open()
	if err != nil {
		return false, err
	}
	defer records.close()
	for range batch.Count() {
		records.next()
		at := offset + uint64(records.delta)
		w.skipTo(at)
		if at == w.Next && !w.addRecord(&records.record) {
			return false, nil
		}
	}
	w.skipTo(end)
	return true, nil
}

func (w *Writer) addRecord(r *record) (fitted bool) {
	const framing = 40 // at most, in either format
	if len(w.buf)-w.open.start >= maxBuilt {
		w.open.finish(w.buf)
	}
	size := len(r.key) + len(r.value) + len(r.headers) + framing
	if (w.open.count == 0 || r.appendTime || w.open.appendTime) && w.Magic == magic {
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
	w.Count, w.Next, w.begun, w.gap = w.Count+1, w.Next+1, true, w.gap[:0]
	return true
}

// recordOf converts a message that came over AMQP. Its headers are encoded in scratch.
func recordOf(m message.Stored, scratch *[]byte) record {
	route, properties, body := m.Parts()
	r := record{time: LatestTimestamp(m), value: body}
	if key := route[2+int(route[0]):]; len(key) > 0 {
		r.key = key
	}
	r.takeFields(message.Headers(properties), (*scratch)[:0])
	*scratch = r.headers
	return r
}
