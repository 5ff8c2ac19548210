package campaign

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const unasked = "%q dropped %d messages for a cause that nobody asked for: %s"

// account waits until each confirmed message has been received, parked, or dropped for the cause that its flow asked for.
func (tr *traffic) account(a *tally) {
	tr.t.Helper()
	for end := time.Now().Add(waitLimit); ; time.Sleep(50 * time.Millisecond) {
		fault := tr.imbalance(a)
		if fault == "" {
			return
		}
		if time.Now().After(end) {
			tr.t.Fatalf("after %v, %s %s", waitLimit, a.name, fault)
		}
	}
}

func (tr *traffic) imbalance(a *tally) string {
	var dropped int
	for _, queue := range slices.Compact([]string{a.name, a.source}) {
		for _, d := range tr.drops(url.Values{"kind": {apitypes.Queue}, "name": {queue}}) {
			if d.Cause != a.flow.drops {
				tr.t.Fatalf(unasked, d.Name, d.Count, d.Cause)
			}
			dropped += int(d.Count)
		}
	}
	var parked apitypes.Page
	if a.flow.poisoned {
		must(tr.t, tr.node.call("GET", "/api/usagi/queues/%2F/"+url.PathEscape(a.source)+"/messages?state=parked&limit=1", nil, &parked))
	}
	missing := a.missing()
	if a.flow.twice {
		confirmed, _, _ := a.progress()
		missing += confirmed
	}
	if missing != dropped+parked.Total {
		return fmt.Sprintf("lacks %d messages, with %d counted as dropped and %d parked", missing, dropped, parked.Total)
	}
	return ""
}

func (tr *traffic) drops(filter url.Values) (all []apitypes.Drops) {
	must(tr.t, tr.node.call("GET", "/api/usagi/drops?"+filter.Encode(), nil, &all))
	return all
}

// checkOtherDrops is for all that no flow accounts for, of which the node may have kept only the sums.
func (tr *traffic) checkOtherDrops() {
	for _, d := range tr.drops(nil) {
		churned := d.Cause == "unroutable" || d.Cause == "queue_deleted"
		if !churned && !slices.ContainsFunc(tr.tallies, func(a *tally) bool { return a.source == d.Name && a.flow.drops == d.Cause }) {
			tr.t.Errorf(unasked, d.Name, d.Count, d.Cause)
		}
	}
}
