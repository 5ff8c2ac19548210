package message

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Extras are what the broker knows about a message beyond its parts. Most messages have only their publisher.
//
// They are stored as tagged fields in the wire format of Protocol Buffers. A field that is zero is left out, and a
// reader skips a number that it does not know, so a new extra is one more number below.
type Extras struct {
	// TTL is the message's own time to live in milliseconds, if HasTTL is set.
	TTL    int64
	HasTTL bool
	// Due is the Unix millisecond until which the message is held, or zero.
	Due int64
	// Returns counts the deliveries that came back before it was held for a retry.
	Returns uint32
	// DeathReason is why it is to be dead-lettered, if it is held until that becomes possible.
	DeathReason DeathReason
	// Died says that its x-death header is the broker's own, and not a publisher's copy.
	Died bool
	// Moved says that an operator has moved it since it last died, so that going back to a queue in
	// which it has died is no cycle.
	Moved bool
	// SoleKey says that its key was replaced at a death, so that CC no longer routes it.
	SoleKey bool
	// BCC is the content of that header's array, for when the message is routed again.
	BCC []byte
	// ID is zero until the message changes its place within its queue, and again when it goes to another.
	ID LocalID
}

// Any says whether there is anything to store.
func (e *Extras) Any() bool {
	return e.HasTTL || e.Due != 0 || e.Returns != 0 || e.DeathReason != 0 || e.Died || e.SoleKey || len(e.BCC) > 0 || e.ID != LocalID{}
}

// The numbers of the fields. They are stored, so none ever changes its meaning.
const (
	fieldPublisher protowire.Number = iota + 1 // fixed32
	fieldBCC                                   // bytes; all that follow are varints
	fieldTTL
	fieldDue
	fieldReturns
	fieldDeathReason
	fieldMoved
	fieldSoleKey
	fieldIDArrived
	fieldIDLane
	fieldIDPosition
)

const (
	publisherTag  = byte(fieldPublisher)<<3 | byte(protowire.Fixed32Type)
	publisherSize = 1 + 4
	// extrasRoom is the most that extras take, with their length and without the bytes of their BCC: five wide
	// numbers, Returns, DeathReason and two flags, each with its tag.
	extrasRoom = 2*binary.MaxVarintLen32 + 1 + publisherSize + 5*(1+binary.MaxVarintLen64) + 6 + 3 + 2*2
)

func (e *Extras) flags() uint64 {
	return hasExtras | taggedExtras | protowire.EncodeBool(e.HasTTL)*hasTTL | protowire.EncodeBool(e.Died)*hasDied
}

func (e *Extras) append(buf []byte, publisher uint32) []byte {
	var scratch [extrasRoom]byte
	fields := scratch[:0]
	if publisher != 0 {
		fields = protowire.AppendFixed32(append(fields, publisherTag), publisher)
	}
	for number, value := range [...]uint64{
		fieldTTL: uint64(e.TTL), fieldDue: uint64(e.Due), fieldReturns: uint64(e.Returns), fieldDeathReason: uint64(e.DeathReason),
		fieldMoved: protowire.EncodeBool(e.Moved), fieldSoleKey: protowire.EncodeBool(e.SoleKey),
		fieldIDArrived: uint64(e.ID.Arrived), fieldIDLane: e.ID.Lane, fieldIDPosition: e.ID.Position,
	} {
		if value != 0 {
			fields = record.AppendUints(fields, protowire.EncodeTag(protowire.Number(number), protowire.VarintType), value)
		}
	}
	if len(e.BCC) > 0 {
		fields = record.AppendUints(fields, protowire.EncodeTag(fieldBCC, protowire.BytesType), uint64(len(e.BCC)))
	}
	buf = record.AppendUint(buf, uint64(len(fields)+len(e.BCC)))
	return append(append(buf, fields...), e.BCC...)
}

// Extras returns the message's extras, which are zero if it has none.
func (s Stored) Extras() Extras {
	e, _ := s.readExtras()
	return e
}

func (s Stored) readExtras() (e Extras, publisher uint32) {
	if s[0]&hasExtras == 0 {
		return e, 0
	}
	length, width := s.lengthAt(extrasAt)
	fields := s[extrasAt+width:][:length]
	e.HasTTL, e.Died = s.HasTTL(), s.Died()
	if s[0]&taggedExtras == 0 {
		publisher = e.readPositional(fields)
		return e, publisher
	}
	for len(fields) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(fields)
		if tagSize < 0 {
			break
		}
		value := fields[tagSize:]
		var size int
		switch {
		case kind == protowire.VarintType:
			var n uint64
			n, size = protowire.ConsumeVarint(value)
			e.set(number, n)
		case number == fieldPublisher:
			publisher, size = protowire.ConsumeFixed32(value)
		case number == fieldBCC:
			e.BCC, size = protowire.ConsumeBytes(value)
		default:
			size = protowire.ConsumeFieldValue(number, kind, value)
		}
		if size < 0 { // only a salvage meets such damage, and keeps what it has read
			break
		}
		fields = value[size:]
	}
	return e, publisher
}

func (e *Extras) set(number protowire.Number, n uint64) {
	switch number {
	case fieldTTL:
		e.TTL = int64(n)
	case fieldDue:
		e.Due = int64(n)
	case fieldReturns:
		e.Returns = uint32(n)
	case fieldDeathReason:
		e.DeathReason = DeathReason(n)
	case fieldMoved:
		e.Moved = n != 0
	case fieldSoleKey:
		e.SoleKey = n != 0
	case fieldIDArrived:
		e.ID.Arrived = int64(n)
	case fieldIDLane:
		e.ID.Lane = n
	case fieldIDPosition:
		e.ID.Position = n
	}
}

// readPositional reads the extras of format version 1, which are varints in a fixed order. What follows the BCC is optional:
//
//	| flags: 1 Died, 2 SoleKey, 4 Moved | TTL | Due | Returns | DeathReason | length of BCC | BCC | publisher u32 | ID |
func (e *Extras) readPositional(stored []byte) (publisher uint32) {
	fields := record.NewReader(stored)
	flags := fields.Uint()
	e.SoleKey, e.Moved = flags&2 != 0, flags&4 != 0
	e.TTL, e.Due, e.Returns, e.DeathReason = int64(fields.Uint()), int64(fields.Uint()), uint32(fields.Uint()), DeathReason(fields.Uint())
	if bcc := fields.Bytes(); len(bcc) > 0 {
		e.BCC = bcc
	}
	if fields.Len() >= 4 {
		publisher = binary.LittleEndian.Uint32(fields.Take(4))
	}
	if fields.Len() > 0 {
		e.ID = LocalID{Arrived: int64(fields.Uint()), Lane: fields.Uint(), Position: fields.Uint()}
	}
	return publisher
}

// HasTTL says, from the first byte alone, whether the message has a time to live of its own.
func (s Stored) HasTTL() bool { return s[0]&hasTTL != 0 }

// Died is Extras().Died, without reading the other extras.
func (s Stored) Died() bool {
	if s[0]&(hasExtras|taggedExtras) != hasExtras {
		return s[0]&hasDied != 0
	}
	_, width := s.lengthAt(extrasAt)
	return s[extrasAt+width]&1 != 0
}
