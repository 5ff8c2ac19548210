package backlog

import (
	"math/rand/v2"
	"testing"
)

func TestAMessageLivesForTheLongerOfItsFirstAndItsPresentTTL(t *testing.T) {
	past := PastTTLs(nil).With(Unlimited, 100).With(50, 200).With(5, 300)
	for _, c := range []struct{ present, arrived, want int64 }{
		{10, 100, Unlimited}, {10, 101, 50}, {10, 200, 50}, {10, 295, 10}, {1, 300, 5}, {1, 301, 1}, {Unlimited, 298, Unlimited},
		{10, 294, 5}, {Unlimited, 150, 50}, {Unlimited, 200, 50}, // these had expired before the last change
	} {
		if got := (&Settings{MessageTTL: c.present, PastTTLs: past}).TTLOf(c.arrived); got != c.want {
			t.Errorf("under %d, a message from %d lives for %d, want %d", c.present, c.arrived, got, c.want)
		}
	}
}

func TestPastTTLsAreBoundedAndShortenNoLife(t *testing.T) {
	rng, given := rand.New(rand.NewPCG(1, 2)), map[int64]int64{}
	var s Settings
	for now := range int64(500) {
		clock, ttl := now*10-rng.Int64N(30), max(rng.Int64N(1000)-50, Unlimited) // the clock may go back
		given[max(clock, s.PastTTLs.End())] = ttl
		s.PastTTLs = s.PastTTLs.With(ttl, clock)
	}
	if len(s.PastTTLs) > maxPastTTLs {
		t.Errorf("%d are kept", len(s.PastTTLs))
	}
	for arrived, ttl := range given {
		if got := s.TTLOf(arrived); longer(got, ttl) != got {
			t.Errorf("a message from %d was given %d, and now has %d", arrived, ttl, got)
		}
	}
}
