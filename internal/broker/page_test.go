package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func idsOn(page *apitypes.Page) (ids []string) {
	for _, m := range page.Messages {
		ids = append(ids, m.ID)
	}
	return ids
}

// pageBothWays wants the same pages on the way back as on the way there, and gives how many messages they have.
func (r *rig) pageBothWays(queue string, g inspect.PeekQuery) (messages int) {
	r.t.Helper()
	var pages []*apitypes.Page
	for more := true; more; more = g.After != "" {
		page, err := inspect.Peek(r.Client, queue, g)
		must(r.t, err)
		pages, g.After, messages = append(pages, page), page.Next, messages+len(page.Messages)
	}
	page := pages[len(pages)-1]
	for i, want := range slices.Backward(pages[:len(pages)-1]) {
		g.Until = page.Previous
		if g.Until == "" {
			r.t.Fatalf("%s, %+v: no page comes before page %d", queue, g, i+2)
		}
		var err error
		page, err = inspect.Peek(r.Client, queue, g)
		must(r.t, err)
		if !slices.Equal(idsOn(page), idsOn(want)) || page.Next != want.Next {
			r.t.Fatalf("%s, %+v: page %d has %q, and had %q", queue, g, i+1, idsOn(page), idsOn(want))
		}
	}
	if page.Previous != "" {
		r.t.Fatalf("%s, %+v: a page comes before the first", queue, g)
	}
	return messages
}

func TestPagesAreTheSameBothWays(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		rng := rand.New(rand.NewPCG(1, 2))
		r := openRig(t, testOptions(disk, roomy))
		defer r.close()
		r.declareWith("q", args("x-delayed-retry-min", time.Millisecond))
		r.declareWith("log", args("x-queue-type", "stream"))
		for i := range 300 {
			body := fmt.Appendf(nil, "number %d, padded to fill blocks %60d", i%3, 7)
			must(t, r.publish("", "q", body, true))
			must(t, r.publish("", "log", body, true))
			r.put("q", 0, args("x-deliver-after", time.Duration(1+rng.IntN(9))*time.Hour), "")
		}
		r.giveBack(30, shard.Returned) // which makes a second lane of ready ones
		time.Sleep(time.Second)
		for _, limit := range []int{1, 7, 50, 400} {
			for _, c := range []struct {
				queue string
				inspect.PeekQuery
				want int
			}{
				{"q", inspect.PeekQuery{}, 300},
				{"q", inspect.PeekQuery{Grep: "number 1"}, 100},
				{"q", inspect.PeekQuery{State: apitypes.Scheduled}, 300},
				{"log", inspect.PeekQuery{}, 300},
				{"log", inspect.PeekQuery{Grep: "number 2"}, 100},
			} {
				c.Limit = limit
				if got := r.pageBothWays(c.queue, c.PeekQuery); got != c.want {
					t.Errorf("%+v gives %d messages", c, got)
				}
			}
		}
	})
}
