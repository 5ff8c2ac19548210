package auth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Guest is the user that a new node starts with, and the one that an anonymous client becomes.
const Guest = "guest"

// refusalTime is the least that a refused password takes. It is several times a slow hash, so a stranger cannot
// time one to learn that a user exists, and it keeps clients that retry at once from using up the processor.
const refusalTime = 500 * time.Millisecond

// Options configure an Authenticator.
type Options struct {
	Catalog *catalog.Catalog
	// LoopbackUsers may log in from this machine only, whichever backend knows them.
	LoopbackUsers []string
	// Backends are asked after the built-in ones.
	Backends []Backend
	// Decided, unless it is nil, is told of each login, and of why it was refused if it was. It must not block.
	Decided func(user string, from audit.Origin, refusal string)
}

// An Authenticator decides the logins of one node.
type Authenticator struct {
	ctx               context.Context
	catalog           *catalog.Catalog
	loopbackUsers     []string
	backends          []Backend
	decided           func(user string, from audit.Origin, refusal string)
	accepted, refused atomic.Uint64
}

// New returns an Authenticator. The end of ctx cuts short its delays and its backends' requests.
func New(ctx context.Context, o Options) *Authenticator {
	if o.Decided == nil {
		o.Decided = func(string, audit.Origin, string) {}
	}
	return &Authenticator{ctx: ctx, catalog: o.Catalog, loopbackUsers: o.LoopbackUsers, backends: chain(o), decided: o.Decided}
}

// LogIn decides a client's login, and counts it.
func (a *Authenticator) LogIn(c Credentials) (catalog.Principal, error) {
	began := time.Now()
	p, err := a.decide(c)
	if err != nil && a.isSwapped(c) {
		c.User, err = c.Password, refusal.New(refusal.Denied, "the user's name and the password have changed places")
	}
	origin := audit.Origin{Protocol: c.Protocol, Address: c.Address}
	if err == nil {
		a.accepted.Add(1)
		a.decided(p.Name, origin, "")
		p.Origin = origin
		return p, nil
	}
	a.decided(c.User, origin, strings.TrimSuffix(err.Error(), guestAdvice))
	if !c.Certified {
		clock.Pause(a.ctx, refusalTime-time.Since(began))
	}
	a.refused.Add(1)
	return catalog.Principal{}, err
}

// isSwapped finds a refused name that is really a password, and so must reach neither the log nor the audit trail.
func (a *Authenticator) isSwapped(c Credentials) bool {
	if _, exists := a.catalog.User(c.User); exists {
		return false
	}
	_, err := internalUsers{a.catalog}.Authenticate(a.ctx, Credentials{User: c.Password, Password: c.User, Address: c.Address})
	return err == nil
}

func (a *Authenticator) decide(c Credentials) (catalog.Principal, error) {
	// The address is checked twice: first so that no backend is asked in vain, and then for the name that the
	// backend returns, which may be another, as with a token.
	if err := a.checkAddress(c.User, c); err != nil {
		return catalog.Principal{}, err
	}
	p, err := a.Verify(c)
	if err != nil {
		return p, err
	}
	return p, a.checkAddress(p.Name, c)
}

// guestAdvice is for the log of a container, which every client reaches from another address.
const guestAdvice = "; to let clients in from elsewhere, start a new node with RABBITMQ_DEFAULT_USER and RABBITMQ_DEFAULT_PASS set for another user, " +
	"or add one with rabbitmqctl add_user; on a network that you trust, USAGI_LOOPBACK_USERS=none lets guest in"

func (a *Authenticator) checkAddress(user string, c Credentials) error {
	if a.allowsAddress(user, c.Address, c.Proxied) {
		return nil
	}
	var advice string
	if user == Guest {
		advice = guestAdvice
	}
	return refusal.New(refusal.Denied, "user '%s' can only connect via localhost%s", user, advice)
}

func (a *Authenticator) allowsAddress(user, address string, proxied bool) bool {
	return !slices.Contains(a.loopbackUsers, user) || listener.IsLoopback(address) && !proxied
}

// Verify only asks the backends, for an operator who tests a password. It has no loopback rule, delay or count.
func (a *Authenticator) Verify(c Credentials) (catalog.Principal, error) {
	if c.verdict != nil {
		return c.verdict.principal, c.verdict.refusal
	}
	var causes []string
	for _, backend := range a.backends {
		p, err := backend.Authenticate(a.ctx, c)
		switch {
		case err != nil:
		case !p.IsInternal() && !p.IsExternal():
			err = errors.New("a login backend named no user")
		case c.Password == "" && !c.Certified: // to LDAP, for one, that is an anonymous bind
			err = errors.New("the password is empty")
		default:
			err = p.CheckExpiry()
		}
		if err == nil {
			return p, nil
		}
		causes = append(causes, err.Error())
	}
	return catalog.Principal{}, refusal.New(refusal.Denied, "%s", strings.Join(causes, "; "))
}

// Resume checks that an earlier login still holds, for a request that comes from address, and brings its tags up to date.
func (a *Authenticator) Resume(earlier catalog.Principal, address string) (catalog.Principal, error) {
	p, err := a.catalog.Refresh(earlier)
	if err == nil && !a.allowsAddress(p.Name, address, false) {
		return catalog.Principal{}, refusal.New(refusal.Denied, "the user can only connect via localhost")
	}
	return p, err
}

// AllowsAnonymous reports whether a client at address may do without credentials. That is so on loopback, for as long as
// everybody knows Guest's password.
func (a *Authenticator) AllowsAnonymous(address string) bool {
	return listener.IsLoopback(address) && a.catalog.HasPublicPassword(Guest)
}

// Logins counts the attempts to log in since the node started, by every protocol.
func (a *Authenticator) Logins() (accepted, refused uint64) {
	return a.accepted.Load(), a.refused.Load()
}
