package kafkabatch

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The limits of one batch.
const (
	MaxSize     = 16 << 20
	MaxInflated = 64 << 20
)

// Batch is one record batch, of Kafka's format 2. Numbers are big-endian, and the checksum covers all
// that follows it, so the first two fields can be filled in as it is fetched.
//
//	| first offset i64 | length i32 | leader epoch i32 | magic i8 | CRC-32C u32 | attributes i16 |
//	| last offset delta i32 | first time i64 | latest time i64 |
//	| producer i64 | its epoch i16 | first sequence i32 | count i32 | records, perhaps compressed ... |
//
// The methods trust it to have passed [Check].
type Batch []byte

// Where the fields lie.
const (
	lengthAt      = 8
	leaderEpochAt = 12
	magicAt       = 16
	checksumAt    = 17
	attributesAt  = 21
	lastDeltaAt   = 23
	firstTimeAt   = 27
	latestTimeAt  = 35
	producerAt    = 43
	epochAt       = 51
	sequenceAt    = 53
	countAt       = 57
	headerSize    = 61

	magic = 2
)

// The attributes.
const (
	codecMask     = 7
	appendTime    = 1 << 3
	transactional = 1 << 4
	control       = 1 << 5
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Count is the number of records. Until compaction removes some, it is also the number of offsets.
func (b Batch) Count() int { return int(int32(be.Uint32(b[countAt:]))) }

// EstimateCount estimates the number of records in a damaged batch: the count in its header if two fields there agree, and else
// one.
func EstimateCount(damaged []byte) int {
	if len(damaged) < headerSize || Batch(damaged).Count() != int(be.Uint32(damaged[lastDeltaAt:]))+1 {
		return 1
	}
	return Batch(damaged).Count()
}

// Producer identifies an idempotent producer and the batch's place in its sequence. id is negative for any other producer.
func (b Batch) Producer() (id int64, epoch int16, sequence int32) {
	return int64(be.Uint64(b[producerAt:])), int16(be.Uint16(b[epochAt:])), int32(be.Uint32(b[sequenceAt:]))
}

// Zstd says that the batch is compressed with zstd, which only the newer versions of produce and fetch allow.
func (b Batch) Zstd() bool { return b.codec() == codecZstd }

func (b Batch) attributes() uint16 { return be.Uint16(b[attributesAt:]) }
func (b Batch) codec() uint16      { return b.attributes() & codecMask }
func (b Batch) latestTime() int64  { return int64(be.Uint64(b[latestTimeAt:])) }
func (b Batch) checksum() uint32   { return crc32.Checksum(b[attributesAt:], castagnoli) }
func (b Batch) seal()              { be.PutUint32(b[checksumAt:], b.checksum()) }

// refuse returns a Fault with Kafka's error code and a formatted text.
func refuse(code *kerr.Error, format string, args ...any) error {
	return &Fault{code, fmt.Sprintf(format, args...)}
}

// Fault is why a produced batch is refused.
type Fault struct {
	Code *kerr.Error
	Text string
}

func (f *Fault) Error() string { return f.Text }

// Check makes sure that raw is one valid batch, down to each record, so that no reader can choke on
// it. Like Kafka it puts right the latest time, which some clients leave out. With legacy it also
// takes the formats from before Kafka 0.11, and turns them into a batch. The error is a *Fault.
func Check(raw []byte, legacy bool) (Batch, error) {
	switch b := Batch(raw); {
	case len(raw) > MaxSize:
		return nil, refuse(kerr.MessageTooLarge, "the batch has %d bytes, and the limit is %d", len(raw), MaxSize)
	case len(raw) > magicAt && raw[magicAt] < magic && legacy:
		return fromMessageSet(raw)
	case len(raw) > magicAt && raw[magicAt] != magic:
		return nil, refuse(kerr.InvalidRecord, "the records have the format %d, where this request needs %d", raw[magicAt], magic)
	case len(raw) < headerSize || int64(be.Uint32(raw[lengthAt:])) > int64(len(raw)-leaderEpochAt):
		return nil, refuse(kerr.CorruptMessage, "the batch is cut short")
	case int(be.Uint32(raw[lengthAt:])) < len(raw)-leaderEpochAt:
		return nil, refuse(kerr.InvalidRecord, "a request may have only one batch for a partition")
	case be.Uint32(raw[checksumAt:]) != b.checksum():
		return nil, refuse(kerr.CorruptMessage, "the batch fails its checksum")
	case b.IsMarker():
		return nil, refuse(kerr.InvalidRecord, "only a broker may write control records")
	case b.attributes()&appendTime != 0:
		return nil, refuse(kerr.InvalidTimestamp, "only a broker may set the timestamp type LogAppendTime")
	case b.Count() < 1 || int(be.Uint32(raw[lastDeltaAt:])) != b.Count()-1:
		return nil, refuse(kerr.InvalidRecord, "the batch's count of %d records is not that of its offsets", b.Count())
	default:
		return b, b.checkRecords()
	}
}

func (b Batch) checkRecords() error {
	if id, epoch, sequence := b.Producer(); id >= 0 && (epoch < 0 || sequence < 0) {
		return refuse(kerr.InvalidRecord, "the batch has a producer, but no epoch or sequence")
	} else if id < 0 && b.IsTransactional() {
		return refuse(kerr.InvalidRecord, "the batch is part of a transaction, but has no producer")
	}
	records, err := b.open()
	if err != nil {
		return err
	}
	defer records.close()
	latest := int64(-1)
	for i := range b.Count() {
		if !records.next() || records.delta != int32(i) {
			return refuse(kerr.InvalidRecord, "record %d of the batch is malformed", i)
		}
		latest = max(latest, records.time)
	}
	if len(records.rest.Src) > 0 {
		return refuse(kerr.InvalidRecord, "%d bytes follow the batch's last record", len(records.rest.Src))
	}
	if latest != b.latestTime() {
		be.PutUint64(b[latestTimeAt:], uint64(latest))
		b.seal()
	}
	return nil
}

// A record points into its batch. Its key and its value are nil if they are null.
//
//	| length | attributes i8 | time delta | offset delta | key | value | count | (name | value) ... |
//
// Numbers are zigzag varints, and bytes come behind their length.
type record struct {
	time        int64
	key, value  []byte
	appendTime  bool // the time is the broker's, and in a batch the same for all
	headerCount int32
	headers     []byte
}

// A reader goes through a batch's records.
type reader struct {
	record
	delta int32

	rest      kbin.Reader
	firstTime int64
	inflated  []byte // from the pool
}

func (b Batch) open() (r reader, err error) {
	r.firstTime, r.rest.Src = int64(be.Uint64(b[firstTimeAt:])), b[headerSize:]
	if b.attributes()&appendTime != 0 {
		r.appendTime, r.firstTime = true, b.latestTime()
	}
	if b.codec() != codecNone {
		r.inflated, err = inflate(b.codec(), r.rest.Src)
		r.rest.Src = r.inflated
	}
	return r, err
}

func (r *reader) close() {
	release(r.inflated)
	*r = reader{}
}

// next reads a record, and says whether there was a valid one.
func (r *reader) next() bool {
	fields := kbin.Reader{Src: r.rest.Span(int(r.rest.Varint()))}
	fields.Int8()
	r.time, r.delta = r.firstTime+fields.Varlong(), fields.Varint()
	if r.appendTime {
		r.time = r.firstTime
	}
	r.key, r.value, r.headerCount = fields.VarintBytes(), fields.VarintBytes(), fields.VarintArrayLen()
	r.headers = fields.Src
	for i := int32(0); i < r.headerCount && fields.Ok(); i++ {
		fields.Span(int(fields.Varint())) // a name cannot be null
		fields.VarintBytes()
	}
	return fields.Ok() && len(fields.Src) == 0 && r.headerCount >= 0
}

// A builder appends one uncompressed batch to a buffer.
type builder struct {
	start         int
	count         int32
	appendTime    bool
	first, latest int64
}

func (b *builder) add(buf []byte, offset uint64, r *record) []byte {
	if r.appendTime != b.appendTime || r.appendTime && r.time != b.first {
		b.finish(buf)
	}
	if b.count == 0 {
		*b = builder{start: len(buf), appendTime: r.appendTime, first: r.time, latest: r.time}
		buf = append(be.AppendUint64(buf, offset), make([]byte, headerSize-lengthAt)...)
	}
	sized := func(data []byte) int { return kbin.VarintLen(int32(len(data))) + len(data) } // -1 takes one byte, as 0 does
	delta := r.time - b.first
	length := 1 + kbin.VarlongLen(delta) + kbin.VarintLen(b.count) + sized(r.key) + sized(r.value) + kbin.VarintLen(r.headerCount) + len(r.headers)
	buf = kbin.AppendVarint(kbin.AppendVarlong(append(kbin.AppendVarint(buf, int32(length)), 0), delta), b.count)
	buf = kbin.AppendVarintBytes(kbin.AppendVarintBytes(buf, r.key), r.value)
	b.count, b.latest = b.count+1, max(b.latest, r.time)
	return append(kbin.AppendVarint(buf, r.headerCount), r.headers...)
}

// finish fills in the header, if there is any record.
func (b *builder) finish(buf []byte) {
	if b.count == 0 {
		return
	}
	batch := Batch(buf[b.start:])
	be.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	be.PutUint32(batch[leaderEpochAt:], noEpoch)
	batch[magicAt] = magic
	if b.appendTime {
		be.PutUint16(batch[attributesAt:], appendTime)
	}
	be.PutUint32(batch[lastDeltaAt:], uint32(b.count-1))
	be.PutUint64(batch[firstTimeAt:], uint64(b.first))
	be.PutUint64(batch[latestTimeAt:], uint64(b.latest))
	for i := producerAt; i < countAt; i++ {
		batch[i] = 0xff // no producer, epoch or sequence
	}
	be.PutUint32(batch[countAt:], uint32(b.count))
	batch.seal()
	b.count = 0
}

// noEpoch is a leader epoch of -1. A batch is given its partition's only as it is fetched.
const noEpoch = 1<<32 - 1
