package console

import "net"

// overviewFindings is how many of the doctor's findings lead the overview.
const overviewFindings = 3

func showOverview(v *visit) *view {
	var summary object
	v.read(v.withHistory("overview"), &summary)
	shown := &view{template: "report", Title: "Overview", Kind: summary.text("cluster_name"), Live: true}
	if v.scope() != "" {
		shown.Lead = "The findings and the backlogs are those of the vhost " + quote(v.scope()) + ". The totals and the charts are of all vhosts."
	}
	body := report{
		Verdict: v.diagnose().first(overviewFindings, address("doctor", "vhost", v.scope())),
		Charts:  v.charts(summary, ratesPlot, backlogPlot("queue_totals.")),
		Tiles:   cellsOf(summary, partialField(countField("Messages", "queue_totals.messages"), "object_totals.unavailable_queues", "queue")),
		Tables:  []*table{v.longestQueues()},
	}
	for _, total := range []figure{{"Queues", "queues"}, {"Exchanges", "exchanges"}, {"Connections", "connections"}, {"Consumers", "consumers"}} {
		tile := countField(total.label, "object_totals."+total.member).of(summary)
		tile.Address = total.member
		body.Tiles = append(body.Tiles, tile)
	}
	if v.has(monitoring) {
		body.Panels = v.nodePanels(summary)
	}
	shown.Body = body
	return shown
}

// longestQueues has no streams, since what they keep is no backlog.
func (v *visit) longestQueues() *table {
	l := v.acrossVhosts(queueListing, "vhost").within("", "Longest queues", noQueues)
	t := l.plain(v.firstOf(v.scoped("queues"), "5", "columns", l.columns(), "oldest", "true", "no_streams", "true", "sort", "messages", "sort_reverse", "true").Items)
	t.Actions = []link{{Label: "All queues", Address: address("queues", "vhost", v.scope(), "sort", "-messages_ready")}}
	if t.Rows == nil && v.countOf(v.scoped("queues")) > 0 {
		t.Empty = "There are only streams, which keep their messages once they are read."
	} else if t.Rows == nil {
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
