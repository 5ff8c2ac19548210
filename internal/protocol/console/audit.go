package console

import (
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// showAudit pages by id, so that new entries do not shift an older page.
func showAudit(v *visit) *view {
	kind, search, before := v.query.Get("kind"), strings.TrimSpace(v.query.Get("filter")), v.query.Get("before")
	var found apitypes.AuditReport
	v.read(address("usagi/audit", "kind", kind, "search", search, "vhost", v.scope(), "before", before, "limit", strconv.Itoa(pageSize)), &found)

	e := new(apitypes.AuditEntry)
	t := listing[apitypes.AuditEntry]{row: e, empty: "The audit trail has no such entry.", fields: []field{
		{"When", nil, "place", func() cell { return cell{Text: formatTime(e.Time), Note: formatAgo(e.Time)} }},
		{"Who", nil, "", func() cell {
			return cell{Text: e.Who(), Note: strings.TrimSpace(e.Protocol + " " + e.Address), Hint: "through " + e.Node}
		}},
		textField("Action", &e.Action).classed("code whole"),
		{"Name", nil, "", func() cell { return cell{Text: e.Name, Note: when(e.Vhost != "" && e.Vhost != e.Name, "in "+e.Vhost)} }},
		{"Details", nil, "code", func() cell { return cell{Badges: e.Facts()} }},
	}}.plain(found.Entries)
	t.Filter = &filter{"by user, address, action or name", search, v.kept("before", "")}
	var gaps []string
	for _, gap := range found.Gaps {
		gaps = append(gaps, gap.Sentence(formatTime))
	}
	t.Gaps = strings.Join(gaps, " ")
	t.Pager.Range = when(before == "", "The latest first")
	if found.More {
		t.Pager.Next = v.here("before", strconv.FormatUint(found.Entries[len(found.Entries)-1].ID, 10))
	}

	chips := []link{{Label: "all kinds", Address: v.here("kind", "", "before", ""), Current: kind == ""}}
	for _, name := range audit.KindNames() {
		chips = append(chips, link{Label: name, Address: v.here("kind", name, "before", ""), Current: name == kind})
	}
	shown := &view{
		template: "report", Title: "Audit", Live: before == "", Body: report{Chips: chips, Tables: []*table{t}},
		Lead: "Who changed definitions, removed messages, exported data or was refused a login.",
	}
	if before != "" {
		shown.Actions = []link{{Label: "The latest", Address: v.here("before", "")}}
	}
	return shown
}
