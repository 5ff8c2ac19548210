package listener

import (
	"crypto/tls"
	"net"
	"net/netip"
)

// IsLoopback says whether a peer, given as its address and port, is on this machine.
func IsLoopback(peer string) bool {
	address, _ := netip.ParseAddrPort(peer) // what is neither is not on loopback
	return address.Addr().Unmap().IsLoopback()
}

// TLSState is nil for a socket without TLS. The handshake of TLS is part of the first read.
func TLSState(socket net.Conn) *tls.ConnectionState {
	if secure, ok := socket.(*tls.Conn); ok {
		return new(secure.ConnectionState())
	}
	return nil
}
