package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file shows where a queue is in a cluster, and keeps one that no node serves from looking empty.

// isAway says that the API has no figures for a queue.
func isAway(q object) bool { return awayWords[q.text("state")] != "" }

var awayWords = map[string]string{"minority": "no quorum", "moving": "moving", "down": "unavailable"}

// figureOf keeps a field from showing the missing figure of a queue that is away as zero.
func figureOf(f field) field {
	show := f.show
	f.show = func(q object) cell {
		if isAway(q) {
			return cell{}
		}
		return show(q)
	}
	return f
}

// markedAway adds to a queue's name why it has no figures.
func markedAway(f field) field {
	show := f.show
	f.show = func(q object) cell {
		c := show(q)
		if isAway(q) {
			c.Marks = []mark{{awayWords[q.text("state")], cmp.Or(when(q.text("state") == "moving", "warning"), "critical")}}
		}
		return c
	}
	return f
}

// awayVerdict stands in for the doctor's on the page of a queue that is away.
func (v *visit) awayVerdict(q object) *verdict {
	f := apitypes.Finding{
		Severity: apitypes.Critical, Kind: apitypes.Cluster, Problem: "No node within reach serves this queue.",
		Fix: "Its messages and its figures cannot be seen from here until one does.",
	}
	if q.text("state") == "moving" {
		f.Severity, f.Problem, f.Fix = apitypes.Notice, "This queue is on its way to another shard, and pauses meanwhile.", "Its figures come back when it has arrived."
	}
	return &verdict{Findings: []finding{{Finding: f, Address: v.culprit(f)}}}
}

// placeFacts say where a queue of a cluster is.
func placeFacts(q object) []cell {
	if q.member("shard") == nil {
		return cellsOf(q, textField("Node", "node"))
	}
	replicas := cell{Label: "Replicas"}
	for _, name := range q.words("members") {
		down := !slices.Contains(q.words("online"), name)
		replicas.Marks = append(replicas.Marks, mark{name + when(down, " · down"), when(down, "critical")})
	}
	return append(cellsOf(q, textField("Shard", "shard"), textField("Leader", "leader")), replicas)
}

// leftOut qualifies a sum, if some queues or partitions have no part in it.
func leftOut(count int, noun string) string {
	return when(count > 0, "not counting "+english.Plural(count, "unavailable "+noun, ""))
}

// messagesIn is a number of messages within a sentence, with what it leaves out.
func messagesIn(count int, leftOut string) string {
	return english.Plural(count, "message", "") + when(leftOut != "", " ("+leftOut+")")
}

// partialField notes under a sum what it leaves out, which a member counts.
func partialField(f field, member, noun string) field {
	show := f.show
	f.show = func(o object) cell {
		c := show(o)
		c.Note = leftOut(o.count(member), noun)
		return c
	}
	return f
}

// unknownLoss refuses to ask about discarding messages that cannot be counted.
func unknownLoss() error {
	return &problem{http.StatusServiceUnavailable, "No node serves this queue just now, so its messages cannot be counted. Nothing was changed."}
}
