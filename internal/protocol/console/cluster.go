package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const movesShown = 50

// tones colour the states of nodes, shards and replicas.
var tones = map[string]string{
	apitypes.Up: "good", apitypes.Healthy: "good", apitypes.Leader: "good",
	apitypes.Stopping: "warning", apitypes.Reachable: "warning", apitypes.Degraded: "warning", apitypes.Electing: "warning",
	apitypes.Behind: "warning", apitypes.Copying: "warning", apitypes.Silent: "warning", apitypes.Waiting: "warning",
	apitypes.Down: "critical", apitypes.CutOff: "critical", apitypes.Unreachable: "critical", apitypes.NoQuorum: "critical",
}

func showCluster(v *visit) *view {
	var c apitypes.ClusterStatus
	var nodes []apitypes.NodeInfo
	v.read("usagi/cluster", &c)
	v.read(address("nodes", "columns", columnsOf(func(n *apitypes.NodeInfo) []any {
		return []any{&n.Name, &n.Memory, &n.MemoryAlarm, &n.DiskFree, &n.DiskAlarm, &n.Version, &n.CompatibleVersion}
	})), &nodes)
	shown := &view{template: "report", Title: "Cluster", Kind: c.Name, Live: true}
	if v.err != nil {
		return nil
	}
	if !c.Clustered {
		shown.Lead = "This node is in no cluster, so it alone has its messages. To found one, start it with --cluster and " +
			"--cluster-secret-file, and the other nodes also with --join."
		shown.Body = report{Tables: []*table{nodeTable(c, nodes)}}
		return shown
	}
	shown.Lead = "As " + quote(c.Node) + " sees it. Each durable queue is in a shard, which confirms a message once most of its replicas have it."
	shown.Body = report{Verdict: v.clusterFindings(), Tiles: clusterTiles(c), Tables: []*table{nodeTable(c, nodes), shardTable(c), moveTable(c)}}
	return shown
}

// clusterFindings is nil if there is none about a node or the cluster.
func (v *visit) clusterFindings() *verdict {
	all := v.diagnose()
	all.Findings = slices.DeleteFunc(all.Findings, func(f finding) bool { return f.Kind != apitypes.Node && f.Kind != apitypes.Cluster })
	if len(all.Findings) == 0 {
		return nil
	}
	for i := range all.Findings {
		all.Findings[i].Address = ""
	}
	all.Healthy = false
	return all.first(overviewFindings, address("doctor", "vhost", v.scope()))
}

func clusterTiles(c apitypes.ClusterStatus) []cell {
	up, led, spare := c.Running(), 0, len(c.Nodes)
	for _, s := range c.Shards {
		spare = min(spare, s.Spare)
		if s.Leader != "" {
			led++
		}
	}
	share := func(label string, some, all int) cell {
		return cell{Label: label, Text: fmt.Sprint(some, " of ", all), Class: when(some < all, "critical")}
	}
	if c.CutOff {
		news := cell{Label: "Last news", Text: "none"}
		if c.KnownAt != 0 {
			news.Text, news.Hint = formatAgo(c.KnownAt), formatTime(c.KnownAt)
		}
		return []cell{share("Nodes in reach", up, len(c.Nodes)), news}
	}
	return []cell{
		share("Nodes up", up, len(c.Nodes)), share("Shards at work", led, len(c.Shards)),
		{Label: "Failures to spare", Text: strconv.Itoa(spare), Class: when(spare == 0, "warning")},
		{Label: "Replicas", Text: strconv.Itoa(min(c.Replicas, len(c.Nodes)))},
	}
}

// tableWith takes its column headings from the labels of the first row.
func tableWith(title, empty string, rows [][]cell) *table {
	t := &table{Title: title, Empty: empty, Rows: rows}
	for _, row := range rows[:min(len(rows), 1)] {
		for _, c := range row {
			t.Heads = append(t.Heads, head{link: link{Label: c.Label, Class: when(strings.Contains(c.Class, "number"), "number")}})
		}
	}
	return t
}

func stateCell(state string) cell {
	return cell{Label: "State", Marks: []mark{{words(state), tones[state]}}}
}

