package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
)

// This file shows where a queue is in a cluster, and one that no node serves just now.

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
	f := answer.Finding{
		Severity: answer.Critical, Kind: answer.Cluster, Fix: "Its figures are unknown until then. The cluster’s page says what is missing.",
		Problem: "No node that this one can reach serves this queue, so it must wait for one.",
	}
	if q.text("state") == "moving" {
		f.Severity, f.Problem, f.Fix = answer.Notice, "This queue is on its way to another shard, and pauses meanwhile.", "Its figures come back when it has arrived."
	}
	return &verdict{Findings: []finding{{f, v.culprit(f)}}}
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

// unknownLoss refuses to ask about discarding messages that cannot be counted.
func unknownLoss() error {
	return &problem{http.StatusServiceUnavailable, "No node serves this queue just now, so its messages cannot be counted. Nothing was changed."}
}
