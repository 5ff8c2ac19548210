package apitypes

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Preview is what a request would do, as its dry run has found. What it would leave as it is has no Change.
type Preview struct {
	// Summary has the Loss in one sentence.
	Summary string `json:"summary"`
	Loss
	// Changes that cost messages come first.
	Changes []Change `json:"changes"`
	// Remarks say where a policy would not govern the queues that it matches.
	Remarks []Remark `json:"remarks"`
}

// The actions of a Change.
const (
	Add    = "add"
	Alter  = "change"
	Remove = "delete"
	Close  = "close"
	// Skip is for an entry of an import that has no effect, although it differs from what there is.
	Skip = "skip"
	// Affect is for what stays as it is, but relies on something that does not.
	Affect = "affect"
)

// Change is what would become of one thing.
type Change struct {
	Action string `json:"action"`
	// Kind is such as Queue, Policy or "permissions". Vhost is empty for what is in none.
	Kind   string       `json:"kind"`
	Vhost  string       `json:"vhost,omitempty"`
	Name   string       `json:"name"`
	Fields []Difference `json:"fields,omitempty"`
	// Notes are whole sentences.
	Notes []string `json:"notes,omitempty"`
	Loss
}

// Difference is a setting that would change. A value is in JSON, and empty if there is none.
type Difference struct {
	Name   string `json:"name"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

func (f Difference) String() string {
	switch {
	case f.Before == "":
		return f.Name + ": " + f.After
	case f.After == "":
		return f.Name + ": " + f.Before + " → none"
	}
	return f.Name + ": " + f.Before + " → " + f.After
}

// Loss counts the messages that would leave their queues unconsumed.
type Loss struct {
	Discarded    int `json:"discarded"`
	DeadLettered int `json:"dead_lettered"`
	// AtRisk may be lost, depending on their routes or on how quick their consumers are.
	AtRisk int `json:"at_risk,omitempty"`
	// Estimated says that a count is extrapolated from a sample of some backlog, or from the mean size of its messages.
	Estimated bool `json:"estimated,omitempty"`
	// Uncounted is the number of queues that are out of reach, and may lose messages too.
	Uncounted int `json:"uncounted_queues,omitempty"`
}

// Plus is the sum of two losses.
func (l Loss) Plus(other Loss) Loss {
	return Loss{l.Discarded + other.Discarded, l.DeadLettered + other.DeadLettered, l.AtRisk + other.AtRisk, l.Estimated || other.Estimated, l.Uncounted + other.Uncounted}
}

// Messages is the number of all that would go, or might.
func (l Loss) Messages() int { return l.Discarded + l.DeadLettered + l.AtRisk }

// Gist is a loss in a few words, or empty for none.
func (l Loss) Gist() string {
	var parts []string
	for _, part := range []struct {
		count int
		fate  string
	}{{l.Discarded, "discarded"}, {l.DeadLettered, "dead-lettered"}, {l.AtRisk, "at risk"}} {
		if part.count > 0 {
			parts = append(parts, l.about(part.count)+" "+part.fate)
		}
	}
	if l.Uncounted > 0 {
		parts = append(parts, "cannot be counted")
	}
	return strings.Join(parts, ", ")
}

// Sentence says what would be lost, or that nothing would.
func (l Loss) Sentence() (text string) {
	messages := func(count int) string { return l.about(count) + " " + english.PluralWord(count, "message", "") }
	switch {
	case l.Discarded > 0 && l.DeadLettered > 0:
		text = fmt.Sprintf("This discards %s for good, and dead-letters %s.", messages(l.Discarded), l.about(l.DeadLettered))
	case l.Discarded > 0:
		text = fmt.Sprintf("This discards %s for good.", messages(l.Discarded))
	case l.DeadLettered > 0:
		text = fmt.Sprintf("This dead-letters %s.", messages(l.DeadLettered))
	case l.Uncounted == 0 && l.AtRisk == 0:
		return "This discards no message."
	}
	if l.AtRisk > 0 {
		text += fmt.Sprintf(" It puts %s at risk.", messages(l.AtRisk))
	}
	if l.Uncounted > 0 {
		text += fmt.Sprintf(" It may discard messages in %s, which could not be counted.", english.Plural(l.Uncounted, "queue", ""))
	}
	return strings.TrimSpace(text)
}

func (l Loss) about(count int) string {
	if l.Estimated {
		return "about " + humanize.Comma(int64(count))
	}
	return humanize.Comma(int64(count))
}

// Permitted is what a user may do with a queue or an exchange.
type Permitted struct {
	Configure bool `json:"configure"`
	Write     bool `json:"write"`
	Read      bool `json:"read"`
}
