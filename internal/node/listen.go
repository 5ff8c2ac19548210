package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"syscall"

	sockets "github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
)

type listener struct {
	net.Listener
	protocol         *config.Protocol
	certificates     *certificates // nil without TLS
	name, advertised string        // as in config.Listener
}

// listen opens all of the listeners, or none.
func (n *Node) listen(wanted []config.Listener) error {
	for _, w := range wanted {
		l, err := n.listenFor(w)
		if err != nil {
			for _, l := range n.listeners {
				l.Close()
			}
			return err
		}
		n.listeners = append(n.listeners, l)
	}
	return nil
}

func (n *Node) listenFor(wanted config.Listener) (listener, error) {
	o := n.socketOptions[wanted.Protocol]
	socket, err := listen(wanted, o.tcp)
	if err != nil {
		return listener{}, err
	}
	if o.proxy != nil { // the header comes before TLS
		socket = sockets.BehindProxy(socket, *o.proxy)
	}
	l := listener{socket, wanted.Protocol, n.certificates[wanted.TLS], wanted.Name, wanted.Advertised}
	if l.certificates != nil {
		l.Listener = tls.NewListener(socket, &tls.Config{GetConfigForClient: l.certificates.forClient})
	}
	return l, nil
}

func listen(wanted config.Listener, tuning sockets.TCPOptions) (net.Listener, error) {
	socket, err := sockets.ListenTCP(wanted.Addr, tuning)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen for %s on %s: %w; stop the program that has it, or choose another",
			wanted.Protocol, wanted.Addr, syscall.EADDRINUSE)
	case err != nil:
		return nil, fmt.Errorf("cannot listen for %s on %s: %w", wanted.Protocol, wanted.Addr, err)
	}
	return socket, nil
}

func (n *Node) describe() (described []httpapi.Listener) {
	for _, l := range n.listeners {
		d := httpapi.Listener{Protocol: l.protocol, Addr: l.Addr(), TLS: l.certificates != nil}
		if d.TLS {
			d.Certificates = l.certificates.chain
		}
		described = append(described, d)
	}
	if c := n.core.Cluster(); c != nil {
		bound := netip.MustParseAddrPort(c.Mesh().Addr()) // a TCP listener's own
		described = append(described, httpapi.Listener{Protocol: config.Clustering, Addr: net.TCPAddrFromAddrPort(bound)})
	}
	return described
}

// Addr returns the first listener of a protocol, or nil, and whether it has TLS.
func (n *Node) Addr(protocol *config.Protocol) (_ *net.TCPAddr, secure bool) {
	for _, l := range n.listeners {
		if l.protocol == protocol {
			return l.Addr().(*net.TCPAddr), l.certificates != nil
		}
	}
	return nil, false
}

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
