package audit

import (
	"iter"
	"slices"
)

// A Trail has the newest entries of each kind. The zero Trail is empty. Its fields are exported for the catalog to store.
type Trail struct {
	LastID uint64
	Lists  [Kinds]List
}

// A List has the entries of one kind, oldest first.
type List struct {
	Entries []Stored
	// Dropped counts those that have made room for newer ones. The newest of them had DroppedID and DroppedAt, its time.
	Dropped, DroppedID, DroppedAt uint64

	size int
}

// A Stored is an entry in a List.
type Stored struct {
	ID    uint64
	Token uint64 // see Addition
	Share
	Encoded string
}

// overhead is the memory that an entry takes beside its bytes.
const overhead = 48

func (s Stored) size() int { return len(s.Encoded) + overhead }

// An Addition is an entry on its way into the trail.
type Addition struct {
	Kind Kind
	Share
	Encoded string
	// Token, unless it is zero, is a random number by which a later Addition can take this one's place.
	Token uint64
	// Replaces says that the entry of ReplacedKind with the same Token goes, if it is still there.
	Replaces     bool
	ReplacedKind Kind
}

// Add gives an entry the next ID, and drops others of its kind until it fits.
func (t *Trail) Add(a Addition) {
	if a.Replaces {
		t.Lists[a.ReplacedKind].remove(a.Token)
	}
	t.LastID++
	list, added := &t.Lists[a.Kind], Stored{t.LastID, a.Token, a.Share, a.Encoded}
	list.Entries, list.size = append(list.Entries, added), list.size+added.size()
	for room := kinds[a.Kind].room; list.size > room; {
		list.makeRoom(room)
	}
}

// remove searches from the end, since what is replaced is recent.
func (l *List) remove(token uint64) {
	for i, stored := range slices.Backward(l.Entries) {
		if stored.Token == token {
			l.Entries, l.size = slices.Delete(l.Entries, i, i+1), l.size-stored.size()
			return
		}
	}
}

// Clone returns a trail that shares nothing that can change. It also makes one whose exported fields were read fit for Add.
func (t *Trail) Clone() Trail {
	clone := Trail{LastID: t.LastID}
	for kind, list := range t.Lists {
		list.Entries, list.size = slices.Clone(list.Entries), 0
		for _, stored := range list.Entries {
			list.size += stored.size()
		}
		clone.Lists[kind] = list
	}
	return clone
}

// Newest visits the entries of some kinds whose IDs are below before, from the newest to the oldest.
func (t *Trail) Newest(wanted []Kind, before uint64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var rest [Kinds][]Stored
		for _, kind := range wanted {
			rest[kind] = t.Lists[kind].Entries
		}
		for {
			var newest Stored
			var from Kind
			for kind, entries := range rest {
				if last := len(entries) - 1; last >= 0 && entries[last].ID > newest.ID {
					newest, from = entries[last], Kind(kind)
				}
			}
			if newest.ID == 0 {
				return
			}
			rest[from] = rest[from][:len(rest[from])-1]
			if newest.ID < before && !yield(newest.decode(from)) {
				return
			}
		}
	}
}

func (s Stored) decode(kind Kind) Entry {
	e := decode(s.Encoded)
	e.ID, e.Kind = s.ID, kind
	return e
}
