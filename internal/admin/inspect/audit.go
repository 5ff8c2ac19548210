package inspect

import (
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// An AuditFilter chooses entries of the audit trail. An empty text matches all.
type AuditFilter struct {
	Kinds             []audit.Kind
	User, Vhost, Name string
	// Action is one, or its first words.
	Action string
	// Search is a part of any of those four or of the address, in either case.
	Search string
	// Since and Until are times, both included.
	Since, Until int64
	// After and Before are ids, both left out.
	After, Before uint64
	Limit         int
}

func (f *AuditFilter) matches(e *audit.Entry) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), f.Search) }
	return e.Time >= f.Since && e.Time <= f.Until && is(f.User, e.User) && is(f.Vhost, e.Vhost) && is(f.Name, e.Name) &&
		(is(f.Action, e.Action) || strings.HasPrefix(e.Action, f.Action+".")) &&
		(f.Search == "" || slices.ContainsFunc([]string{e.User, e.Vhost, e.Name, e.Action, e.Address}, has))
}

// Audit reads this node's copy of the audit trail.
func Audit(b *broker.Broker, f AuditFilter) apitypes.AuditReport {
	f.Search = strings.ToLower(f.Search)
	trail, report := b.Catalog().AuditTrail(), apitypes.AuditReport{Entries: []apitypes.AuditEntry{}, Gaps: []apitypes.AuditGap{}}
	for e := range trail.Newest(f.Kinds, f.Before) {
		if e.ID <= f.After {
			break
		}
		if !f.matches(&e) {
			continue
		}
		report.More = len(report.Entries) == f.Limit
		if report.More {
			f.After = e.ID // nothing older could have been listed
			break
		}
		report.Entries = append(report.Entries, describeAuditEntry(&e))
	}
	for _, kind := range f.Kinds {
		if l := trail.Lists[kind]; l.DroppedID > f.After && int64(l.DroppedAt) >= f.Since {
			report.Gaps = append(report.Gaps, apitypes.AuditGap{Kind: kind.String(), Until: int64(l.DroppedAt), Dropped: l.Dropped})
		}
	}
	return report
}

func describeAuditEntry(e *audit.Entry) apitypes.AuditEntry {
	return apitypes.AuditEntry{
		ID: e.ID, Time: e.Time, Kind: e.Kind.String(), Node: e.Node, User: e.User, Address: e.Address, Protocol: e.Protocol,
		Action: e.Action, Vhost: e.Vhost, Name: e.Name, Details: apitypes.TableOf(e.Details),
		Messages: e.Messages, Times: e.Repeats + 1, Unfinished: e.Unfinished,
	}
}