func nodeTable(c apitypes.ClusterStatus, nodes []apitypes.NodeInfo) *table {
	var rows [][]cell
	for _, m := range c.Nodes {
		var node apitypes.NodeInfo
		if i := slices.IndexFunc(nodes, func(n apitypes.NodeInfo) bool { return n.Name == m.Name }); i >= 0 {
			node = nodes[i]
		}
		size := func(label string, bytes int64, alarm bool) cell {
			return orDash(cell{Label: label, Text: when(node.HasStats(), formatBytes(float64(bytes))), Class: strings.TrimSpace("number " + when(alarm, "critical"))})
		}
		state := stateCell(m.State)
		state.Note = when(m.Since != 0, "for "+formatSince(m.Since))
		if m.Maintenance {
			state.Marks = append(state.Marks, mark{"under maintenance", "warning"})
		}
		if m.Standing != apitypes.Active {
			state.Marks = append(state.Marks, mark{m.Standing, "warning"})
		}
		if m.Incompatible {
			state.Marks = append(state.Marks, mark{"incompatible release", "critical"})
		}
		if m.Alarm != "" {
			state.Marks = append(state.Marks, mark{m.Alarm, "critical"})
		}
		name := cell{Label: "Name", Text: m.Name, Note: m.Address, Class: "name"}
		if m.Name == c.Node {
			name.Badges = []string{"this node"}
		}
		row := []cell{name, state}
		if c.Clustered {
			row = append(row, orDash(cell{Label: "Leads shards", Text: shardNumbers(m.Leads)}), orDash(cell{Label: "Holds shards", Text: shardNumbers(m.Holds)}))
		}
		rows = append(rows, append(row,
			orDash(cell{Label: "Queues", Text: when(!c.CutOff && m.Running(), formatCount(float64(m.Queues))), Class: "number"}),
			size("Memory", node.Memory, node.MemoryAlarm), size("Free disk", node.DiskFree, node.DiskAlarm),
			orDash(cell{Label: "Version", Text: node.Version, Class: "number"}),
		))
	}
	return tableWith("Nodes", "", rows)
}

func shardNumbers(numbers []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ", ")
}

func shardTable(c apitypes.ClusterStatus) *table {
	var rows [][]cell
	for _, s := range c.Shards {
		replicas := cell{Label: "Replicas", Note: when(s.Awaits != "", "Changing: "+s.Awaits)}
		for _, r := range s.Replicas {
			plain := r.State == apitypes.InStep && !r.Leaving || r.Condition() == apitypes.Unknown
			replicas.Marks = append(replicas.Marks, mark{r.Node + when(!plain, " · "+r.Condition()), tones[r.State]})
		}
		name := cell{Label: "Shard", Text: "Shard " + strconv.Itoa(s.Number), Class: "name"}
		if s.Number == 0 {
			name.Badges = []string{"definitions"}
		}
		rows = append(rows, []cell{
			name, stateCell(s.State), replicas,
			orDash(cell{Label: "Failures to spare", Text: when(s.Leader != "", strconv.Itoa(s.Spare)), Class: "number"}),
			orDash(cell{Label: "Queues", Text: when(s.Number != 0, formatCount(float64(s.Queues))), Class: "number"}),
		})
	}
	return tableWith("Shards", "This node has yet to learn of them.", rows)
}

func moveTable(c apitypes.ClusterStatus) *table {
	var rows [][]cell
	for _, m := range c.Moving[:min(len(c.Moving), movesShown)] {
		rows = append(rows, []cell{
			{Label: "Queue", Text: m.Queue, Address: addressOf("queue", m.Vhost, m.Queue), Class: "name"}, {Label: "Vhost", Text: m.Vhost, Class: "place"},
			{Label: "From shard", Text: strconv.Itoa(m.From), Class: "number"}, {Label: "To shard", Text: strconv.Itoa(m.To), Class: "number"},
		})
	}
	t := tableWith("Moving queues", "No queue is on its way to another shard.", rows)
	t.Pager.Range = when(len(c.Moving) > movesShown, fmt.Sprint("1–", movesShown, " of ", formatCount(float64(len(c.Moving)))))
	return t
}
