package peernet

import (
	"crypto/tls"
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
