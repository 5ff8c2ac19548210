package kafkabatch

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Before Kafka 0.11 there were no batches, but sets of messages, which have no headers:
//
//	| offset i64 | length i32 | CRC-32 u32 | magic i8 | attributes i8 | time i64, if magic is 1 | key | value |
//
// The key and the value come behind a length i32. A compressed message's value is another set.

func fromMessageSet(set []byte) (Batch, error) {
	u := upgrade{room: MaxInflated}
	if err := u.add(set, false); err != nil {
		return nil, err
	}
	if u.count == 0 {
		return nil, refuse(kerr.CorruptMessage, "the set has no message")
	}
	if len(u.batch) > MaxSize { // it is stored as it is now, uncompressed
		return nil, refuse(kerr.MessageTooLarge, "the messages make a batch of %d bytes, and the limit is %d", len(u.batch), MaxSize)
	}
	u.finish(u.batch)
	return u.batch, nil
}

type upgrade struct {
	builder
	batch []byte
	room  int // for what is yet to be inflated
}

func (u *upgrade) add(set []byte, inner bool) error {
	for rest := (kbin.Reader{Src: set}); len(rest.Src) > 0; {
		rest.Int64()
		fields := kbin.Reader{Src: rest.Bytes()}
		if sum := fields.Uint32(); !fields.Ok() || sum != crc32.ChecksumIEEE(fields.Src) {
			return refuse(kerr.CorruptMessage, "a message is cut short, or fails its checksum")
		}
		version, codec, r := fields.Int8(), uint16(fields.Int8())&codecMask, record{time: -1}
		if version == 1 {
			r.time = fields.Int64()
		}
		r.key, r.value = fields.NullableBytes(), fields.NullableBytes()
		switch {
		case !fields.Ok() || len(fields.Src) > 0 || version&^1 != 0 || inner && codec != codecNone:
			return refuse(kerr.CorruptMessage, "a message is malformed")
		case codec == codecNone:
			u.batch = u.builder.add(u.batch, 0, &r)
		case codec == codecZstd, codec == codecLZ4 && version == 0: // whose frames had a wrong checksum
			return refuse(kerr.UnsupportedCompressionType, "%s needs a newer format of message", codecs[codec].name)
		default:
			if err := u.addCompressed(codec, r.value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *upgrade) addCompressed(codec uint16, compressed []byte) error {
	set, err := inflate(codec, compressed)
	if err != nil {
		return err
	}
	defer release(set)
	u.room -= len(set)
	if u.room < 0 {
		return refuse(kerr.MessageTooLarge, "the messages inflate past the limit of %d bytes", MaxInflated)
	}
	return u.add(set, true)
}

func appendMessage(set []byte, version int8, offset uint64, r *record) []byte {
	start := len(set)
	set = append(be.AppendUint64(set, offset), 0, 0, 0, 0, 0, 0, 0, 0, byte(version), 0)
	if version == 1 {
		if r.appendTime {
			set[len(set)-1] = appendTime
		}
		set = kbin.AppendInt64(set, r.time)
	}
	set = kbin.AppendNullableBytes(kbin.AppendNullableBytes(set, r.key), r.value)
	be.PutUint32(set[start+lengthAt:], uint32(len(set)-start-leaderEpochAt))
	be.PutUint32(set[start+leaderEpochAt:], crc32.ChecksumIEEE(set[start+magicAt:]))
	return set
}
