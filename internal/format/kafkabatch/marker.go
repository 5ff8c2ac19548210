package kafkabatch

import (
	"bytes"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// IsTransactional says that the batch belongs to a transaction, as its records or its marker.
func (b Batch) IsTransactional() bool { return b.attributes()&transactional != 0 }

// IsMarker says that the batch is the end of a transaction. It takes an offset, but has nothing for an application.
func (b Batch) IsMarker() bool { return b.attributes()&control != 0 }

// Commits says whether a marker is that of a commit.
func (b Batch) Commits() bool {
	records, err := b.open()
	defer records.close()
	return err == nil && records.next() && len(records.key) == 4 && records.key[3] == 1
}

// WithoutTransaction returns a copy of a committed batch that needs no marker.
func WithoutTransaction(m message.Stored) message.Stored {
	m = bytes.Clone(m)
	b := Of(m)
	be.PutUint16(b[attributesAt:], b.attributes()&^transactional)
	b.seal()
	return m
}

// Marker makes the stored message that ends a producer's transaction in one partition. Its one record is:
//
//	key    | version i16 | 0 to abort or 1 to commit, i16 |
//	value  | version i16 | the coordinator's epoch i32    |
func Marker(producer int64, epoch int16, commit bool, time int64) message.Stored {
	return Batch(appendMarker(nil, 0, producer, epoch, commit, time)).store(time)
}

func appendMarker(buf []byte, offset uint64, producer int64, epoch int16, commit bool, time int64) []byte {
	var key, value [6]byte
	if commit {
		key[3] = 1
	}
	var made builder
	buf = made.add(buf, offset, &record{time: time, key: key[:4], value: value[:]})
	made.finish(buf)
	b := Batch(buf[made.start:])
	be.PutUint16(b[attributesAt:], transactional|control)
	be.PutUint64(b[producerAt:], uint64(producer))
	be.PutUint16(b[epochAt:], uint16(epoch))
	b.seal()
	return buf
}
