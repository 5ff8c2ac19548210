package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file shows where a queue is in a cluster, and keeps a queue that no node serves from looking empty.

// isUnavailable says that no node serves a queue in this state, so that the API has no statistics for it.
func isUnavailable(state string) bool { return unavailableWords[state] != "" }

var unavailableWords = map[string]string{apitypes.QueueNoQuorum: "no quorum", apitypes.QueueRelocating: "moving", apitypes.QueueDown: "unavailable"}

// unlessUnavailable keeps a field from showing an unknown statistic as zero.
func (f field) unlessUnavailable(state *string) field {
	return f.amended(func(c *cell) {
		if isUnavailable(*state) {
			*c = cell{}
		}
	})
}

// markedIfUnavailable adds to a queue's name why it has no statistics.
func (f field) markedIfUnavailable(state *string) field {
	return f.amended(func(c *cell) {
		if isUnavailable(*state) {
			c.Marks = []mark{{unavailableWords[*state], cmp.Or(when(*state == apitypes.QueueRelocating, "warning"), "critical")}}
		}
	})
}

// unavailableVerdict takes the place of the doctor's findings on the page of a queue that no node serves.
func (v *visit) unavailableVerdict(q *apitypes.QueueInfo) *verdict {
	f := apitypes.Finding{
		Severity: apitypes.Critical, Kind: apitypes.Cluster, Problem: "No node within reach serves this queue.",
		Fix: "Its messages and its figures cannot be seen from here until one does.",
	}
	if q.State == apitypes.QueueRelocating {
		f.Severity, f.Problem, f.Fix = apitypes.Notice, "This queue is on its way to another shard, and pauses meanwhile.", "Its figures come back when it has arrived."
	}
	return &verdict{Findings: []finding{{Finding: f, Address: v.addressAtFault(f)}}}
}

// placeFacts say where a queue of a cluster is.
func placeFacts(q *apitypes.QueueInfo) []cell {
	if q.Shard == nil {
		return cellsOf(textField("Node", &q.Node))
	}
	replicas := cell{Label: "Replicas"}
	for _, name := range q.Members {
		down := !slices.Contains(q.Online, name)
		replicas.Marks = append(replicas.Marks, mark{name + when(down, " · down"), when(down, "critical")})
	}
	return []cell{{Label: "Shard", Text: strconv.Itoa(*q.Shard)}, orDash(cell{Label: "Leader", Text: string(valueOf(q.Leader))}), replicas}
}

// leftOut says how many unavailable queues or partitions a sum leaves out, or nothing if there are none.
func leftOut(count int, noun string) string {
	return when(count > 0, "not counting "+english.Plural(count, "unavailable "+noun, ""))
}

// messagesIn is a number of messages within a sentence, with what it leaves out.
func messagesIn(count int, leftOut string) string {
	return english.Plural(count, "message", "") + when(leftOut != "", " ("+leftOut+")")
}

// partial notes under a sum how many queues or partitions it leaves out.
func (f field) partial(unavailable *int, noun string) field {
	return f.amended(func(c *cell) { c.Note = leftOut(*unavailable, noun) })
}

// unknownLoss is the refusal to offer discarding messages that cannot be counted.
func unknownLoss() error {
	return &problem{http.StatusServiceUnavailable, "No node serves this queue just now, so its messages cannot be counted. Nothing was changed."}
}
