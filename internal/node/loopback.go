package node

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
)

// warnOfLoopbackName is for a cluster's address whose host is a name that this machine alone takes for
// loopback. One that says so itself, as localhost and 127.0.0.1 do, is meant for nodes on one machine.
// resolve is net.ResolveTCPAddr, which chooses as a listener does.
func warnOfLoopbackName(address string, resolve func(network, address string) (*net.TCPAddr, error), logger *slog.Logger) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); host == "" || err == nil || isLocalhost(host) {
		return
	}
	if bound, err := resolve("tcp", address); err == nil && bound.IP.IsLoopback() { // listening reports a failure
		logger.Warn("no other machine can reach this node, since the name in --cluster stands for loopback here, as a rule by a line in /etc/hosts",
			"name", host, "address", bound.IP.String(),
			"remedy", fmt.Sprintf("give --cluster :%s or this machine's IP address, and the name as --cluster-advertised", port))
	}
}

func isLocalhost(host string) bool {
	return strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost")
}
