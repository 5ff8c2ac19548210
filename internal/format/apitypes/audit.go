package apitypes

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// An AuditReport is the part of the audit trail that was asked for.
type AuditReport struct {
	// Entries are in order from the newest.
	Entries []AuditEntry `json:"entries"`
	// More says that older ones match too.
	More bool `json:"more"`
	// Gaps has each kind of which entries that might have matched have made room for newer ones.
	Gaps []AuditGap `json:"gaps"`
}

// An AuditGap says that some entries of a kind are gone, of which the latest was at Until.
type AuditGap struct {
	Kind    string `json:"kind"`
	Until   int64  `json:"until"`
	Dropped uint64 `json:"dropped"`
}

// An AuditEntry says that somebody did something.
type AuditEntry struct {
	ID   uint64 `json:"id"`
	Time int64  `json:"time"`
	Kind string `json:"kind"`
	Node string `json:"node"`
	// User is empty for the owner of the data directory's socket, and for the broker itself, whose Protocol is empty too.
	User     string `json:"user"`
	Address  string `json:"address"`
	Protocol string `json:"protocol"`

	Action  string `json:"action"`
	Vhost   string `json:"vhost,omitempty"`
	Name    string `json:"name,omitempty"`
	Details Table  `json:"details"`
	// Messages is how many were removed, if that applies and is known.
	Messages *int `json:"messages,omitempty"`
	// Times is how often it happened. Time is that of the last.
	Times int `json:"times"`
	// Unfinished says that it is under way, or was cut short.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Sentence is for people.
func (g AuditGap) Sentence(formatTime func(int64) string) string {
	return fmt.Sprintf("%d entries of the kind %s, up to %s, have made room for newer ones.", g.Dropped, g.Kind, formatTime(g.Until))
}

// Who names the user, or else says in brackets who acted.
func (e *AuditEntry) Who() string {
	switch {
	case strings.HasPrefix(e.User, "("):
		return strconv.Quote(e.User)
	case e.User != "":
		return e.User
	case e.Protocol == "":
		return "(broker)"
	case e.Protocol == "socket":
		return "(owner)"
	}
	return "(unknown)"
}

// Facts has a short text for each detail that is not false or empty, and for the counts.
func (e *AuditEntry) Facts() (facts []string) {
	if e.Unfinished {
		facts = append(facts, "unfinished")
	}
	if e.Messages != nil {
		facts = append(facts, "messages="+strconv.Itoa(*e.Messages))
	}
	if e.Times > 1 {
		facts = append(facts, "times="+strconv.Itoa(e.Times))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Details)) {
		text, _ := termsafe.JSON(e.Details[name]) // it has come as JSON
		// An empty pattern or list of tags takes something away from a user, and so is worth showing.
		if !slices.Contains([]string{"false", "{}", "[]", `""`}, text) || strings.HasSuffix(e.Action, "permission.created") || e.Action == "user.tags.set" {
			facts = append(facts, name+"="+text)
		}
	}
	return facts
}
