package group

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestAssignmentsMustFitInTheBudget(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a := newClient("a").join()
		_, err := a.coordinator.Sync(a.Context(), "g", a.Identity, a.joined.Generation, map[string][]byte{a.Member: make([]byte, budget)})
		if !errors.Is(err, kerr.GroupMaxSizeReached) {
			t.Errorf("a plan of the whole budget gives %v", err)
		}
	})
}
