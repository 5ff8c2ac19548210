package rabbitctl

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// passIfReachable makes a check that fails only if the node does not respond.
func passIfReachable(verdict string) func(*call) error {
	return func(c *call) error {
		s, err := c.status()
		c.announce()
		if err != nil {
			return err
		}
		return c.printResult("%s", strings.ReplaceAll(verdict, "{node}", s.Node))
	}
}

// isRunning differs from checkRunning in JSON, where its result is a flag.
func isRunning(c *call) error {
	if !c.wantsJSON() {
		return checkRunning(c)
	}
	s, err := c.status()
	if err != nil {
		return err
	}
	return c.printJSON(object{"message": strings.ReplaceAll(running, "{node}", s.Node), "result": true})
}

func checkAlarms(local, fatal bool) func(*call) error {
	return func(c *call) error {
		s, err := c.status()
		if err != nil {
			return err
		}
		kind, alarms := "alarms, local or clusterwide", s.Alarms
		if local {
			kind, alarms = "local alarms", slices.DeleteFunc(alarms, func(a apitypes.StatusAlarm) bool { return a.Node != s.Node })
		}
		switch {
		case c.wantsJSON() && !fatal:
			return c.printJSON(object{"alarms": alarms, "node": s.Node, "result": "ok"})
		case len(alarms) == 0:
			return c.printResult("Node %s reported no %s", s.Node, kind)
		case fatal:
			return &failure{exitUnavailable, asError, strings.Join(alarmLines(alarms), "\n")}
		}
		for _, line := range alarmLines(alarms) {
			c.println("%s", line)
		}
		return nil
	}
}

// checkPorts tries a local listener at its own address, and a remote one at the host of the URL.
func checkPorts(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	var ports []int
	for _, l := range s.Listeners {
		host := c.node.Host()
		if host == "localhost" && !net.ParseIP(l.Interface).IsUnspecified() {
			host = l.Interface
		}
		address := net.JoinHostPort(cmp.Or(c.value(addressOption), host), strconv.Itoa(l.Port))
		c.inform("Will connect to %s", address)
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", address)
		if err != nil {
			return fail(exitUnavailable, "Connection to ports of the following listeners on node %s failed:\n%s: %v", s.Node, l.Protocol, err)
		}
		conn.Close()
		ports = append(ports, l.Port)
	}
	return c.printResult("Successfully connected to ports %s on node %s (using node hostname resolution)", listOfPorts(ports), s.Node)
}

func listOfPorts(ports []int) string {
	var words []string
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		words = append(words, strconv.Itoa(port))
	}
	return strings.Join(words, ", ")
}

func checkPortListener(c *call) error {
	port, err := strconv.Atoi(c.args[0])
	if err != nil {
		return badArgument("the port must be a number")
	}
	s, err := c.status()
	if err != nil {
		return err
	}
	var ports []int
	for _, l := range s.Listeners {
		ports = append(ports, l.Port)
	}
	if !slices.Contains(ports, port) {
		return failBare(exitUnavailable, "No listener for port %d is active on node %s. Found listeners that use the following ports: %s",
			port, s.Node, listOfPorts(ports))
	}
	return c.printResult("A listener for port %d is running on node %s.", port, s.Node)
}

func checkProtocolListener(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	wanted := config.ListedProtocol(strings.ToLower(c.args[0]))
	var protocols []string
	for _, l := range s.Listeners {
		protocols = append(protocols, l.Protocol)
	}
	slices.Sort(protocols)
	if !slices.Contains(protocols, wanted) {
		return fail(exitUnavailable, "No listener for protocol %s is active on node %s. Found listeners for the following protocols: %s",
			wanted, s.Node, strings.Join(slices.Compact(protocols), ", "))
	}
	return c.printResult("A listener for protocol %s is running on node %s.", wanted, s.Node)
}

const running = "RabbitMQ on node {node} is fully booted and running"

var checkVhosts = passIfReachable("Node {node} reported all vhosts as running")

func checkRunning(c *call) error {
	if err := requireReady(c); err != nil {
		c.announce()
		return err
	}
	return passIfReachable(running)(c)
}

// ping passes for a node that is waiting for its cluster too, so that an orchestrator does not take that for dead.
func ping(c *call) error {
	const verdict = "Ping succeeded"
	if err := passIfReachable(verdict)(c); !isNotReady(err) {
		return err
	}
	return c.printResult(verdict)
}
