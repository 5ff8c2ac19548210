package peernet

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"net"
)

// AsClient and AsServer let a test that knows the secret speak for itself inside TLS.
func (m *Mesh) AsClient(conn net.Conn) *tls.Conn { return tls.Client(conn, m.credentials.tls) }
func (m *Mesh) AsServer(conn net.Conn) *tls.Conn { return tls.Server(conn, m.credentials.tls) }

func (m *Mesh) Certificate() tls.Certificate { return m.credentials.tls.Certificates[0] }

func (m *Mesh) Links() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.links)
}

// SendLength announces a frame, on a link whose writer is idle.
func (l *Link) SendLength(length []byte) error {
	if _, err := l.stream.tls.Write(length); err != nil {
		return err
	}
	return l.stream.socket.flush(1)
}

// Greeting is what a node of some version sends first, as a caller or as an acceptor.
func Greeting(newerBy int, from Identity) []byte {
	var greeting bytes.Buffer
	_ = writeGreeting(&greeting, hello{From: from, Expects: 1, Service: "hold"})
	binary.BigEndian.PutUint16(greeting.Bytes(), uint16(protocolVersion+newerBy))
	return greeting.Bytes()
}
