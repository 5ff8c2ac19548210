package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

func TestWhatANonDurableQueueHeldIsCountedOnceWhenItsNodeEnds(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*machine)
		want []string
	}{
		"a crash": {(*machine).powerOff, []string{"empty 0 true", "full 7 true"}},
		"a stop":  {(*machine).stop, []string{"full 7 false"}},
		"a crash and a restart at once": {func(m *machine) {
			m.powerOff()
			m.must(m.start())
		}, []string{"empty 0 true", "full 7 true"}},
	} {
		for _, home := range []string{"n1", "n2"} { // of which the first leads the catalog
			t.Run(name+" of "+home, func(t *testing.T) {
				simulate(t, 1, 3, func(w *world) {
					client, witness := w.named(home).connect(), w.named("n3").broker()
					for _, queue := range []amqpwire.QueueDeclare{{Queue: "full"}, {Queue: "empty"}, {Queue: "idle", AutoDelete: true}} {
						_, err := client.declare(queue)
						w.must(err)
					}
					w.named("n3").fill("full", 1, 7)
					witness.InspectSince(witness.Catalog().Queue("/", "full"), time.Now()) // as the API's sampler does
					c.end(w.named(home))
					time.Sleep(30 * time.Second)

					tallies, _ := inspect.Discards(witness, inspect.DropFilter{Vhosts: []string{"/"}})
					var got []string
					for _, tally := range tallies {
						got = append(got, fmt.Sprint(tally.Name, " ", tally.Count, " ", tally.Estimated))
						if tally.Cause != drops.NodeLost {
							t.Errorf("%s has the cause %v", tally.Name, tally.Cause)
						}
					}
					slices.Sort(got)
					if !slices.Equal(got, c.want) {
						t.Errorf("the drops are %q, want %q", got, c.want)
					}
					if restarts := fmt.Sprint(inspect.Restarts(witness, time.Time{})); strings.Contains(restarts, home) != strings.Contains(name, "restart") {
						t.Errorf("the restarts are %s", restarts)
					}
				})
			})
		}
	}
}
