package amqpwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

var errCutShort = errors.New("the frame ends before its last field")

// decoder takes a method's fields off a payload. It keeps the first error and gives zero values
// from then on, so that generated code reads every field and checks once.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) begin(want MethodID) {
	if got := MethodID(d.u32()); got != want && d.err == nil {
		d.fail(fmt.Errorf("the frame holds %v", got))
	}
}

func (d *decoder) end(id MethodID) error {
	switch {
	case d.err != nil:
		return fmt.Errorf("malformed %v: %w", id, d.err)
	case len(d.rest) > 0:
		return fmt.Errorf("malformed %v: %d bytes follow its last field", id, len(d.rest))
	}
	return nil
}

func (d *decoder) fail(err error) {
	d.rest = nil
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) take(n uint32) []byte {
	if uint64(n) > uint64(len(d.rest)) {
		d.fail(errCutShort)
		return nil
	}
	data := d.rest[:n]
	d.rest = d.rest[n:]
	return data
}

var zeros [8]byte

// number is take for a field of fixed width, which reads as zero after an error.
func (d *decoder) number(width uint32) []byte {
	if data := d.take(width); data != nil {
		return data
	}
	return zeros[:]
}

func (d *decoder) u8() uint8       { return d.number(1)[0] }
func (d *decoder) u16() uint16     { return binary.BigEndian.Uint16(d.number(2)) }
func (d *decoder) u32() uint32     { return binary.BigEndian.Uint32(d.number(4)) }
func (d *decoder) u64() uint64     { return binary.BigEndian.Uint64(d.number(8)) }
func (d *decoder) code() Code      { return Code(d.u16()) }
func (d *decoder) rawstr() string  { return string(d.take(uint32(d.u8()))) }
func (d *decoder) longstr() string { return string(d.take(d.u32())) }

func (d *decoder) shortstr() string {
	text := d.rawstr()
	if !utf8.ValidString(text) {
		d.fail(fmt.Errorf("shortstr %q is not UTF-8", text))
	}
	return text
}

func (d *decoder) table() fieldtable.Table {
	table, err := fieldtable.ParseTable(d.take(d.u32()))
	if err != nil {
		d.fail(err)
	}
	return append(fieldtable.Table(nil), table...)
}

// beginMethod starts a frame whose length endMethod fills in.
func beginMethod(buf []byte, channel uint16, id MethodID) []byte {
	return appendU32(AppendFrameStart(buf, FrameMethod, channel, 0), uint32(id))
}

func endMethod(buf []byte, start int) []byte {
	binary.BigEndian.PutUint32(buf[start+3:], uint32(len(buf)-start-frameStartSize))
	return append(buf, FrameEnd)
}

func appendU8(buf []byte, n uint8) []byte   { return append(buf, n) }
func appendU16(buf []byte, n uint16) []byte { return binary.BigEndian.AppendUint16(buf, n) }
func appendU32(buf []byte, n uint32) []byte { return binary.BigEndian.AppendUint32(buf, n) }
func appendU64(buf []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(buf, n) }
func appendCode(buf []byte, c Code) []byte  { return appendU16(buf, uint16(c)) }

// appendSized appends a longstr or a table.
func appendSized[T ~string | ~[]byte](buf []byte, data T) []byte {
	return append(appendU32(buf, uint32(len(data))), data...)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
