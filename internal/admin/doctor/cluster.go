package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// These checks read only e.cluster, which is zero for a single node.

func (e *exam) reportCluster(severity, problem, fix string) {
	e.report(severity, "", apitypes.Cluster, e.cluster.Name, func() (string, string) { return problem, fix })
}

func (e *exam) reportNode(severity, name, problem, fix string) {
	e.report(severity, "", apitypes.Node, name, func() (string, string) { return problem, fix })
}

const upgradeFix = "Stop all nodes, upgrade them to the same release, and start them again. No data is lost."

func (e *exam) calledByAnotherCluster() {
	if e.cluster.ForeignCallers == nil {
		return
	}
	e.reportNode(apitypes.Critical, e.cluster.Node,
		fmt.Sprintf("Node '%s' is being called by members of another cluster, at %s, which take its address for one of theirs. So it is not ready.",
			e.cluster.Node, english.WordSeries(e.cluster.ForeignCallers, "and")),
		"If it was one of them and has lost its data, it has founded a second cluster: stop it, move its data directory aside, and start it with --join. "+
			"Otherwise stop those nodes, or run 'usagi cluster remove' there for the member that had this address.")
}

func (e *exam) awaitingMembers() {
	if e.cluster.AwaitsMembers {
		e.reportNode(apitypes.Critical, e.cluster.Node, fmt.Sprintf("Node '%s' is meant to be one of several, but no other has joined it, so its publishers are blocked.", e.cluster.Node),
			"Start the others, with empty data directories. If it is to stay alone, start it with --cluster-size 1.")
	}
}

func (e *exam) cutOff() {
	if !e.cluster.CutOff {
		return
	}
	var since int64
	var lost, incompatible []string
	for _, m := range e.cluster.Nodes {
		switch {
		case m.State == apitypes.CutOff:
			since = m.Since
		case m.Incompatible:
			incompatible = append(incompatible, m.Name)
		case !m.Running():
			lost = append(lost, m.Name)
		}
	}
	problem := fmt.Sprintf("Node '%s' has been cut off from the cluster's majority%s, so it confirms nothing and changes no definition.", e.cluster.Node, e.lasting(since))
	if incompatible != nil {
		e.reportNode(apitypes.Critical, e.cluster.Node, problem+" Its release is incompatible with that of "+nodesNamed(incompatible)+".", upgradeFix)
		return
	}
	if lost == nil {
		e.reportNode(apitypes.Critical, e.cluster.Node, problem+" It reaches every other node.",
			"An election takes a few seconds, so ask again. If this lasts, look for an overloaded machine or a stalled disk in the nodes' logs.")
		return
	}
	e.reportNode(apitypes.Critical, e.cluster.Node, problem+" It cannot reach "+nodesNamed(lost)+".",
		"Start the nodes that are down, or fix the network: it rejoins by itself. If most nodes are lost for good, see 'usagi cluster recover --help'.")
}

func (e *exam) lostQuorums() {
	for _, s := range e.cluster.Shards {
		waiting := fmt.Sprintf("so nothing goes into or out of its %s.", queues(s.Queues))
		if s.Number == 0 {
			waiting = "so no definition can change."
		}
		switch s.State {
		case apitypes.NoQuorum:
			down := nodesWith(s, func(r apitypes.Replica) bool { return r.State == apitypes.Down })
			e.reportCluster(apitypes.Critical, fmt.Sprintf("Shard %d has lost its majority with %s, %s", s.Number, nodesNamed(down), waiting),
				"Start the nodes that are down, which loses nothing. For one that is lost for good there is 'usagi cluster remove NODE --force', which may lose confirmed messages.")
		case apitypes.Electing:
			e.reportCluster(apitypes.Critical, fmt.Sprintf("Shard %d has no leader, although most of its nodes are up, %s", s.Number, waiting),
				"An election takes a few seconds, so ask again. If this lasts, see that its nodes can reach each other's cluster ports.")
		}
	}
}

func (e *exam) othersAlarms() {
	for _, m := range e.cluster.Nodes {
		if m.Alarm != "" && m.Name != e.cluster.Node {
			e.reportNode(apitypes.Critical, m.Name, fmt.Sprintf("Node '%s' is %s, so the publishers of every node are blocked.", m.Name, m.Alarm),
				"Run 'usagi doctor' on that node for its figures and what to do. Stopping it also lets publishers go on, if the cluster can spare it.")
		}
	}
}

