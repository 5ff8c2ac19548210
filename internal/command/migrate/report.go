package migrate

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// Report is what a run did, or a dry run would do. Names are as the source sent them, so whoever shows
// them must escape them.
type Report struct {
	DryRun      bool    `json:"dry_run"`
	Batch       int     `json:"batch"`
	Definitions []Tally `json:"definitions"`
	// Refused are the definitions that the node cannot take. They stop a run that is not told to skip them.
	Refused []apitypes.Remark `json:"refused"`
	// Missing is whatever else is in use at the source, and would have no effect here.
	Missing []apitypes.Remark `json:"lacks"`
	Notes   []apitypes.Remark `json:"notes"`
	Queues  []*Queue          `json:"queues"`
}

// Tally says what becomes of the source's definitions of one kind.
type Tally struct {
	Kind     string `json:"kind"`
	Added    int    `json:"added"`
	Replaced int    `json:"replaced"`
	// Here counts those that the node has already, whether alike or not.
	Here    int `json:"already_here"`
	LeftOut int `json:"left_out"`
}

// remarks gathers subjects under their texts, in the order in which those first came.
type remarks struct {
	list   []apitypes.Remark
	places map[string]int
}

func (r *remarks) add(text string, subjects ...string) {
	i, known := r.places[text]
	if !known {
		if r.places == nil {
			r.places = map[string]int{}
		}
		i, r.places[text], r.list = len(r.list), len(r.list), append(r.list, apitypes.Remark{Text: text})
	}
	r.list[i].Subjects = append(r.list[i].Subjects, subjects...)
}

func (r *remarks) all() []apitypes.Remark {
	for i := range r.list {
		slices.Sort(r.list[i].Subjects)
		r.list[i].Subjects = slices.Compact(r.list[i].Subjects)
	}
	return append([]apitypes.Remark{}, r.list...)
}

// Queue is the counts for one queue or stream, or for a delayed exchange that is not known to be empty.
type Queue struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	Type  string `json:"type"`
	// Moved is how many messages this run has moved or copied, or in a dry run would.
	Moved int `json:"moved"`
	// Rehashed is how many of those have gone to other queues, which get their keys here.
	Rehashed int `json:"rehashed,omitempty"`
	// Left is how many are still at the source, in whatever state, and Saved how many wait in a file. Reason says why.
	// A queue that could not be counted has only a Reason.
	Left   int    `json:"left"`
	Saved  int    `json:"saved,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Problems groups the queues that are not finished by their reasons.
func (r *Report) Problems() []apitypes.Remark {
	var reasons remarks
	for _, q := range r.Queues {
		noun := "queue"
		if q.Type == routing.Delayed {
			noun = "exchange"
		}
		if q.Reason != "" {
			reasons.add(q.Reason, named(noun, q.Name, q.Vhost))
		}
	}
	return reasons.all()
}

// Unfinished counts the queues for which another run is needed.
func (r *Report) Unfinished() (queues int) {
	for _, q := range r.Queues {
		if q.Left+q.Saved > 0 || q.Reason != "" {
			queues++
		}
	}
	return queues
}
