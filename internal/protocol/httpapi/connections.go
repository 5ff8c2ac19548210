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

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/certname"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type connection struct {
	*inspect.ClusterConnection
	meter
}

func (c *connection) describe(info *apitypes.ConnectionInfo, want wanted) any {
	info.ClientIdentity, info.Vhost = c.identity(), c.Vhost
	if c.request.noStats {
		return &info.ConnectionIdentity
	}
	info.Type, info.State, info.Protocol, info.Mechanism, info.ActingUser = "network", c.state(), c.Protocol, c.Mechanism, c.User
	info.ConnectedAt, info.Heartbeat, info.TLS = c.Opened.UnixMilli(), int(c.Heartbeat.Seconds()), c.TLS != nil
	info.FrameMax, info.ChannelMax, info.Channels = c.FrameMax, c.ChannelMax, len(c.Channels)
	c.fillByteStats(&info.ByteStats, want)
	if want.has(&info.PeerHost, &info.PeerPort, &info.Client) {
		info.Peer = c.peer()
	}
	if want.has(&info.Host, &info.Port) {
		info.Host, info.Port = hostAndPort(c.Local)
	}
	if want.has(&info.Properties, &info.ProvidedName) {
		info.Properties = apitypes.TableOf(c.ClientProperties)
		info.ProvidedName = info.Properties["connection_name"]
	}
	if c.TLS == nil {
		return info
	}
	info.TLSVersion = apitypes.NullString(strings.Replace(tls.VersionName(c.TLS.Version), "TLS ", "tlsv", 1))
	info.Cipher = apitypes.NullString(tls.CipherSuiteName(c.TLS.CipherSuite))
	if want.has(&info.CertSubject, &info.CertIssuer, &info.CertValidity) {
		if cert, err := x509.ParseCertificate(c.TLS.Certificate); err == nil { // or else the client has none
			info.CertSubject, info.CertIssuer = new(certname.Subject(cert)), new(certname.Issuer(cert))
			info.CertValidity = new(cert.NotBefore.Format(time.RFC3339) + " - " + cert.NotAfter.Format(time.RFC3339))
		}
	}
	return info
}

func (c *connection) identity() apitypes.ClientIdentity {
	return apitypes.ClientIdentity{Name: c.Name, User: c.User, Node: c.Node}
}

func (c *connection) peer() apitypes.Peer {
	host, port := hostAndPort(c.Remote)
	return apitypes.Peer{PeerHost: host, PeerPort: port, Client: c.client()}
}

func (c *connection) details() apitypes.ConnectionDetails {
	return apitypes.ConnectionDetails{ClientIdentity: c.identity(), Peer: c.peer()}
}

// hostAndPort returns neither for the owner's socket.
func hostAndPort(addr *net.TCPAddr) (apitypes.NullString, *int) {
	if addr == nil {
		return "", nil
	}
	return apitypes.NullString(addr.IP.String()), &addr.Port
}

// client returns what people know a connection by: the name that its client chose, or else the client's address.
func (c *connection) client() string {
	return cmp.Or(strings.TrimSpace(c.ClientName()), apitypes.PeerOf(c.Name))
}

func (c *connection) state() string {
	switch {
	case c.Blocked:
		return "blocked"
	case c.Alarmed:
		return "blocking" // it will be, if it publishes
	}
	return "running"
}

// connectionsOf asks every node for its matching connections, and sorts them by vhost and name.
func (r *request) connectionsOf(wanted inspect.ConnectionQuery) []*connection {
	connections, unanswered := inspect.Connections(r.broker, wanted)
	if wanted.Name == "" || connections == nil { // or else the one that is wanted has been found
		r.noteUnanswered(unanswered)
	}
	found := make([]*connection, len(connections))
	for i := range connections {
		p := &connections[i]
		found[i] = &connection{p, r.meterOf(inspect.ChannelID{Token: p.Token}, readingOf(&p.Traffic))}
	}
	slices.SortFunc(found, func(a, b *connection) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name), strings.Compare(a.Node, b.Node))
	})
	return found
}

// allConnections returns those in the path's {vhost}, or all if it has none. It asks the nodes once per request.
func (r *request) allConnections() []*connection {
	if r.connections == nil {
		r.connections = r.connectionsOf(inspect.ConnectionQuery{Vhost: r.vhost()})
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

// onNamedNode applies the query's parameter node, since two nodes can have the same name for a connection.
func (r *request) onNamedNode(c *connection) bool {
	return !r.query.Has("node") || r.query.Get("node") == c.Node
}

// namedConnections returns those that match the path's {vhost}, {user} or {connection} and the query's vhost and node, and
// that the caller may handle.
func (r *request) namedConnections() (found []*connection, err error) {
	if r.hasWildcard("user") && !r.mayHandle(r.PathValue("user")) {
		return nil, r.refuse(notYours)
	}
	if !r.caller.has(monitoring) && !r.hasWildcard("user") && !r.hasWildcard("connection") {
		r.noteWithheld(apitypes.OtherUsers)
	}
	vhost := cmp.Or(r.vhost(), r.query.Get("vhost"))
	for _, c := range r.connectionsOf(inspect.ConnectionQuery{Vhost: vhost, User: r.PathValue("user"), Name: r.PathValue("connection")}) {
		switch {
		case !r.pathAllows("vhost", c.Vhost) || !r.pathAllows("user", c.User) || !r.pathAllows("connection", c.Name):
		case !r.onNamedNode(c):
		case r.mayHandle(c.User):
			found = append(found, c)
		case r.hasWildcard("connection"):
			return nil, r.refuse(notYours)
		}
	}
	if found == nil && r.hasWildcard("connection") {
		return nil, errNotFound
	}
	return found, nil
}

func listConnections(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.list(describeEach(found, (*connection).describe))
}

func showConnection(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.showFirst(describeEach(found, (*connection).describe))
}

func closeConnections(r *request) (any, error) {
	found, err := r.namedConnections()
	if r.hasWildcard("connection") && len(found) > 1 {
		return nil, &failure{http.StatusConflict, "conflict", "several nodes have a connection of that name: choose one with ?node="}
	}
	r.changer().disconnect(found)
	return noContent, err
}