// nodesDown gives only a notice for a node that was drained first and holds no replica, as for planned maintenance.
func (e *exam) nodesDown() {
	for _, m := range e.cluster.Nodes {
		if m.State != apitypes.Down {
			continue
		}
		if m.Incompatible {
			e.reportNode(apitypes.Warning, m.Name, fmt.Sprintf("Node '%s', at %s, is shut out, since it runs an incompatible release.", m.Name, m.Address), upgradeFix)
			continue
		}
		severity := apitypes.Warning
		if m.Standing == apitypes.Drained && len(m.Holds) == 0 {
			severity = apitypes.Notice
		}
		e.reportNode(severity, m.Name, fmt.Sprintf("Node '%s', at %s, has been down or out of reach%s.", m.Name, m.Address, e.lasting(m.Since)),
			"Start it, and it catches up by itself. If it is lost for good, 'usagi cluster remove' has other nodes take over its replicas.")
	}
}

// noSpare gives only a notice where the cluster has too few nodes or replicas ever to have a failure to spare.
func (e *exam) noSpare() {
	var weakened, small []string
	for _, s := range e.cluster.Shards {
		switch staying := nodesWith(s, func(r apitypes.Replica) bool { return !r.Leaving }); {
		case s.Leader == "" || s.Spare > 0:
		case len(staying) < 3:
			small = append(small, fmt.Sprint(s.Number))
		default:
			weakened = append(weakened, fmt.Sprint(s.Number))
		}
	}
	if weakened != nil {
		e.reportCluster(apitypes.Warning, "There is no failure to spare: one more could stop "+shardsNamed(weakened)+".",
			"Stop no other node until every replica is in step again, which 'usagi cluster status' shows.")
	}
	if small != nil {
		fix := "Add nodes until there are three."
		if e.cluster.Replicas < 3 {
			fix = "Keep three replicas, on at least as many nodes, with 'usagi cluster replicas 3'."
		}
		e.reportCluster(apitypes.Notice, "With fewer than three replicas, the failure of one node would stop "+shardsNamed(small)+".", fix)
	}
}

// laggingReplicas gives only a notice for a new replica, which has to start from nothing.
func (e *exam) laggingReplicas() {
	for _, s := range e.cluster.Shards {
		for _, r := range s.Replicas {
			if r.Leaving || s.Leader == "" {
				continue
			}
			subject := fmt.Sprintf("The replica of %s on node '%s'", s.Title(), r.Node)
			switch lags := r.State == apitypes.Behind || r.State == apitypes.Copying; {
			case r.State == apitypes.Silent:
				e.reportNode(apitypes.Warning, r.Node, fmt.Sprintf("%s does not answer its leader, on node '%s'.", subject, s.Leader),
					"See that the two nodes can reach each other's cluster ports, and look for a stalled disk in their logs.")
			case lags && r.Voter:
				e.reportNode(apitypes.Warning, r.Node, fmt.Sprintf("%s is not in step: it is %s.", subject, r.Condition()),
					"After a restart it catches up by itself. If it gains no ground, that node's disk or network is slower than the others'.")
			case lags:
				e.reportNode(apitypes.Notice, r.Node, fmt.Sprintf("%s is new: it is %s.", subject, r.Condition()), "Let it finish: it gets its vote once it is in step.")
			}
		}
	}
}

// A rebalance leaves no node with more than twice another's queues, so it always ends this finding.
const unevenRatio, unevenQueues = 3, 10

func (e *exam) unevenLoad() {
	led := map[string]int{}
	for _, s := range e.cluster.Shards {
		if s.State != apitypes.Healthy {
			return
		}
		led[s.Leader] += s.Queues
	}
	working := slices.DeleteFunc(slices.Clone(e.cluster.Nodes), func(m apitypes.Member) bool { return m.State != apitypes.Up || m.BeingDrained() })
	if len(working) == 0 || len(e.cluster.Moving) > 0 {
		return
	}
	slices.SortStableFunc(working, func(a, b apitypes.Member) int { return led[b.Name] - led[a.Name] })
	if most, least := working[0].Name, working[len(working)-1].Name; led[most] > unevenRatio*led[least] && led[most]-led[least] >= unevenQueues {
		e.reportCluster(apitypes.Notice, fmt.Sprintf("The load is very uneven: node '%s' leads %s, and node '%s' leads %d.", most, queues(led[most]), least, led[least]),
			"Spread it with 'usagi cluster rebalance', which clients need not stop for.")
	}
}

// lasting is empty if the time is unknown.
func (e *exam) lasting(since int64) string {
	if since == 0 {
		return ""
	}
	return " for " + apitypes.Span(time.UnixMilli(since), e.now)
}

func nodesWith(s apitypes.Shard, fits func(apitypes.Replica) bool) (names []string) {
	for _, r := range s.Replicas {
		if fits(r) {
			names = append(names, r.Node)
		}
	}
	return names
}

func nodesNamed(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = "'" + name + "'"
	}
	return english.PluralWord(len(names), "node", "") + " " + english.WordSeries(quoted, "and")
}

func shardsNamed(numbers []string) string {
	return english.PluralWord(len(numbers), "shard", "") + " " + english.WordSeries(numbers, "and")
}

func queues(n int) string { return english.Plural(n, "queue", "") }
