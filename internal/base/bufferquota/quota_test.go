package bufferquota

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func newBook(watermark int64) *Quota { return New(func() int64 { return watermark }) }

var patient = Holder{Timeout: time.Hour}

func TestEachShareIsBoundedByItself(t *testing.T) {
	for watermark, want := range map[int64][2]int{256 * mib: {8, 32}, 1: {4, 16}} {
		b := newBook(watermark)
		for i, size := range []int{8 * mib, mib} {
			var granted []*Reservation
			for c := b.Try(size, patient); c != nil; c = b.Try(size, patient) {
				granted = append(granted, c)
			}
			if len(granted) != want[i] {
				t.Fatalf("under %d, %d claims of %d were granted, not %d", watermark, len(granted), size, want[i])
			}
			granted[0].Release()
			granted[0].Release()
			if b.Try(size, patient) == nil || b.Try(size, patient) != nil {
				t.Error("a release did not make room for just one")
			}
		}
	}
}

func TestNoClaimIsTooLarge(t *testing.T) {
	if newBook(1).Try(1<<30, patient) == nil {
		t.Error("a claim was refused by an empty book")
	}
}

func TestOnlyOneThatStallsWhileAnotherWaitsIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBook(256 * mib)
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
		if _, err := b.Await(t.Context(), 32*mib, patient); err != nil || time.Since(began) != Timeout {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		brief, cancel := context.WithTimeout(t.Context(), 6*time.Second)
		defer cancel()
		if _, err := b.Await(brief, 32*mib, patient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait for a full share gave %v", err)
		}
	})
}
