package httpapi

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/certname"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type connection struct {
	*broker.ClusterConnection
	meter
}

var (
	connectionIdentity = shape[*connection]{
		{"name", func(c *connection) any { return c.Name }},
		{"vhost", func(c *connection) any { return c.Vhost }},
		{"user", func(c *connection) any { return c.User }},
		{"node", func(c *connection) any { return c.Node }},
	}
	connectionPeer = shape[*connection]{
		{"peer_host", func(c *connection) any { return hostOf(c.Remote) }},
		{"peer_port", func(c *connection) any { return portOf(c.Remote) }},
		{"client", (*connection).client},
	}
	connectionDetails = slices.Concat(connectionPeer, shape[*connection]{
		{"name", func(c *connection) any { return c.Name }},
		{"node", func(c *connection) any { return c.Node }},
		{"user", func(c *connection) any { return c.User }},
	})
	connectionWithStats = slices.Concat(connectionIdentity, connectionPeer, fieldsOf[*connection](byteTraffic), shape[*connection]{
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
		{"user_who_performed_action", func(c *connection) any { return c.User }},
		{"ssl", func(c *connection) any { return c.TLS != nil }},
		{"ssl_protocol", ofTLS(func(s *listener.TLS) any {
			return strings.Replace(tls.VersionName(s.Version), "TLS ", "tlsv", 1)
		})},
		{"ssl_cipher", ofTLS(func(s *listener.TLS) any { return tls.CipherSuiteName(s.CipherSuite) })},
		{"peer_cert_subject", ofCertificate(certname.Subject)},
		{"peer_cert_issuer", ofCertificate(certname.Issuer)},
		{"peer_cert_validity", ofCertificate(func(c *x509.Certificate) string {
			return c.NotBefore.Format(time.RFC3339) + " - " + c.NotAfter.Format(time.RFC3339)
		})},
	})
)

// hostOf and portOf are null on the owner's socket.
func hostOf(addr net.Addr) any {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp != nil {
		return tcp.IP.String()
	}
	return null
}

func portOf(addr net.Addr) any {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp != nil {
		return tcp.Port
	}
	return null
}

func ofTLS(get func(*listener.TLS) any) func(*connection) any {
	return func(c *connection) any {
		if c.TLS == nil {
			return null
		}
		return get(c.TLS)
	}
}

func ofCertificate(get func(*x509.Certificate) string) func(*connection) any {
	return ofTLS(func(s *listener.TLS) any {
		certificate, err := x509.ParseCertificate(s.Certificate)
		if err != nil { // there is none
			return null
		}
		return get(certificate)
	})
}

// client is what people know a connection by: the name that its client gave it, or else the client's address.
func (c *connection) client() any {
	return cmp.Or(strings.TrimSpace(c.ClientName()), apitypes.PeerOf(c.Name))
}

func (c *connection) state() any {
	switch {
	case c.Blocked:
		return "blocked"
	case c.Alarmed:
		return "blocking" // it will be, if it publishes
	}
	return "running"
}

// connectionsOf describes those of every node, by vhost and name.
func (r *request) connectionsOf(wanted broker.ConnectionQuery) []*connection {
	presences, unanswered := r.broker.PollConnections(wanted)
	if wanted.Name == "" || presences == nil { // or else the one that is wanted has been found
		r.noteUnanswered(unanswered)
	}
	found := make([]*connection, len(presences))
	for i := range presences {
		p := &presences[i]
		found[i] = &connection{p, r.meterOf(broker.ChannelID{Token: p.Token}, readingOf(&p.Traffic))}
	}
	slices.SortFunc(found, func(a, b *connection) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name), strings.Compare(a.Node, b.Node))
	})
	return found
}

// allConnections asks once for the request. It keeps to the path's {vhost}, if there is one.
func (r *request) allConnections() []*connection {
	if r.connections == nil {
		r.connections = r.connectionsOf(broker.ConnectionQuery{Vhost: r.vhost()})
	}
	return r.connections
}

func (r *request) ownerOf(q *catalog.Queue) *connection {
	if r.owners == nil {
		r.owners = map[uint64]*connection{}
		for _, c := range r.allConnections() {
			r.owners[c.Token] = c
		}
	}
	return r.owners[cmp.Or(q.OwnerToken(), q.Owner().Token())]
}

// mayHandle says whether the caller may see a user's connections, or with DELETE close them.
func (r *request) mayHandle(user string) bool {
	return user == r.caller.Name || r.caller.has(administrator) || r.Method != http.MethodDelete && r.caller.has(monitoring)
}

// onNamedNode heeds a node in the query, since two nodes can have the same name for a connection.
func (r *request) onNamedNode(c *connection) bool {
	return !r.query.Has("node") || r.query.Get("node") == c.Node
}

// namedConnections gives those that fit the path's {vhost}, {user} or {connection} and the query's vhost and
// node, and that the caller may handle.
func (r *request) namedConnections() (found []*connection, err error) {
	if r.names("user") && !r.mayHandle(r.PathValue("user")) {
		return nil, r.refuse(notYours)
	}
	if !r.caller.has(monitoring) && !r.names("user") && !r.names("connection") {
		r.noteWithheld(apitypes.OtherUsers)
	}
	vhost := cmp.Or(r.vhost(), r.query.Get("vhost"))
	for _, c := range r.connectionsOf(broker.ConnectionQuery{Vhost: vhost, User: r.PathValue("user"), Name: r.PathValue("connection")}) {
		switch {
		case !r.fits("vhost", c.Vhost) || !r.fits("user", c.User) || !r.fits("connection", c.Name):
		case !r.onNamedNode(c):
		case r.mayHandle(c.User):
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
	if r.names("connection") && len(found) > 1 {
		return nil, &failure{http.StatusConflict, "conflict", "several nodes have a connection of that name: choose one with ?node="}
	}
	r.changer().dismiss(found)
	return noContent, err
}
