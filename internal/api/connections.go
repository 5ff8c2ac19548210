package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/certname"
)

// closeWait is how long a request waits for the connections that it has closed to be gone.
const closeWait = time.Second

type connection struct {
	session *broker.Session
	broker.Connection
	meter
}

var (
	connectionIdentity = shape[*connection]{
		{"name", func(c *connection) any { return c.Name }},
		{"vhost", func(c *connection) any { return c.session.Vhost }},
		{"user", func(c *connection) any { return c.session.User }},
		{"node", func(c *connection) any { return c.request.node() }},
	}
	connectionDetails = shape[*connection]{
		{"name", func(c *connection) any { return c.Name }},
		{"peer_host", func(c *connection) any { return hostOf(c.Peer) }},
		{"peer_port", func(c *connection) any { return portOf(c.Peer) }},
	}
	connectionWithStats = slices.Concat(connectionIdentity, connectionDetails[1:], fieldsOf[*connection](byteTraffic), shape[*connection]{
		{"host", func(c *connection) any { return hostOf(c.Local) }},
		{"port", func(c *connection) any { return portOf(c.Local) }},
		{"type", func(*connection) any { return "network" }},
		{"state", (*connection).state},
		{"protocol", func(c *connection) any { return c.Protocol }},
		{"auth_mechanism", func(c *connection) any { return c.Mechanism }},
		{"connected_at", func(c *connection) any { return c.Opened.UnixMilli() }},
		{"timeout", func(c *connection) any { return int(c.Heartbeat.Seconds()) }},
		{"frame_max", func(c *connection) any { return c.FrameMax }},
		{"channel_max", func(c *connection) any { return c.ChannelMax }},
		{"channels", func(c *connection) any { return len(c.Channels) }},
		{"client_properties", func(c *connection) any { return c.ClientProperties }},
		{"user_provided_name", func(c *connection) any { return memberOf(c.ClientProperties, "connection_name") }},
		{"user_who_performed_action", func(c *connection) any { return c.session.User }},
		{"ssl", func(c *connection) any { return c.TLS != nil }},
		{"ssl_protocol", ofTLS(func(s *tls.ConnectionState) any {
			return strings.Replace(tls.VersionName(s.Version), "TLS ", "tlsv", 1)
		})},
		{"ssl_cipher", ofTLS(func(s *tls.ConnectionState) any { return tls.CipherSuiteName(s.CipherSuite) })},
		{"peer_cert_subject", ofCertificate(certname.Subject)},
		{"peer_cert_issuer", ofCertificate(certname.Issuer)},
		{"peer_cert_validity", ofCertificate(func(c *x509.Certificate) string {
			return c.NotBefore.Format(time.RFC3339) + " - " + c.NotAfter.Format(time.RFC3339)
		})},
	})
)

// hostOf and portOf are null on the owner's socket.
func hostOf(addr net.Addr) any {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.IP.String()
	}
	return null
}

func portOf(addr net.Addr) any {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.Port
	}
	return null
}

func ofTLS(get func(*tls.ConnectionState) any) func(*connection) any {
	return func(c *connection) any {
		if c.TLS == nil {
			return null
		}
		return get(c.TLS)
	}
}

func ofCertificate(get func(*x509.Certificate) string) func(*connection) any {
	return ofTLS(func(s *tls.ConnectionState) any {
		if len(s.PeerCertificates) == 0 {
			return null
		}
		return get(s.PeerCertificates[0])
	})
}

func (c *connection) state() any {
	switch {
	case c.Blocked:
		return "blocked"
	case c.request.broker.Alarm() != nil:
		return "blocking" // it will be, if it publishes
	}
	return "running"
}

// allConnections describes every connection once for the request, by vhost and name.
func (r *request) allConnections() []*connection {
	if r.connections == nil {
		for _, s := range r.broker.Sessions() {
			described := s.Describe()
			r.connections = append(r.connections, &connection{s, described, r.meterOf(s.ID, readingOf(&described.Traffic))})
		}
		slices.SortFunc(r.connections, func(a, b *connection) int {
			return cmp.Or(strings.Compare(a.session.Vhost, b.session.Vhost), strings.Compare(a.Name, b.Name))
		})
	}
	return r.connections
}

func (r *request) ownerOf(q *catalog.Queue) *connection {
	if r.owners == nil {
		r.owners = map[*catalog.Client]*connection{}
		for _, c := range r.allConnections() {
			r.owners[c.session.Identity()] = c
		}
	}
	return r.owners[q.Owner()]
}

// mayHandle says whether the caller may see a user's connections, or with DELETE close them.
func (r *request) mayHandle(user string) bool {
	return user == r.caller.name || r.caller.has(administrator) || r.Method != http.MethodDelete && r.caller.has(monitoring)
}

// namedConnections gives those that fit the path's {vhost}, {user} or {connection}, and that the
// caller may handle.
func (r *request) namedConnections() (found []*connection, err error) {
	if r.names("user") && !r.mayHandle(r.PathValue("user")) {
		return nil, r.refuse(notYours)
	}
	for _, c := range r.allConnections() {
		switch {
		case !r.fits("vhost", c.session.Vhost) || !r.fits("user", c.session.User) || !r.fits("connection", c.Name):
		case r.mayHandle(c.session.User):
			found = append(found, c)
		case r.names("connection"):
			return nil, r.refuse(notYours)
		}
	}
	if found == nil && r.names("connection") {
		return nil, errNotFound
	}
	return found, nil
}

func listConnections(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.list(withStats(r, connectionIdentity, connectionWithStats).all(found))
}

func showConnection(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.show(withStats(r, connectionIdentity, connectionWithStats).of(found[0]))
}

func closeConnections(r *request) (any, error) {
	found, err := r.namedConnections()
	for _, c := range found {
		c.session.Close(cmp.Or(r.Header.Get("X-Reason"), "Closed via management plugin"))
	}
	patience, cancel := context.WithTimeout(r.Context(), closeWait)
	defer cancel()
	for _, c := range found {
		select {
		case <-c.session.Gone:
		case <-patience.Done():
		}
	}
	return noContent, err
}
