package rabbitctl

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func maintenanceOf(m *apitypes.NodeInfo) string {
	if m.Drained {
		return "marked for maintenance"
	}
	return "not under maintenance"
}

func listenersOf(m *apitypes.NodeInfo) []apitypes.StatusListener {
	listeners := []apitypes.StatusListener{}
	for _, l := range m.Listeners {
		listeners = append(listeners, l.Status())
	}
	return listeners
}

// A clusterReport is the cluster in rabbitmqctl's terms.
type clusterReport struct {
	*apitypes.NodeStatus
	all, running []string
	responding   []*apitypes.NodeInfo
	flags        []apitypes.Feature
}

func showCluster(c *call) (err error) {
	var r clusterReport
	var members []*apitypes.NodeInfo
	r.NodeStatus, err = c.status()
	if err != nil {
		return err
	}
	if err := c.get(&r.flags, "feature-flags"); err != nil {
		return err
	}
	if err := c.do(nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("nodes") + "?sort=name"}, &members); err != nil {
		return err
	}
	for _, m := range members {
		r.all = append(r.all, m.Name)
		if m.Running {
			r.running = append(r.running, m.Name)
		}
		if m.HasStats() {
			r.responding = append(r.responding, m)
		}
	}
	if c.wantsJSON() {
		return c.printJSON(r.document())
	}
	r.print(c)
	return nil
}

func (r *clusterReport) document() object {
	listeners, cores, maintenance, versions, partitions := object{}, object{}, object{}, object{}, object{}
	for _, m := range r.responding {
		listeners[m.Name], cores[m.Name], maintenance[m.Name] = listenersOf(m), m.Processors, maintenanceOf(m)
		versions[m.Name] = object{"rabbitmq_name": config.CompatibleProduct, "rabbitmq_version": r.CompatibleVersion, "usagi_version": m.Version}
		if len(m.Unreachable) > 0 {
			partitions[m.Name] = m.Unreachable
		}
	}
	return object{
		"cluster_name": r.ClusterName, "cluster_tags": []string{}, "alarms": r.Alarms, "feature_flags": r.flags, "partitions": partitions,
		"disk_nodes": r.all, "ram_nodes": []string{}, "running_nodes": r.running,
		"listeners": listeners, "cpu_cores": cores, "maintenance_status": maintenance, "versions": versions,
	}
}

func (r *clusterReport) print(c *call) {
	var total int
	var versions, cores, maintenance, partitions, listeners, flags []string
	for _, m := range r.responding {
		total += m.Processors
		versions = append(versions, sprintf("%s: %s %s on usagi %s", m.Name, config.CompatibleProduct, r.CompatibleVersion, m.Version))
		cores = append(cores, sprintf("Node: %s, available CPU cores: %d", m.Name, m.Processors))
		maintenance = append(maintenance, sprintf("Node: %s, status: %s", m.Name, maintenanceOf(m)))
		listeners = append(listeners, listenerLines(listenersOf(m), "Node: "+m.Name+", interface")...)
		if len(m.Unreachable) > 0 {
			partitions = append(partitions, sprintf("Node %s cannot communicate with %s", m.Name, strings.Join(m.Unreachable, ", ")))
		}
	}
	for _, flag := range r.flags {
		flags = append(flags, sprintf("Flag: %s, state: %s", flag.Name, flag.State))
	}
	c.section("Basics", sprintf("Cluster name: %s\nTotal CPU cores available cluster-wide: %d", r.ClusterName, total))
	c.section("Cluster Tags")
	c.section("Disk Nodes", nameLines(r.all)...)
	c.section("Running Nodes", nameLines(r.running)...)
	c.section("Versions", versions...)
	c.section("CPU Cores", cores...)
	c.section("Maintenance status", maintenance...)
	c.section("Alarms", alarmLines(r.Alarms)...)
	c.section("Network Partitions", partitions...)
	c.section("Listeners", listeners...)
	c.section("Feature flags", flags...)
}

func nameLines(names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, sprintf("%s", name))
	}
	return lines
}

// until polls a condition, for as long as the verb's timeout allows.
func until(met func() (bool, error)) error {
	for {
		if done, err := met(); done || err != nil {
			return err
		}
		time.Sleep(4 * pollEvery)
	}
}

func awaitNodes(c *call) error {
	count, err := strconv.Atoi(c.args[0])
	if err != nil || count < 1 {
		return badArgument("the count must be a positive number")
	}
	if err := awaitStartup(c); err != nil {
		return err
	}
	c.inform("Will wait for at least %d nodes to join the cluster of %s. Timeout: %.0f seconds.", count, c.nodeName(), c.timeout().Seconds())
	return until(func() (bool, error) {
		cluster, err := c.cluster()
		if err != nil {
			return false, err
		}
		if !cluster.Clustered && count > 1 {
			return false, fail(exitUnavailable, "Node %s is not in a cluster, so no other can join it", c.nodeName())
		}
		return cluster.Running() >= count, nil
	})
}

func forgetNode(c *call) error {
	if c.on(offlineOption) {
		return fail(exitUsage, "usagi removes a node only through one that runs. If the majority is lost for good, see 'usagi cluster recover --help'")
	}
	c.announce()
	c.out.Flush()
	return c.delete("usagi", "cluster", "nodes", c.args[0])
}

// quorumCheck fails if the cluster cannot spare the node. alone says that there is no other.
func (c *call) quorumCheck() (alone bool, err error) {
	var verdict struct{ Reason string } // of a check that passes, only that of a lone node has one
	err = c.get(&verdict, "health", "checks", "node-is-quorum-critical")
	return verdict.Reason != "", err
}

func checkQuorum(c *call) error {
	switch alone, err := c.quorumCheck(); {
	case err != nil:
		return err
	case alone:
		return c.printResult("Node %s seems to be the only one in a single node cluster, the check does not apply", c.nodeName())
	}
	return c.printResult("Node %s reported no queues/streams with minimum quorum", c.nodeName())
}

func awaitQuorum(c *call) error {
	c.inform("Will wait for a quorum + 1 of nodes to be online for all quorum queues and streams for %.0f seconds...", c.timeout().Seconds())
	var critical error
	return until(func() (bool, error) {
		alone, err := c.quorumCheck()
		switch {
		case isNotReady(err):
			critical = err
			return false, nil
		case err != nil && critical != nil && c.ctx.Err() != nil:
			return true, fail(exitTimeout, "time is up, no quorum + 1 online replicas came online for at least some quorum queues or streams: %v", critical)
		case alone:
			c.inform("Target node seems to be the only one in a single node cluster, the command does not apply")
		}
		return true, err
	})
}
