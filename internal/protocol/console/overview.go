package console

import (
	"net"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// overviewFindings is how many of the doctor's findings lead the overview.
const overviewFindings = 3

func showOverview(v *visit) *view {
	summary := apitypes.Overview{Stats: new(apitypes.ClientStats), Lengths: new(apitypes.Lengths)}
	var left gaps
	v.fail(v.readPart(v.withHistory("overview"), &summary, &left))
	shown := &view{template: "report", Title: "Overview", Kind: summary.ClusterName, Live: true}
	if v.scope() != "" {
		shown.Lead = "The findings and the backlogs are those of the vhost " + quote(v.scope()) + ". The totals and the charts are of all vhosts."
	}
	if left.vhosts {
		shown.Lead = strings.TrimSpace(shown.Lead + " The totals and the charts leave out the vhosts in which you have no permissions.")
	}
	totals := summary.Objects
	body := report{
		Verdict: v.diagnose().first(overviewFindings, address("doctor", "vhost", v.scope())),
		Charts:  v.charts(ratesPlot(&summary.Stats.QueueStats), backlogPlot(summary.Lengths)),
		Tiles:   append(cellsOf(countField("Messages", &summary.Lengths.Messages).partial(&totals.UnavailableQueues, "queue")), setAsideTiles(summary.Lengths)...),
		Tables:  []*table{v.longestQueues()},
	}
	for _, tile := range cellsOf(countField("Queues", &totals.Queues), countField("Exchanges", &totals.Exchanges),
		countField("Connections", &totals.Connections), countField("Consumers", &totals.Consumers)) {
		list := strings.ToLower(tile.Label)
		tile.Address, tile.Note = list, v.totalNote(list, left)
		body.Tiles = append(body.Tiles, tile)
	}
	if v.has(monitoring) {
		body.Panels = v.nodePanels(summary.Node)
	}
	shown.Body = body
	return shown
}

// setAsideTiles count the messages that are neither ready nor unacked, if there are any.
func setAsideTiles(l *apitypes.Lengths) (tiles []cell) {
	if l.Scheduled > 0 {
		tiles = append(tiles, countField("Scheduled", &l.Scheduled).cell())
	}
	if l.Parked > 0 {
		tiles = append(tiles, countField("Parked", &l.Parked).cell())
	}
	return tiles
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
	q := new(apitypes.QueueInfo)
	l := queueListing(q).acrossVhosts(v, &q.Vhost).within("", "Longest queues", noQueues)
	longest := firstOf[apitypes.QueueInfo](v, v.scoped("queues"), "5",
		"columns", l.columns(), "oldest", "true", "no_streams", "true", "sort", apitypes.Paths(q, &q.Messages)[0], "sort_reverse", "true")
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

func (v *visit) nodePanels(name string) []panel {
	var node apitypes.NodeInfo
	v.read(apiPath("nodes", name), &node)
	against := func(label string, bytes, limit int64, alarm bool, relation string) cell {
		return cell{
			Label: label, Text: formatBytes(float64(bytes)), Class: when(alarm, "critical"),
			Note: "publishers wait " + relation + " " + formatBytes(float64(limit)),
		}
	}
	ports := panel{Title: "Listeners"}
	for _, l := range node.Listeners {
		ports.Facts = append(ports.Facts, cell{Label: l.Protocol, Text: net.JoinHostPort(l.IP, strconv.Itoa(l.Port)), Class: "code"})
	}
	return []panel{{Title: "Node", Facts: append(cellsOf(textField("Name", &node.Name), numberField("Up for", &node.Uptime, formatSpan)),
		against("Memory", node.Memory, node.MemoryLimit, node.MemoryAlarm, "above"),
		against("Free disk", node.DiskFree, node.DiskFreeLimit, node.DiskAlarm, "below"),
		cell{Label: "Open files", Text: formatCount(float64(node.OpenFiles)) + " of " + formatCount(float64(node.MaxOpenFiles))},
	)}, ports}
}
