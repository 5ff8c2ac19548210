package catalog

import (
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

const (
	administratorTag = "administrator"
	impersonatorTag  = "impersonator"
)

// User is an internal user, who may log in. In a definition, a nil field keeps what the user has.
type User struct {
	Name       string
	Tags       []string
	Credential *Credential
	Only       Condition
}

// A Condition makes a definition depend on whether its user exists as it is committed.
type Condition uint8

// A user's definition is refused, with [ErrUserExists] or as not found, unless its condition holds.
const (
	Always Condition = iota
	IfNew
	IfKnown
)

// ErrUserExists refuses a user who had to be new.
var ErrUserExists = refusal.New(refusal.Precondition, "the user exists already")

// user never changes: a new one replaces it.
type user struct {
	name string
	secret
	tags   []string
	limits Limits
}

func (u *user) public() User {
	credential := &Credential{Algorithm: u.algorithm, Hash: []byte(u.hash), ScramKeys: []byte(u.knownScramKeys())}
	return User{Name: u.name, Tags: append([]string{}, u.tags...), Credential: credential}
}

func (c *Catalog) findUser(name string) (u *user) {
	c.read(func() { u = c.state.users[name] })
	return u
}

// User looks up a user.
func (c *Catalog) User(name string) (_ User, found bool) {
	if u := c.findUser(name); u != nil {
		return u.public(), true
	}
	return User{}, false
}

// DeleteUsers deletes those of the users that exist, with their permissions, as one entry of the log. keepAdministrator is as in Definitions.
func (e *Editor) DeleteUsers(names []string, keepAdministrator bool) error {
	return e.edit(func(p *plan) error { return e.catalog.planDeleteUsers(p, names, keepAdministrator) })
}

func (c *Catalog) planDeleteUsers(p *plan, names []string, keepAdministrator bool) error {
	deleted := map[string]*user{}
	for _, name := range names {
		if c.state.users[name] != nil {
			p.add(true, &deleteUser{name})
			deleted[name] = new(user)
		}
	}
	if keepAdministrator {
		return c.state.checkAdministratorStays(deleted)
	}
	return nil
}

func (u *user) administers() bool {
	return u != nil && u.salt() != "" && slices.Contains(u.tags, administratorTag)
}

// checkAdministratorStays refuses to replace users in a way that takes away the last administrator with a password.
func (s *state) checkAdministratorStays(replacements map[string]*user) error {
	var last []string
	for name, u := range replacements {
		if u.administers() {
			return nil
		}
		if s.users[name].administers() {
			last = append(last, name)
		}
	}
	if last == nil {
		return nil
	}
	for name, u := range s.users {
		if replacements[name] == nil && u.administers() {
			return nil
		}
	}
	slices.Sort(last)
	return refusal.New(refusal.Precondition, "this takes away the last administrator who can log in ('%.255s'), and nobody could undo it: make another first",
		strings.Join(last, "', '"))
}

// Authenticate checks the password of a client at a host. One host's failures do not hold up the others. A refusal has the
// cause, which is for the log: it would tell a stranger which users exist.
func (c *Catalog) Authenticate(host, name, password string) (_ Principal, err error) {
	u := c.findUser(name)
	switch {
	case u == nil:
		return Principal{}, noUser(refusal.Denied, name)
	case u.hash == "":
		return Principal{}, refusal.New(refusal.Denied, "user '%s' has no password", name)
	case u.salt() == "":
		return Principal{}, refusal.New(refusal.Denied, "user '%s' needs a new password, since none can match: %s", name, u.problem())
	case password == "":
		err = errWrongPassword
	case u.isSlow():
		err = c.hashQueue.check(u.secret, password, host)
	default:
		err = u.checkQuickly(password)
	}
	if err != nil {
		return Principal{}, refusal.New(refusal.Denied, "%v for user '%s'", err, name)
	}
	c.sawPassword(u, password)
	return u.principal(), nil
}

func noUser(kind refusal.Kind, name string) error {
	return refusal.New(kind, "user '%.255s' not found", name)
}

// UsersWithPublicPassword lists the users whose password is PublicPassword.
func (c *Catalog) UsersWithPublicPassword() (names []string) {
	var users []*user
	c.read(func() { users = sortedValues(c.state.users) })
	for _, u := range users {
		if u.hasPublicPassword() {
			names = append(names, u.name)
		}
	}
	return names
}

// HasPublicPassword reports whether a user exists and has PublicPassword.
func (c *Catalog) HasPublicPassword(name string) bool {
	u := c.findUser(name)
	return u != nil && u.hasPublicPassword()
}

// hasPublicPassword is quick, since that password is never given a slow hash.
func (u *user) hasPublicPassword() bool {
	return !u.isSlow() && u.accepts(PublicPassword)
}
