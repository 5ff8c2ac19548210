package message

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Extras are what the broker knows about a message beyond its parts. Most messages have only their publisher.
// They are stored as varints, in this order, and a later release may add more at the end:
//
//	| flags: 1 Died, 2 SoleKey, 4 Moved | TTL | Due | Returns | DeathReason | length of BCC | BCC | publisher u32, if known |
//
// With an ID the publisher is always there, if only as zero, and is followed by | Arrived | Lane | Position |.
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

// extrasRoom is the most that extras take, with their length and without their BCC.
const extrasRoom = 48 + publisherSize + 3*binary.MaxVarintLen64

const (
	publisherSize = 4
	// onlyPublisher is the length of extras whose six other fields are zero.
	onlyPublisher = 6 + publisherSize
)

func (e *Extras) append(buf []byte, publisher uint32) []byte {
	var flags uint64
	if e.Died {
		flags |= 1
	}
	if e.SoleKey {
		flags |= 2
	}
	if e.Moved {
		flags |= 4
	}
	var scratch [extrasRoom]byte
	fixed := record.AppendUints(scratch[:0], flags, uint64(e.TTL), uint64(e.Due), uint64(e.Returns), uint64(e.DeathReason), uint64(len(e.BCC)))
	var last []byte
	if publisher != 0 || e.ID != (LocalID{}) {
		last = binary.LittleEndian.AppendUint32(fixed[len(fixed):], publisher)
	}
	if e.ID != (LocalID{}) {
		last = record.AppendUints(last, uint64(e.ID.Arrived), e.ID.Lane, e.ID.Position)
	}
	buf = record.AppendUint(buf, uint64(len(fixed)+len(e.BCC)+len(last)))
	return append(append(append(buf, fixed...), e.BCC...), last...)
}

// Extras gives the message's extras, which are zero if it has none.
func (s Stored) Extras() Extras {
	e, rest := s.readExtras()
	if len(rest) > publisherSize {
		fields := record.NewReader(rest[publisherSize:])
		e.ID = LocalID{Arrived: int64(fields.Uint()), Lane: fields.Uint(), Position: fields.Uint()}
	}
	return e
}

func (s Stored) publisher() uint32 {
	if _, rest := s.readExtras(); len(rest) >= publisherSize {
		return binary.LittleEndian.Uint32(rest)
	}
	return 0
}

func (s Stored) readExtras() (e Extras, rest []byte) {
	if s[0]&hasExtras == 0 {
		return e, nil
	}
	outer := record.NewReader(s[extrasAt:])
	fields := record.NewReader(outer.Bytes())
	flags := fields.Uint()
	e.HasTTL, e.Died, e.SoleKey, e.Moved = s.HasTTL(), flags&1 != 0, flags&2 != 0, flags&4 != 0
	e.TTL, e.Due, e.Returns, e.DeathReason = int64(fields.Uint()), int64(fields.Uint()), uint32(fields.Uint()), DeathReason(fields.Uint())
	if bcc := fields.Bytes(); len(bcc) > 0 {
		e.BCC = bcc
	}
	return e, fields.Take(fields.Len())
}

// HasTTL says, from the first byte alone, whether the message has a time to live of its own.
func (s Stored) HasTTL() bool { return s[0]&hasTTL != 0 }

// Died is that of the Extras, and cheaper.
func (s Stored) Died() bool {
	if s[0]&hasExtras == 0 {
		return false
	}
	_, width := s.lengthAt(extrasAt)
	return s[extrasAt+width]&1 != 0
}
