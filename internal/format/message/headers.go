package message

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Headers reads that property from raw, which Parse has accepted. It is nil if absent.
func Headers(raw []byte) fieldtable.Table { return lookUp(raw, headers) }

// AppendWithNumber appends a copy of raw, which Parse has accepted, with the header name set to n and placed last. It
// allocates nothing unless raw has that header already.
func AppendWithNumber(buf, raw []byte, name string, n int64) []byte {
	table := Headers(raw)
	if _, found := table.Get(name); found {
		table = table.Without(name)
	}
	start, end := bounds(raw, headers)
	buf = binary.BigEndian.AppendUint16(buf, binary.BigEndian.Uint16(raw)|firstFlag>>headers)
	buf = append(buf, raw[flagsSize:start]...)
	const fieldSize = 1 + 1 + 8 // the name's length, the type and the number
	buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(table)+len(name)+fieldSize)), table...)
	buf = binary.BigEndian.AppendUint64(append(fieldtable.AppendShortstr(buf, name), fieldtable.TypeInt64), uint64(n))
	return append(buf, raw[end:]...)
}

// AppendPersistent appends the properties of a persistent message with some headers, and with a
// timestamp unless that is negative. It is given in milliseconds.
func AppendPersistent(buf []byte, table fieldtable.Table, millis int64) []byte {
	start, flags := len(buf), uint16(firstFlag>>deliveryMode)
	buf = append(buf, 0, 0)
	if len(table) > 0 {
		flags |= firstFlag >> headers
		buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(table))), table...)
	}
	buf = append(buf, persistentMode)
	if millis >= 0 {
		flags |= firstFlag >> timestamp
		buf = binary.BigEndian.AppendUint64(buf, uint64(millis/1000))
	}
	binary.BigEndian.PutUint16(buf[start:], flags)
	return buf
}

// WithoutHeader returns raw, which Parse has accepted, less one header. If that was the only one, the
// table goes too.
func WithoutHeader(raw []byte, name string) []byte {
	table := Headers(raw)
	if _, found := table.Get(name); !found {
		return raw
	}
	table = table.Without(name)
	if len(table) > 0 {
		return WithHeaders(raw, table)
	}
	return without(raw, headers)
}
