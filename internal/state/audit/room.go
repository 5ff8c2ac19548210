package audit

import (
	"cmp"
	"maps"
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
	step = 16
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
	largest, size := l.largestShare()
	target := l.size - room/step
	var last Stored
	l.Entries = slices.DeleteFunc(l.Entries, func(s Stored) bool {
		if l.size <= target || size > room/much && s.Share != largest {
			return false
		}
		l.size, l.Dropped, last = l.size-s.size(), l.Dropped+1, s
		return true
	})
	l.DroppedID, l.DroppedAt = max(l.DroppedID, last.ID), max(l.DroppedAt, uint64(decode(last.Encoded).Time))
}

// largestShare returns the actor whose entries take most bytes, how many those are, and that actor's largest action. Of equal ones
// it takes the highest checksum, so that every node chooses the same.
func (l *List) largestShare() (largest Share, ofActor int) {
	shares, actors := map[Share]int{}, map[uint32]int{}
	for i := range l.Entries {
		shares[l.Entries[i].Share] += l.Entries[i].size()
	}
	for share, size := range shares {
		actors[share.Actor] += size
	}
	largest = slices.MaxFunc(slices.Collect(maps.Keys(shares)), func(a, b Share) int {
		return cmp.Or(actors[a.Actor]-actors[b.Actor], cmp.Compare(a.Actor, b.Actor), shares[a]-shares[b], cmp.Compare(a.Action, b.Action))
	})
	return largest, actors[largest.Actor]
}
