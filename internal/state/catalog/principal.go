package catalog

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// A Principal is whoever a request acts for. The zero Principal may do nothing, and neither may one
// without a name, unless it is the [Owner]. It is sent as JSON with a request that another node carries out.
type Principal struct {
	Kind PrincipalKind
	Name string
	// Tags of an internal user are a copy, made by [Catalog.Authenticate] and renewed by [Catalog.Refresh].
	Tags []string
	// Permissions, by vhost, are those of an external user. They do not change after the login.
	Permissions map[string]Permissions
	// Expires, unless it is zero, is when the login ends and its connections are closed.
	Expires time.Time
	// Origin is where the login or the request came from.
	Origin audit.Origin

	passwordHash string // an internal user's, at the time of the login
}

// A PrincipalKind says where a principal's permissions come from.
type PrincipalKind uint8

const (
	// KindInternal is a user of the catalog, whose permissions are read there for each request.
	KindInternal PrincipalKind = iota + 1
	// KindExternal is a user whom some other login backend knows. It has only the tags and permissions that it
	// carries, even if an internal user has the same name.
	KindExternal
	// KindOwner is the [Owner].
	KindOwner
)

// Owner may do anything, and has no name. It acts for whoever can open the socket in the data directory,
// and for the broker itself. No login leads to it.
var Owner = Principal{Kind: KindOwner, Tags: []string{administratorTag}}

// InternalUser is the principal, without tags, for a name in the catalog. The user need not exist.
func InternalUser(name string) Principal { return Principal{Kind: KindInternal, Name: name} }

// IsOwner reports whether p is the [Owner].
func (p Principal) IsOwner() bool { return p.Kind == KindOwner }

// IsInternal reports whether p names a user of the catalog.
func (p Principal) IsInternal() bool { return p.Kind == KindInternal && p.Name != "" }

// IsExternal reports whether p names a user of another login backend.
func (p Principal) IsExternal() bool { return p.Kind == KindExternal && p.Name != "" }

// HasAnyTag reports whether p carries at least one of the tags.
func (p Principal) HasAnyTag(tags ...string) bool {
	return (p.IsOwner() || p.IsInternal() || p.IsExternal()) &&
		slices.ContainsFunc(p.Tags, func(held string) bool { return slices.Contains(tags, held) })
}

// String is only the name, so that the password's hash cannot reach a log.
func (p Principal) String() string { return p.Name }

// CheckExpiry refuses a principal whose login has ended.
func (p Principal) CheckExpiry() error {
	if !p.Expires.IsZero() && !time.Now().Before(p.Expires) {
		return refusal.New(refusal.NotAllowed, "the login of user '%s' has expired", p.Name)
	}
	return nil
}

func (u *user) principal() Principal {
	return Principal{Kind: KindInternal, Name: u.name, Tags: slices.Clone(u.tags), passwordHash: u.hash}
}

// Principal looks up an internal user who needs no password, having proved who they are in another way.
func (c *Catalog) Principal(name string) (Principal, error) {
	if u := c.findUser(name); u != nil {
		return u.principal(), nil
	}
	return Principal{}, noUser(refusal.Denied, name)
}

// Refresh brings the principal of an earlier login up to date. It refuses an internal user who has since been
// deleted or given another password, and a login that has expired.
func (c *Catalog) Refresh(p Principal) (Principal, error) {
	if err := p.CheckExpiry(); err != nil {
		return Principal{}, err
	}
	if p.IsInternal() {
		u := c.findUser(p.Name)
		if u == nil || u.hash != p.passwordHash {
			return Principal{}, refusal.New(refusal.Denied, "the user is gone, or has another password")
		}
		p.Tags = slices.Clone(u.tags)
	}
	return p, nil
}

// grantOf returns nil if p has no permissions in the vhost. The caller holds the state lock.
func (v *vhost) grantOf(p Principal) *grant {
	switch {
	case v.grants == nil: // the vhost has been deleted
	case p.IsOwner():
		return ownersGrant
	case p.IsInternal():
		return v.grants[p.Name]
	case p.IsExternal():
		if permissions, granted := p.Permissions[v.name]; granted {
			return newGrant(permissions)
		}
	}
	return nil
}

// userOf returns nil unless p is an internal user who still exists. The caller holds the state lock.
func (s *state) userOf(p Principal) *user {
	if !p.IsInternal() {
		return nil
	}
	return s.users[p.Name]
}
