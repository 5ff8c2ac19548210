package backlog

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestRemovingInAnyOrderLeavesJustTheRest(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		store, err := Open(crashfs.New(), "/packs", Options{BlockSize: 3}) // so many messages to an extent
		if err != nil {
			t.Fatal(err)
		}
		q := store.Create(Key{})
		var want []uint64
		for range 30 {
			for range random.IntN(8) {
				want = append(want, q.Next())
				q.Append([]byte{1}, nil, false)
			}
			from := random.Uint64N(q.Next() + 1)
			r := Range{from, min(from+1+random.Uint64N(20), q.Next())}
			if r.From == r.To {
				continue
			}
			q.Remove(r)
			want = slices.DeleteFunc(want, func(position uint64) bool { return position >= r.From && position < r.To })
			var got []uint64
			for position := range q.Next() {
				if q.Holds(position) {
					got = append(got, position)
				}
			}
			if !slices.Equal(got, want) || q.Stored() != len(want) || q.Empty() != (len(want) == 0) {
				t.Fatalf("seed %d: after %v it holds %v and counts %d, want %v", seed, r, got, q.Stored(), want)
			}
		}
	}
}
