package amqpclient

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestConfirmsInAnyOrderAreCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := []uint64{1, 2, 3, 4, 5, 6, 7, 8}
		confirms, confirmed := Confirms{Sent: 8}, map[uint64]bool{}
		for _, tag := range rapid.Permutation(tags).Draw(t, "order") {
			multiple := rapid.Bool().Draw(t, "multiple")
			if err := confirms.Confirm(tag, multiple); (err != nil) != (confirmed[tag] && !multiple) {
				t.Fatalf("ack %d, multiple %v, after %v: %v", tag, multiple, confirmed, err)
			}
			for _, covered := range tags[:tag] {
				if multiple || covered == tag {
					confirmed[covered] = true
				}
			}
			if got, want := confirms.Unconfirmed(), uint64(8-len(confirmed)); got != want {
				t.Fatalf("%d unconfirmed, want %d", got, want)
			}
			if oldest := confirms.Oldest(); confirmed[oldest] || slices.ContainsFunc(tags[:oldest-1], func(tag uint64) bool { return !confirmed[tag] }) {
				t.Fatalf("the oldest is %d after %v", oldest, confirmed)
			}
		}
	})
}
