package message

import "github.com/usagi-mq/usagi/internal/record"

// Extras are what the broker knows about a message beyond its parts. Most messages have none.
// They are stored as varints, in this order, and a later release may add more at the end:
//
//	| flags: 1 Died, 2 SoleKey | TTL | Due | Returns | Fate | length of BCC | BCC |
type Extras struct {
	// TTL is the message's own time to live in milliseconds, if Mortal is set.
	TTL    int64
	Mortal bool
	// Due is the Unix millisecond until which the message is held, or zero.
	Due int64
	// Returns counts the deliveries that came back before it was held for a retry.
	Returns uint32
	// Fate is why it is to be dead-lettered, if it is held until that becomes possible.
	Fate Fate
	// Died says that its x-death header is the broker's own, and not a publisher's copy.
	Died bool
	// SoleKey says that its key was replaced at a death, so that CC no longer routes it.
	SoleKey bool
	// BCC is the content of that header's array, for when the message is routed again.
	BCC []byte
}

// Any says whether there is anything to store.
func (e *Extras) Any() bool {
	return e.Mortal || e.Due != 0 || e.Returns != 0 || e.Fate != 0 || e.Died || e.SoleKey || len(e.BCC) > 0
}

// extrasRoom is the most that extras take, with their length and without their BCC.
const extrasRoom = 48

func (e *Extras) append(buf []byte) []byte {
	var flags uint64
	if e.Died {
		flags |= 1
	}
	if e.SoleKey {
		flags |= 2
	}
	var scratch [extrasRoom]byte
	fixed := record.AppendUints(scratch[:0], flags, uint64(e.TTL), uint64(e.Due), uint64(e.Returns), uint64(e.Fate), uint64(len(e.BCC)))
	return append(append(record.AppendUint(buf, uint64(len(fixed)+len(e.BCC))), fixed...), e.BCC...)
}

// Extras gives the message's extras, which are zero if it has none.
func (s Stored) Extras() (e Extras) {
	if s[0]&hasExtras == 0 {
		return e
	}
	outer := record.NewReader(s[extrasAt:])
	fields := record.NewReader(outer.Bytes())
	flags := fields.Uint()
	e.Mortal, e.Died, e.SoleKey = s.Mortal(), flags&1 != 0, flags&2 != 0
	e.TTL, e.Due, e.Returns, e.Fate = int64(fields.Uint()), int64(fields.Uint()), uint32(fields.Uint()), Fate(fields.Uint())
	if bcc := fields.Bytes(); len(bcc) > 0 {
		e.BCC = bcc
	}
	return e
}

// Mortal says, from the first byte alone, whether the message has a time to live of its own.
func (s Stored) Mortal() bool { return s[0]&isMortal != 0 }
