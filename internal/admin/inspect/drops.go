package inspect

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// DropFilter chooses tallies in some vhosts. A Cause or a Kind that is left empty fits any.
type DropFilter struct {
	Vhosts      []string
	Cause, Kind string
	// Name counts only if Named is set, since the default exchange's is empty.
	Name  string
	Named bool
	// NoSamples leaves out each tally's Recent.
	NoSamples bool
}

func (f *DropFilter) fits(t *drops.Tally) bool {
	return (f.Cause == "" || t.Cause.String() == f.Cause) &&
		(f.Kind == "" || KindOf(t) == f.Kind) && (!f.Named || t.Name == f.Name && !t.Forgotten)
}

var dropsCall = broker.NewNodeCall("inspect.drops", func(b *broker.Broker, f DropFilter) []drops.Tally {
	if f.NoSamples {
		return b.Discarded().Counts(f.Vhosts, f.fits)
	}
	return b.Discarded().Tallies(f.Vhosts, f.fits)
})

// Discards sums the tallies of every node that responds, the latest first, and names the nodes that do not.
func Discards(b *broker.Broker, wanted DropFilter) (tallies []drops.Tally, silent []string) {
	byNode, silent := dropsCall.AskAll(b, wanted)
	return drops.Merge(byNode), silent
}

// A restart is when a node last started with data from an earlier run. It is zero if it has not.
type restart struct {
	Node string
	Time time.Time
}

var restartCall = broker.NewNodeCall("inspect.restart", func(b *broker.Broker, _ bool) restart { return restart{b.Options().Name, b.RestartedAt()} })

// Restarts describes the gaps in the counts of drops that are due to nodes which restarted after some moment.
func Restarts(b *broker.Broker, after time.Time) []apitypes.Omission {
	restarts, _ := restartCall.AskAll(b, true)
	restarts = slices.DeleteFunc(restarts, func(r restart) bool { return !r.Time.After(after) })
	if len(restarts) == 0 {
		return nil
	}
	text := fmt.Sprintf("The node restarted %s ago. It does not know what it discarded before that, nor what it lost by stopping: "+
		"the queues that were not durable, and the transient messages of the others.", apitypes.Span(restarts[0].Time, time.Now()))
	if b.Cluster() != nil {
		slices.SortFunc(restarts, func(a, b restart) int { return b.Time.Compare(a.Time) })
		var nodes []string
		for _, r := range restarts {
			nodes = append(nodes, fmt.Sprintf("'%s' %s ago", r.Node, apitypes.Span(r.Time, time.Now())))
		}
		text = fmt.Sprintf("What a node discarded before it restarted is not known: %s.", english.WordSeries(nodes, "and"))
	}
	return []apitypes.Omission{{What: "before_restart", Text: text}}
}

// KindOf is the kind of object that a tally is for, if any.
func KindOf(t *drops.Tally) string {
	switch {
	case t.Forgotten:
		return ""
	case t.Exchange:
		return apitypes.Exchange
	}
	return apitypes.Queue
}
