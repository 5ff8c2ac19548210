package catalog

import (
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/refusal"
)

// Permissions say which queues and exchanges of a vhost a user may use, and how. Each is a
// Perl-style pattern that must match somewhere in the name. An empty one matches nothing.
type Permissions struct{ Configure, Write, Read string }

const (
	everything = ".*"
	maxPattern = 64 << 10
	// matchLimit is long enough that a busy machine does not fail a sound pattern. To enforce it,
	// regexp2 runs one goroutine, which ends by itself within two seconds of the last match.
	matchLimit = 500 * time.Millisecond
	// maxRemembered bounds the names that a guard remembers for each permission.
	maxRemembered = 1024
)

type permission int

const (
	configure permission = iota
	write
	read
)

func (p permission) String() string { return [...]string{"configure", "write", "read"}[p] }

// grant is one user's permissions in one vhost. It never changes: SetPermissions replaces it.
type grant struct {
	permissions Permissions
	patterns    [3]pattern
}

// pattern compiles on first use, which keeps that work out of Apply and away from the state lock.
type pattern struct {
	source  string
	compile func() (*regexp2.Regexp, error)
}

func newGrant(p Permissions) *grant {
	g := &grant{permissions: p}
	for i, source := range [...]string{configure: p.Configure, write: p.Write, read: p.Read} {
		g.patterns[i] = pattern{source, sync.OnceValues(func() (*regexp2.Regexp, error) {
			// The RE2 option brings the syntax nearer to Perl's: [[:alpha:]], (?P<name>), ASCII \w.
			re, err := regexp2.Compile(source, regexp2.RE2)
			if err == nil {
				re.MatchTimeout = matchLimit
			}
			return re, err
		})}
	}
	return g
}

func (p pattern) matches(name string) (bool, error) {
	if p.source == "" {
		return false, nil
	}
	re, err := p.compile()
	if err != nil {
		return false, err
	}
	return re.MatchString(name)
}

// SetPermissions lets a user into a vhost. It takes effect on open connections too.
func (c *Catalog) SetPermissions(user, vhost string, permissions Permissions) error {
	for i, p := range newGrant(permissions).patterns {
		what := permission(i).String() + " pattern"
		if err := checkLength(what, p.source, maxPattern); err != nil {
			return err
		}
		if _, err := p.compile(); err != nil {
			return refusal.New(refusal.Precondition, "invalid %s: %v", what, err)
		}
	}
	return c.changePermissions(user, vhost, &setPermissions{vhost, user, permissions})
}

// ClearPermissions shuts a user out of a vhost. It takes effect on open connections too.
func (c *Catalog) ClearPermissions(user, vhost string) error {
	return c.changePermissions(user, vhost, &clearPermissions{vhost, user})
}

func (c *Catalog) changePermissions(user, vhost string, ch change) error {
	return c.mutate(func(p *plan) error {
		switch {
		case c.state.users[user] == nil:
			return noUser(refusal.NotFound, user)
		case c.state.vhosts[vhost] == nil:
			return noVhost(refusal.NotFound, vhost)
		}
		p.add(true, ch)
		return nil
	})
}

// guard checks one user's requests in one vhost, and remembers what it has allowed until the
// permissions change. It belongs to one goroutine, which must hold no lock when it calls check.
type guard struct {
	catalog *Catalog
	user    string
	vhost   *vhost

	version uint64 // of the catalog when grant was looked up
	grant   *grant // nil if the user has none
	allowed [3]map[string]struct{}
}

func (g *guard) check(need permission, r resource) error {
	if r.kind == "exchange" && r.name == "" {
		r.name = defaultExchangeAlias
	}
	if g.refresh(); g.grant != nil {
		if g.grant.patterns[need].source == everything {
			return nil
		}
		if _, known := g.allowed[need][r.name]; known || g.evaluate(need, r) {
			return nil
		}
	}
	return refusal.New(refusal.Denied, "%s access to %s refused for user '%s'", need, r, g.user)
}

// knowsWritable is the part of check that a publisher can afford for each message. If it says no,
// check has the answer.
func (g *guard) knowsWritable(exchange []byte) bool {
	if g.refresh(); g.grant == nil {
		return false
	}
	if g.grant.patterns[write].source == everything {
		return true
	}
	if len(exchange) == 0 {
		exchange = []byte(defaultExchangeAlias)
	}
	_, known := g.allowed[write][string(exchange)]
	return known
}

func (g *guard) refresh() {
	version := g.catalog.version.Load()
	if version == g.version {
		return
	}
	old := g.grant
	g.catalog.read(func() { g.grant = g.vhost.grants[g.user] })
	if g.version = version; g.grant != old {
		clear(g.allowed[:])
	}
}

func (g *guard) evaluate(need permission, r resource) bool {
	p := g.grant.patterns[need]
	matches, err := p.matches(r.name)
	if err != nil {
		g.catalog.logger.Warn("access refused because a permission pattern failed; simplify the pattern",
			"user", g.user, "vhost", r.vhost, "permission", need.String(), "pattern", p.source, r.kind, r.name, "error", err)
		return false
	}
	if matches {
		if g.allowed[need] == nil || len(g.allowed[need]) >= maxRemembered {
			g.allowed[need] = map[string]struct{}{}
		}
		g.allowed[need][r.name] = struct{}{}
	}
	return matches
}
