package node

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
)

// warnOfLoopbackName warns if the cluster address has a host name that resolves to loopback here, where other machines
// cannot reach it. localhost and 127.0.0.1 get no warning, since they are chosen on purpose. resolve is net.ResolveTCPAddr,
// which picks the same address as a listener.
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
