package ctl

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/api"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
)

func showVersion(c *call) error {
	c.answered = true
	c.println(broker.CompatibleVersion)
	return nil
}

func showServerVersion(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	return c.answer("%s", s.CompatibleVersion)
}

// section prints a heading and its lines, which must be printable.
func (c *call) section(title string, lines ...string) {
	if lines == nil {
		lines = []string{"(none)"}
	}
	c.announce()
	if c.answered {
		c.println("")
	}
	c.answered = true
	fmt.Fprintf(c.out, "%s\n\n%s\n", title, strings.Join(lines, "\n"))
}

func showStatus(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(struct {
			*api.NodeStatus
			Maintenance bool     `json:"is_under_maintenance"`
			Plugins     []string `json:"active_plugins"`
		}{s, false, config.BuiltInPlugins()})
	}
	c.section("Runtime", sprintf("OS PID: %d\nOS: %s\nUptime (seconds): %d\nIs under maintenance?: false", s.PID, s.OS, s.Uptime),
		sprintf("Product name: %s\nProduct version: %s\nRabbitMQ version: %s\nNode name: %s", s.Product, s.Version, s.CompatibleVersion, s.Node))
	c.section("Plugins", "Enabled plugins:\n\n * "+strings.Join(config.BuiltInPlugins(), "\n * "))
	c.section("Data directory", sprintf("Node data directory: %s", s.DataDir))
	c.section("Alarms", alarmLines(s)...)
	c.section("Memory", "Total memory used: "+c.size(s.Memory.Total.Used),
		fmt.Sprintf("Memory high watermark setting: %s, computed to: %[1]s", c.size(s.MemoryWatermark)))
	c.section("Free Disk Space", "Low free disk space watermark: "+c.size(s.DiskFreeLimit), "Free disk space: "+c.size(s.DiskFree))
	c.section("Totals", sprintf("Connection count: %d\nQueue count: %d\nVirtual host count: %d", s.Totals.Connections, s.Totals.Queues, s.Totals.Vhosts))
	c.section("Listeners", listenerLines(s, "Interface")...)
	return nil
}

// size has up to four decimals, and at least one.
func (c *call) size(bytes int64) string {
	unit := c.value(unitOption)
	per := map[byte]float64{'m': 1e6, 'g': 1e9}[unit[0]]
	if per == 0 {
		return fmt.Sprint(bytes, " ", unit)
	}
	number := strconv.FormatFloat(math.Round(float64(bytes)/per*1e4)/1e4, 'f', -1, 64)
	if !strings.Contains(number, ".") {
		number += ".0"
	}
	return number + " " + unit
}

func alarmLines(s *api.NodeStatus) (lines []string) {
	for _, alarm := range s.Alarms {
		lines = append(lines, sprintf("%s alarm on node %s", map[string]string{"memory": "Memory", "disk": "Free disk space"}[alarm.Resource], alarm.Node))
	}
	return lines
}

func listenerLines(s *api.NodeStatus, label string) (lines []string) {
	for _, l := range s.Listeners {
		if strings.Contains(l.Interface, ":") {
			l.Interface = "[" + l.Interface + "]"
		}
		lines = append(lines, sprintf("%s: %s, port: %d, protocol: %s, purpose: %s", label, l.Interface, l.Port, l.Protocol, l.Purpose))
	}
	return lines
}

func showListeners(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(object{"listeners": s.Listeners, "node": s.Node, "result": "ok"})
	}
	for _, line := range listenerLines(s, "Interface") {
		c.println("%s", line)
	}
	return nil
}

func showCluster(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	var flags []object
	if err := c.get(&flags, "feature-flags"); err != nil {
		return err
	}
	const maintenance = "not under maintenance"
	if c.wantsJSON() {
		return c.printJSON(object{
			"cluster_name": s.ClusterName, "cluster_tags": []string{}, "alarms": s.Alarms, "feature_flags": flags, "partitions": object{},
			"disk_nodes": []string{s.Node}, "ram_nodes": []string{}, "running_nodes": []string{s.Node},
			"listeners": object{s.Node: s.Listeners}, "cpu_cores": object{s.Node: s.Cores}, "maintenance_status": object{s.Node: maintenance},
			"versions": object{s.Node: object{"rabbitmq_name": broker.CompatibleProduct, "rabbitmq_version": s.CompatibleVersion, "usagi_version": s.Version}},
		})
	}
	c.section("Basics", sprintf("Cluster name: %s\nTotal CPU cores available cluster-wide: %d", s.ClusterName, s.Cores))
	c.section("Cluster Tags")
	c.section("Disk Nodes", sprintf("%s", s.Node))
	c.section("Running Nodes", sprintf("%s", s.Node))
	c.section("Versions", sprintf("%s: %s %s on usagi %s", s.Node, broker.CompatibleProduct, s.CompatibleVersion, s.Version))
	c.section("CPU Cores", sprintf("Node: %s, available CPU cores: %d", s.Node, s.Cores))
	c.section("Maintenance status", sprintf("Node: %s, status: %s", s.Node, maintenance))
	c.section("Alarms", alarmLines(s)...)
	c.section("Network Partitions")
	c.section("Listeners", listenerLines(s, "Node: "+s.Node+", interface")...)
	var lines []string
	for _, flag := range flags {
		lines = append(lines, sprintf("Flag: %s, state: %s", flag["name"], flag["state"]))
	}
	c.section("Feature flags", lines...)
	return nil
}
