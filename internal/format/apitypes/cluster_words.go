package apitypes

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Title names a shard within a sentence.
func (s Shard) Title() string {
	if s.Number == 0 {
		return "shard 0 (the definitions)"
	}
	return fmt.Sprint("shard ", s.Number)
}

// Condition puts a replica's state and its figures into a few words.
func (r Replica) Condition() string {
	words := strings.ReplaceAll(r.State, "_", " ")
	switch {
	case r.State == Copying:
		words = fmt.Sprintf("copying, %d%% of %s", 100*r.Copied/max(r.Size, 1), humanize.IBytes(uint64(r.Size)))
	case r.State == Behind && (!r.Voter || r.Lag == 0):
		words = "catching up"
	case r.State == Behind:
		words = english.Plural(int(r.Lag), "entry", "") + " behind"
	case (r.State == Waiting || r.State == Unknown) && r.Index > 0:
		words = fmt.Sprintf("at term %d, entry %s", r.Term, humanize.Comma(int64(r.Index)))
	}
	if r.Leaving {
		words += ", leaving"
	}
	return words
}

// Summary is a sentence on the cluster's worst problem, or else on how many failures it can survive.
func (c ClusterStatus) Summary() string {
	var stopped []string
	spare := len(c.Nodes)
	for _, s := range c.Shards {
		spare = min(spare, s.Spare)
		if s.Leader == "" {
			stopped = append(stopped, fmt.Sprint(s.Number))
		}
	}
	switch {
	case c.CutOff:
		return "This node is cut off from the majority, and confirms nothing."
	case len(stopped) == 1:
		return "Shard " + stopped[0] + " has no leader, so its queues wait."
	case len(stopped) > 1:
		return "Shards " + english.WordSeries(stopped, "and") + " have no leader, so their queues wait."
	case spare == 0:
		return "Every shard works, but there is no failure to spare."
	case spare == 1:
		return "Every shard works, and any one node may fail."
	}
	return fmt.Sprintf("Every shard works, and any %d nodes may fail.", spare)
}

// Span is the time between two moments, roughly: "3 minutes".
func Span(from, to time.Time) string {
	if to.Sub(from) < time.Second {
		return "a moment"
	}
	return strings.TrimSpace(humanize.RelTime(from, to, "", ""))
}
