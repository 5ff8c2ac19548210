package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/protocol/httpapi"
)

type listener struct {
	net.Listener
	protocol     *config.Protocol
	certificates *certificates // nil without TLS
}

// listen opens all of the listeners, or none.
func (n *Node) listen(wanted []config.Listener) error {
	for _, w := range wanted {
		socket, err := listen(w)
		if err != nil {
			for _, l := range n.listeners {
				l.Close()
			}
			return err
		}
		l := listener{socket, w.Protocol, n.certificates[w.TLS]}
		if l.certificates != nil {
			l.Listener = tls.NewListener(socket, &tls.Config{GetConfigForClient: l.certificates.forClient})
		}
		n.listeners = append(n.listeners, l)
	}
	return nil
}

func listen(wanted config.Listener) (net.Listener, error) {
	network := "tcp"
	if addr, err := netip.ParseAddrPort(wanted.Addr); err == nil && addr.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take in IPv6 too
	}
	socket, err := net.Listen(network, wanted.Addr)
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
	return described
}

// Addr gives the first listener of a protocol, or nil, and whether it has TLS.
func (n *Node) Addr(protocol *config.Protocol) (_ *net.TCPAddr, secure bool) {
	for _, l := range n.listeners {
		if l.protocol == protocol {
			return l.Addr().(*net.TCPAddr), l.certificates != nil
		}
	}
	return nil, false
}
