package bufferquota

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func newQuota(watermark int64) *Quota { return New(func() int64 { return watermark }) }

var neverEvicted = Holder{Timeout: time.Hour}

func TestEachShareIsBoundedByItself(t *testing.T) {
	for watermark, want := range map[int64][2]int{256 * mib: {8, 32}, 1: {4, 16}} {
		b := newQuota(watermark)
		for i, size := range []int{8 * mib, mib} {
			var granted []*Reservation
			for c := b.Try(size, neverEvicted); c != nil; c = b.Try(size, neverEvicted) {
				granted = append(granted, c)
			}
			if len(granted) != want[i] {
				t.Fatalf("under %d, %d reservations of %d were granted, not %d", watermark, len(granted), size, want[i])
			}
			granted[0].Release()
			granted[0].Release()
			if b.Try(size, neverEvicted) == nil || b.Try(size, neverEvicted) != nil {
				t.Error("a release did not make room for just one")
			}
		}
	}
}

func TestNoReservationIsTooLarge(t *testing.T) {
	if newQuota(1).Try(1<<30, neverEvicted) == nil {
		t.Error("a reservation was refused by an empty quota")
	}
}

func TestOnlyOneThatStallsWhileAnotherWaitsIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newQuota(256 * mib)
		var stalled *Reservation
		stalled = b.Try(32*mib, Holder{Timeout, func() { go stalled.Release() }})
		moving := b.Try(32*mib, Holder{Timeout, func() { t.Error("one that moved was evicted") }})
		time.Sleep(time.Hour)
		stalled.Progressed()
		go func() {
			for range 10 {
				moving.Progressed()
				time.Sleep(time.Second)
			}
		}()
		moving.Progressed()
		began := time.Now()
		if _, err := b.Await(t.Context(), 32*mib, neverEvicted); err != nil || time.Since(began) != Timeout {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		brief, cancel := context.WithTimeout(t.Context(), 6*time.Second)
		defer cancel()
		if _, err := b.Await(brief, 32*mib, neverEvicted); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait for a full share gave %v", err)
		}
	})
}
