package kbatch

import (
	"math"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/wire"
)

// What AMQP has no room for.
const (
	// keyHeader has a key that cannot be a routing key, being too long or no text.
	keyHeader = "x-kafka-key"
	// omittedHeader counts the headers, a key among them, that did not fit in a frame.
	omittedHeader = "x-kafka-headers-omitted"
	maxHeaders    = 120 << 10
)

// An Unpacker gives a stored batch's records as messages, one at a time.
type Unpacker struct {
	records reader
	left    int
	current message.Message
	// Scratch.
	headers    wire.Table
	properties []byte
	stored     []byte
}

// Unpack begins at the first record. m must not change until the unpacker is done.
func Unpack(m message.Stored) (u *Unpacker, err error) {
	u = &Unpacker{current: m.Message(), left: Of(m).Count()}
	if u.records, err = Of(m).open(); err != nil {
		return nil, err
	}
	u.Next()
	return u, nil
}

// Next moves on, and says whether there is another record.
func (u *Unpacker) Next() bool {
	if u.left--; u.left < 0 {
		u.records.close()
		return false
	}
	return u.records.next()
}

// Message is the present record. It is valid until the next call, or for good if it is at least so
// many bytes long.
func (u *Unpacker) Message(keepFrom int) message.Stored {
	r, m := &u.records.record, &u.current
	m.Key, m.Body, u.headers = r.key, r.value, u.headers[:0]
	var omitted int64
	add := func(name, data []byte) {
		value := wire.Value{Type: wire.TypeText, Data: data}
		switch {
		case len(name) > math.MaxUint8 || len(u.headers)+len(name)+len(data) > maxHeaders:
			omitted++
			return
		case data == nil:
			value.Type = wire.TypeVoid
		case !utf8.Valid(data):
			value.Type = wire.TypeBytes
		}
		u.headers = u.headers.Append(name, value)
	}
	if len(r.key) > math.MaxUint8 || !utf8.Valid(r.key) {
		m.Key = nil
		add([]byte(keyHeader), r.key)
	}
	for fields := (kbin.Reader{Src: r.headers}); len(fields.Src) > 0; {
		add(fields.VarintBytes(), fields.VarintBytes())
	}
	if omitted > 0 {
		u.headers = u.headers.Append([]byte(omittedHeader), wire.Int64(omitted))
	}
	u.properties = message.AppendPersistent(u.properties[:0], u.headers, r.time)
	if m.Properties = u.properties; m.Size() >= keepFrom {
		return m.Append(make([]byte, 0, m.Size()))
	}
	u.stored = m.Append(u.stored[:0])
	return u.stored
}
