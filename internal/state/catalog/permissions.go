package catalog

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Permissions say which queues and exchanges of a vhost a user may use, and how. Each is a
// Perl-style pattern that must match somewhere in the name. An empty one matches nothing.
type Permissions struct{ Configure, Write, Read string }

// Grant lets a user into a vhost.
type Grant struct {
	User, Vhost string
	Permissions
}

// maxRemembered bounds the names that a permissionChecker caches for each permission.
const maxRemembered = 1024

type permission int

const (
	configure permission = iota
	write
	read
)

func (p permission) String() string { return [...]string{"configure", "write", "read"}[p] }

// grant is one user's permissions in one vhost. It never changes: a new one replaces it.
type grant struct {
	permissions Permissions
	patterns    [3]pattern
}

func newGrant(p Permissions) *grant {
	return &grant{p, [...]pattern{configure: newPattern(p.Configure), write: newPattern(p.Write), read: newPattern(p.Read)}}
}

// ownersGrant is what the Owner has in every vhost.
var ownersGrant = newGrant(Permissions{everything, everything, everything})

func (p Permissions) check() error {
	return cmp.Or(newPattern(p.Configure).check("configure pattern"), newPattern(p.Write).check("write pattern"), newPattern(p.Read).check("read pattern"))
}

// ClearPermissions shuts a user out of a vhost. It takes effect on open connections too.
func (e *Editor) ClearPermissions(user, vhost string) error {
	return e.changePermissions(user, vhost, &clearPermissions{vhost, user})
}

func (e *Editor) changePermissions(user, vhost string, ch change) error {
	return e.edit(func(p *plan) error { return e.catalog.planPermissions(p, user, vhost, ch) })
}

func (c *Catalog) planPermissions(p *plan, user, vhost string, ch change) error {
	switch {
	case c.state.users[user] == nil:
		return noUser(refusal.NotFound, user)
	case c.state.vhosts[vhost] == nil:
		return noVhost(refusal.NotFound, vhost)
	}
	p.add(true, ch)
	return nil
}

// A permissionChecker checks one principal's requests in one vhost, and caches the names that it has allowed until the
// permissions change. It belongs to one goroutine, which must hold no lock when it calls check.
type permissionChecker struct {
	catalog *Catalog
	who     Principal
	vhost   *vhost

	version uint64 // of the catalog when grant was looked up
	grant   *grant // nil if the user has none
	allowed [3]names
	topics  map[string]*topicChecker // by exchange
}

func (g *permissionChecker) check(need permission, r resource) error {
	if r.kind == "exchange" && r.name == "" {
		r.name = DefaultExchangeAlias
	}
	g.refresh()
	if g.grant != nil {
		if g.grant.patterns[need].source == everything {
			return nil
		}
		if _, known := g.allowed[need][r.name]; known || g.evaluate(need, r) {
			return nil
		}
	}
	return refusal.New(refusal.Denied, "%s access to %s refused for user '%s'", need, r, g.who.Name)
}

// knowsWritable is the part of check that is cheap enough for each message: it only looks in the cache. If it returns false,
// check decides.
func (g *permissionChecker) knowsWritable(exchange []byte) bool {
	g.refresh()
	if g.grant == nil {
		return false
	}
	if g.grant.patterns[write].source == everything {
		return true
	}
	if len(exchange) == 0 {
		exchange = []byte(DefaultExchangeAlias)
	}
	_, known := g.allowed[write][string(exchange)]
	return known
}

func (g *permissionChecker) refresh() {
	version := g.catalog.version.Load()
	if version == g.version {
		return
	}
	var current *grant
	g.catalog.read(func() { current = g.vhost.grantOf(g.who) })
	g.version = version
	if current == nil || g.grant == nil || current.permissions != g.grant.permissions {
		g.grant = current
		clear(g.allowed[:])
	}
}

func (g *permissionChecker) evaluate(need permission, r resource) bool {
	allowed := g.permits(g.grant.patterns[need], need, r)
	if allowed {
		g.allowed[need].remember(r.name)
	}
	return allowed
}

func (g *permissionChecker) permits(p pattern, need permission, r resource) bool {
	if p.source == "" {
		return false
	}
	matches, err := p.matches(r.name)
	if err != nil {
		g.catalog.logger.Warn("access refused because a permission pattern failed; simplify the pattern",
			"user", g.who.Name, "vhost", r.vhost, "permission", need.String(), "pattern", p.source, r.kind, r.name, "error", err)
	}
	return matches
}

// names is a bounded set.
type names map[string]struct{}

func (n *names) remember(name string) {
	if *n == nil || len(*n) >= maxRemembered {
		*n = names{}
	}
	(*n)[name] = struct{}{}
}
