package keyindex

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestAKeyIsSupersededIfItComesAgain(t *testing.T) {
	for seed := range uint64(20) {
		rng, disk := rand.New(rand.NewPCG(seed, 0)), crashfs.New()
		keys, last := make([]string, rng.IntN(5000)), map[string]int{}
		for i, kinds := 0, 1+rng.IntN(1<<(seed%14)); i < len(keys); i++ {
			keys[i] = fmt.Sprint(rng.IntN(kinds))
			last[keys[i]] = i
		}
		share, judged := All(), 0
		for range seed % 3 {
			share = share.Halved()
		}
		for more := true; more; share, more = share.Next() {
			var places []int
			x := New(disk, "/scratch", share, 16<<rng.IntN(14))
			for i, key := range keys {
				if share.Has([]byte(key)) {
					places = append(places, i)
					must(t, x.Add([]byte(key)))
				}
			}
			for done := false; !done; {
				var err error
				done, err = x.Resolve()
				must(t, err)
			}
			for number, i := range places {
				if x.Superseded(number) != (i < last[keys[i]]) {
					t.Fatalf("seed %d: key %s at %d is misjudged; its last is at %d", seed, keys[i], i, last[keys[i]])
				}
			}
			judged += len(places)
		}
		if left, _ := disk.List("/"); judged != len(keys) || len(left) > 0 || disk.OpenFiles() > 0 {
			t.Fatalf("seed %d: %d keys of %d were judged, and the files %v are left", seed, judged, len(keys), left)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
