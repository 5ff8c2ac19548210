package console

import (
	"net"
	"strings"
)

// overviewFindings is how many of the doctor's findings lead the overview.
const overviewFindings = 3

func showOverview(v *visit) *view {
	var summary object
	var left gaps
	v.fail(v.readPart(v.withHistory("overview"), &summary, &left))
	shown := &view{template: "report", Title: "Overview", Kind: summary.text("cluster_name"), Live: true}
	if v.scope() != "" {
		shown.Lead = "The findings and the backlogs are those of the vhost " + quote(v.scope()) + ". The totals and the charts are of all vhosts."
	}
	if left.vhosts {
		shown.Lead = strings.TrimSpace(shown.Lead + " The totals and the charts leave out the vhosts in which you have no permissions.")
	}
	body := report{
		Verdict: v.diagnose().first(overviewFindings, address("doctor", "vhost", v.scope())),
		Charts:  v.charts(summary, ratesPlot, backlogPlot("queue_totals.")),
		Tiles:   cellsOf(summary, partialField(countField("Messages", "queue_totals.messages"), "object_totals.unavailable_queues", "queue")),
		Tables:  []*table{v.longestQueues()},
	}
	for _, total := range []figure{{"Queues", "queues"}, {"Exchanges", "exchanges"}, {"Connections", "connections"}, {"Consumers", "consumers"}} {
		tile := countField(total.label, "object_totals."+total.member).of(summary)
		tile.Address, tile.Note = total.member, v.totalNote(total.member, left)
		body.Tiles = append(body.Tiles, tile)
	}
	if v.has(monitoring) {
		body.Panels = v.nodePanels(summary)
	}
	shown.Body = body
	return shown
}

// totalNote says how a total differs from what there is, or from the list that it leads to.
func (v *visit) totalNote(list string, left gaps) string {
	switch {
	case list == "connections" && left.nodes != nil:
		return when(left.users, "your own, ") + "not counting " + namesOf("node", left.nodes...)
	case list == "connections":
		return when(left.users, "your own")
	case list == "queues" || list == "exchanges":
		return when(v.withheld != nil, "in all vhosts")
	}
	return ""
}

// longestQueues has no streams, since what they keep is no backlog.
func (v *visit) longestQueues() *table {
	l := v.acrossVhosts(queueListing, "vhost").within("", "Longest queues", noQueues)
	longest := v.firstOf(v.scoped("queues"), "5", "columns", l.columns(), "oldest", "true", "no_streams", "true", "sort", "messages", "sort_reverse", "true")
	t := l.plain(longest.Items)
	v.markGaps(t, l.noun, longest.gaps)
	t.Actions = []link{{Label: "All queues", Address: address("queues", "vhost", v.scope(), "sort", "-messages_ready")}}
	switch {
	case t.Rows != nil:
	case t.noVhost:
		t.Actions = nil
	case v.countOf(v.scoped("queues")) > 0:
		t.Empty = "There are only streams, which keep their messages once they are read."
	default:
		t.Actions = []link{{Label: "Declare a queue", Address: address("declare-queue", "vhost", v.scope())}}
	}
	return t
}

func (v *visit) nodePanels(summary object) []panel {
	var node object
	v.read(at("nodes", summary.text("node")), &node)
	against := func(label, member, limit, alarm, relation string) cell {
		return cell{
			Label: label, Text: formatBytes(node.number(member)), Class: when(node.flag(alarm), "critical"),
			Note: "publishers wait " + relation + " " + formatBytes(node.number(limit)),
		}
	}
	ports := panel{Title: "Listeners"}
	for _, l := range node.list("listeners") {
		ports.Facts = append(ports.Facts, cell{Label: l.text("protocol"), Text: net.JoinHostPort(l.text("ip_address"), l.text("port")), Class: "code"})
	}
	return []panel{{Title: "Node", Facts: append(cellsOf(node, textField("Name", "name"), numberField("Up for", "uptime", formatSpan)),
		against("Memory", "mem_used", "mem_limit", "mem_alarm", "above"),
		against("Free disk", "disk_free", "disk_free_limit", "disk_free_alarm", "below"),
		cell{Label: "Open files", Text: formatCount(node.number("fd_used")) + " of " + formatCount(node.number("fd_total"))},
	)}, ports}
}
