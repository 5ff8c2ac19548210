package rabbitctl

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func showVersion(c *call) error {
	c.printed = true
	c.println(config.CompatibleVersion)
	return nil
}

func showServerVersion(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	return c.printResult("%s", s.CompatibleVersion)
}

// section prints a heading and its lines, which must be printable.
func (c *call) section(title string, lines ...string) {
	if lines == nil {
		lines = []string{"(none)"}
	}
	c.announce()
	if c.printed {
		c.println("")
	}
	c.printed = true
	fmt.Fprintf(c.out, "%s\n\n%s\n", title, strings.Join(lines, "\n"))
}

func showStatus(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(struct {
			*apitypes.NodeStatus
			Plugins []string `json:"active_plugins"`
		}{s, config.BuiltInPlugins()})
	}
	c.section("Runtime", sprintf("OS PID: %d\nOS: %s\nUptime (seconds): %d\nIs under maintenance?: %t", s.PID, s.OS, s.Uptime, s.Maintenance),
		sprintf("Product name: %s\nProduct version: %s\nRabbitMQ version: %s\nNode name: %s", s.Product, s.Version, s.CompatibleVersion, s.Node))
	c.section("Plugins", "Enabled plugins:\n\n * "+strings.Join(config.BuiltInPlugins(), "\n * "))
	c.section("Data directory", sprintf("Node data directory: %s", s.DataDir))
	c.section("Alarms", alarmLines(s.Alarms)...)
	c.section("Memory", "Total memory used: "+c.size(s.Memory.Total.Used),
		fmt.Sprintf("Memory high watermark setting: %s, computed to: %[1]s", c.size(s.MemoryWatermark)))
	c.section("Free Disk Space", "Low free disk space watermark: "+c.size(s.DiskFreeLimit), "Free disk space: "+c.size(s.DiskFree))
	c.section("Totals", sprintf("Connection count: %d\nQueue count: %d\nVirtual host count: %d", s.Totals.Connections, s.Totals.Queues, s.Totals.Vhosts))
	c.section("Listeners", listenerLines(s.Listeners, "Interface")...)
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

func alarmLines(alarms []apitypes.StatusAlarm) (lines []string) {
	for _, alarm := range alarms {
		lines = append(lines, sprintf("%s alarm on node %s", map[string]string{"memory": "Memory", "disk": "Free disk space"}[alarm.Resource], alarm.Node))
	}
	return lines
}

func listenerLines(listeners []apitypes.StatusListener, label string) (lines []string) {
	for _, l := range listeners {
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
	for _, line := range listenerLines(s.Listeners, "Interface") {
		c.println("%s", line)
	}
	return nil
}
