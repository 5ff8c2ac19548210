package kafkabatch

import (
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// An Unpacker yields a stored batch's records as messages, one at a time.
type Unpacker struct {
	records reader
	left    int
	exact   bool
	current message.Message
	// Scratch.
	headers    fieldtable.Table
	properties []byte
	stored     []byte
}

// Unpack starts at the first record. m must not change until the unpacker is done. With exact, each message has the headers
// from which its record can be rebuilt.
func Unpack(m message.Stored, exact bool) (u *Unpacker, err error) {
	u = &Unpacker{current: m.Message(), left: Of(m).Count(), exact: exact}
	u.current.Format = message.AMQP091
	u.records, err = Of(m).open()
	if err != nil {
		return nil, err
	}
	u.Next()
	return u, nil
}

// Next moves on, and says whether there is another record.
func (u *Unpacker) Next() bool {
	u.left--
	if u.left < 0 {
		u.records.close()
		return false
	}
	return u.records.next()
}

// Delta is how far the current record's offset is from the batch's. After a compaction it may skip some.
func (u *Unpacker) Delta() uint64 { return uint64(u.records.delta) }

// Message returns the current record as a message. One of keepFrom bytes or more is the caller's to keep; a smaller one is
// valid until the next call.
func (u *Unpacker) Message(keepFrom int) message.Stored {
	r, m := &u.records.record, &u.current
	m.Body = r.value
	u.headers, m.Key = r.appendAsFields(u.headers[:0], u.exact)
	u.properties = message.AppendPersistent(u.properties[:0], u.headers, r.time)
	m.Properties = u.properties
	if m.Size() >= keepFrom {
		return m.Append(make([]byte, 0, m.Size()))
	}
	u.stored = m.Append(u.stored[:0])
	return u.stored
}
