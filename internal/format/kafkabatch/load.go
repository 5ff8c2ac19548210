package kafkabatch

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// MaxSections is how many sections a load may have.
	MaxSections = 10_000
	// MaxOffset is far beyond any partition's, and safe to add to another.
	MaxOffset = 1 << 61
	// maxOrigin leaves room for a cluster's id and a topic's.
	maxOrigin = 512
)

// A Section is all that a partition of another Kafka has for its consumers, between two offsets. A load is some of them end to end, in
// the types of Kafka's protocol. This is part of the HTTP API:
//
//	| topic string | origin string | partition i32 | from i64 | to i64 | first i64 | batches bytes |
type Section struct {
	Topic string
	// Origin tells the topic that it is from from any other that may be copied to the same one.
	Origin    string
	Partition int32
	// From is where the last section ended, or zero. If To is no higher, the section only asks how far the copy has come.
	From, To uint64
	// First is the partition's first offset.
	First uint64
	// Batches are as a fetch returns them, each with its first offset. They are committed, and have no control records.
	Batches []byte
}

// AppendTo adds the section to a load.
func (s *Section) AppendTo(load []byte) []byte {
	load = kbin.AppendInt32(kbin.AppendString(kbin.AppendString(load, s.Topic), s.Origin), s.Partition)
	return kbin.AppendBytes(be.AppendUint64(be.AppendUint64(be.AppendUint64(load, s.From), s.To), s.First), s.Batches)
}

// ParseLoad checks a load, but not its batches. The sections point into it.
func ParseLoad(load []byte) (sections []Section, _ error) {
	for in := (kbin.Reader{Src: load}); len(in.Src) > 0; {
		s := Section{
			Topic: in.String(), Origin: in.String(), Partition: in.Int32(),
			From: uint64(in.Int64()), To: uint64(in.Int64()), First: uint64(in.Int64()), Batches: in.Bytes(),
		}
		switch n := len(sections) + 1; {
		case n > MaxSections:
			return nil, fmt.Errorf("there are more than %d sections", MaxSections)
		case !in.Ok():
			return nil, fmt.Errorf("section %d is cut short", n)
		case max(s.From, s.To, s.First) > MaxOffset || s.Partition < 0:
			return nil, fmt.Errorf("section %d has a negative partition, or an offset that is not from 0 to 2^61", n)
		case len(s.Origin) > maxOrigin:
			return nil, fmt.Errorf("section %d has an origin of more than %d bytes", n, maxOrigin)
		}
		sections = append(sections, s)
	}
	return sections, nil
}

// ErrCutShort is returned by Cut. A fetch may well end in the middle of a batch.
var ErrCutShort = errors.New("the batch is cut short")

// Cut returns the first of some batches that lie end to end, and the rest. Of that it checks only the header and the checksum. One
// that IsLegacy is not checked, and is no Batch to any other method.
func Cut(batches []byte) (first Batch, rest []byte, _ error) {
	if len(batches) <= magicAt || int64(be.Uint32(batches[lengthAt:])) > int64(len(batches)-leaderEpochAt) {
		return nil, nil, ErrCutShort
	}
	size := leaderEpochAt + int(be.Uint32(batches[lengthAt:]))
	first, rest = batches[:size:size], batches[size:]
	switch {
	case size > magicAt && first.IsLegacy():
	case size < headerSize || first[magicAt] != magic || be.Uint64(first) > MaxOffset || int32(be.Uint32(first[lastDeltaAt:])) < 0:
		return nil, nil, refuse(kerr.CorruptMessage, "the batch has a malformed header")
	case be.Uint32(first[checksumAt:]) != first.checksum():
		return nil, nil, refuse(kerr.CorruptMessage, "the batch fails its checksum")
	}
	return first, rest, nil
}

// IsLegacy says that it is a message in a format from before Kafka 0.11.
func (b Batch) IsLegacy() bool { return b[magicAt] < magic }

// Offsets returns those of a fetched batch: its first, and the one after its last.
func (b Batch) Offsets() (from, to uint64) {
	from = be.Uint64(b)
	return from, from + uint64(be.Uint32(b[lastDeltaAt:])) + 1
}

// Adopt checks a batch from Cut down to each record, and makes it no producer's, since the other Kafka's mean nothing here. Unlike a
// produced one it may have the broker's time, and lack the records that compaction has taken.
func (b Batch) Adopt() error {
	switch {
	case b.IsLegacy() || b.IsMarker() || b.Count() < 1:
		return refuse(kerr.InvalidRecord, "the batch is empty, has control records, or is in an old format")
	case len(b) > MaxSize:
		return refuse(kerr.MessageTooLarge, "the batch has %d bytes, and the limit is %d", len(b), MaxSize)
	}
	records, err := b.open()
	if err != nil {
		return err
	}
	defer records.close()
	latest, least, most := int64(-1), int64(0), int64(be.Uint32(b[lastDeltaAt:]))
	for i := range b.Count() {
		if !records.next() || int64(records.delta) < least || int64(records.delta) > most {
			return refuse(kerr.InvalidRecord, "record %d of the batch is malformed", i)
		}
		latest, least = max(latest, records.time), int64(records.delta)+1
	}
	if len(records.rest.Src) > 0 {
		return refuse(kerr.InvalidRecord, "%d bytes follow the batch's last record", len(records.rest.Src))
	}
	be.PutUint64(b[latestTimeAt:], uint64(latest))
	be.PutUint16(b[attributesAt:], b.attributes()&(codecMask|appendTime))
	for i := producerAt; i < countAt; i++ {
		b[i] = 0xff
	}
	b.seal()
	return nil
}

// AppendFrom appends what a fetched batch has from an offset on, as a batch, if that is any record.
func (b Batch) AppendFrom(buf []byte, offset uint64) ([]byte, error) {
	base, _ := b.Offsets()
	if base >= offset {
		return append(buf, b...), nil
	}
	records, err := b.open()
	if err != nil {
		return buf, err
	}
	defer records.close()
	var made builder
	var plain []byte
	count := 0
	for i := range b.Count() {
		if !records.next() || records.delta < 0 {
			return buf, refuse(kerr.InvalidRecord, "record %d of the batch is malformed", i)
		}
		at := base + uint64(records.delta)
		if at < offset {
			continue
		}
		if count > 0 {
			made.count = int32(at - be.Uint64(plain)) // which becomes its delta
		}
		plain, count, offset = made.add(plain, at, &records.record), count+1, at+1
	}
	if count == 0 {
		return buf, nil
	}
	made.finish(plain)
	return Batch(plain).appendWithRecords(buf, b.codec(), count, plain[headerSize:]), nil
}

// AppendSingle appends a batch of one record, which has no headers.
func AppendSingle(buf []byte, offset uint64, time int64, key, value []byte) []byte {
	var made builder
	buf = made.add(buf, offset, &record{time: time, key: key, value: value})
	made.finish(buf)
	return buf
}
