package listener

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
)

// A Peer says how a client has come. Its exported fields can be sent to another node.
type Peer struct {
	Remote, Local *net.TCPAddr // nil unless it is TCP
	TLS           *TLS         // nil without TLS

	verified *x509.Certificate
}

// TLS is what a handshake has agreed on.
type TLS struct {
	Version, CipherSuite uint16
	ServerName           string // that the client asked for
	Certificate          []byte // the client's, in DER, if it sent one
}

// PeerOf describes a socket that has been read from, since the handshake of TLS is part of the first read.
func PeerOf(socket net.Conn) (p Peer) {
	p.Remote, _ = socket.RemoteAddr().(*net.TCPAddr)
	p.Local, _ = socket.LocalAddr().(*net.TCPAddr)
	secure, ok := socket.(*tls.Conn)
	if !ok {
		return p
	}
	state := secure.ConnectionState()
	p.TLS = &TLS{Version: state.Version, CipherSuite: state.CipherSuite, ServerName: state.ServerName}
	if len(state.PeerCertificates) > 0 {
		p.TLS.Certificate = state.PeerCertificates[0].Raw
	}
	if len(state.VerifiedChains) > 0 {
		p.verified = state.PeerCertificates[0]
	}
	return p
}

// VerifiedCertificate is the client's certificate, if this node has verified one. No other may stand for a user.
func (p Peer) VerifiedCertificate() *x509.Certificate { return p.verified }

// NameOf is what operators call the connection on a socket.
func NameOf(socket net.Conn) string {
	return socket.RemoteAddr().String() + " -> " + socket.LocalAddr().String()
}

// IsLoopback reports whether a peer, given as its address and port, is on this machine.
func IsLoopback(peer string) bool {
	address, _ := netip.ParseAddrPort(peer) // what is neither is not on loopback
	return address.Addr().Unmap().IsLoopback()
}
