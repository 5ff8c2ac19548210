package cli

import "testing"

func TestTheCollectorAimsBelowTheWatermarkUnlessThatIsInUse(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ watermark, live, want int64 }{
		{1000 * mib, 10 * mib, 900 * mib},
		{1000 * mib, 800 * mib, 1232 * mib},
		{0, 100 * mib, 182 * mib}, // as operators set it, to block publishers
	} {
		if got := memoryLimit(c.watermark, c.live); got != c.want {
			t.Errorf("%+v gives %d", c, got)
		}
	}
}

func TestASmallHeapMayGrowFurtherOnlyUnderAFloodOfGarbage(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, allocated uint64
		crowded         bool
		want            int
	}{{10 * mib, mib, false, 100}, {10 * mib, 200 * mib, false, 600}, {0, 200 * mib, false, 800}, {500 * mib, 200 * mib, false, 100}, {10 * mib, 200 * mib, true, 33}} {
		if got := heapGrowth(c.live, c.allocated, c.crowded); got != c.want {
			t.Errorf("%+v gives %d", c, got)
		}
	}
}
