package audit

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A full list drops the oldest entries of whoever has most, and among those of the action that has most. So a flood, even by an
// administrator, pushes out little but itself. If nobody has much, it drops the oldest of all: otherwise users who have long
// gone would keep their entries for good.
const (
	// much is the fraction of the room above which an actor loses entries first.
	much = 8
	// step is the fraction that is freed at a time, which keeps the cost of each addition constant.
	step = 64
)

// A Share says, by checksums, whose entry it is and of which action.
type Share struct{ Actor, Action uint32 }

// Share takes the host for the actor of a refused login, since anybody can claim any name.
func (e *Entry) Share() Share {
	actor := e.User
	if e.Kind == Logins {
		actor = e.Address
	}
	return Share{record.Checksum(0, []byte(actor)), record.Checksum(0, []byte(e.Action))}
}

func (l *List) makeRoom(room int) {
	actor, size := l.largest(func(s Stored) (uint32, bool) { return s.Actor, true })
	action, _ := l.largest(func(s Stored) (uint32, bool) { return s.Action, s.Actor == actor })
	target := l.size - room/step
	var last Stored
	l.Entries = slices.DeleteFunc(l.Entries, func(s Stored) bool {
		if l.size <= target || size > room/much && s.Share != (Share{actor, action}) {
			return false
		}
		l.size, l.Dropped, last = l.size-s.size(), l.Dropped+1, s
		return true
	})
	l.DroppedID, l.DroppedAt = max(l.DroppedID, last.ID), max(l.DroppedAt, uint64(decode(last.Encoded).Time))
}

// largest returns the key whose entries take most bytes. Of equal ones it is the first to reach that, and so the same on every node.
func (l *List) largest(keyOf func(Stored) (key uint32, counts bool)) (largest uint32, size int) {
	sizes := map[uint32]int{}
	for _, s := range l.Entries {
		if key, counts := keyOf(s); counts {
			sizes[key] += s.size()
			if sizes[key] > size {
				largest, size = key, sizes[key]
			}
		}
	}
	return largest, size
}
