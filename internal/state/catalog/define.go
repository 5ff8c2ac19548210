package catalog

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Definitions are anything that an administrator can put in the catalog: one user, or a whole site.
type Definitions struct {
	Vhosts                  []Vhost
	Users                   []User
	VhostLimits, UserLimits []LimitsOf
	Grants                  []Grant
	TopicGrants             []TopicGrant
	Parameters              []Parameter
	Policies                []Policy
	Exchanges               []In[ExchangeSpec]
	Queues                  []In[QueueSpec]
	Bindings                []In[Binding]
	Shovels                 []Shovel
	// AtStart says that the node loads them as it starts, with nobody asking for a change.
	AtStart bool
	// KeepAdministrator refuses them if they would leave no administrator who can log in.
	KeepAdministrator bool
}

// In pairs a definition with the name of its vhost.
type In[T any] struct {
	Vhost string
	Spec  T
}

// Define commits all of the definitions as one entry of the log, or none of them. A refusal is wrapped in a description of the
// entry at fault. It checks no permissions.
//
// Queues and exchanges that exist are left as they are, with a warning if they differ. Everything else replaces what has the
// same name. Nothing is removed.
func (e *Editor) Define(d Definitions) error { return e.catalog.define(d, &e.by, false) }

// Seed is Define for a new node. It acts once in the node's life, so that what an operator deletes
// stays deleted.
func (c *Catalog) Seed(d Definitions) error {
	var seeded bool
	c.read(func() { seeded = c.state.seeded })
	if seeded {
		return nil
	}
	return c.define(d, nil, true)
}

// InitialDefinitions returns a vhost, and an administrator who may do anything in it.
func InitialDefinitions(vhost, user, password string) Definitions {
	return Definitions{
		Vhosts: []Vhost{{Name: vhost, Metadata: &VhostMetadata{Description: "Default virtual host"}}},
		Users:  []User{{Name: user, Tags: []string{administratorTag}, Credential: &Credential{Password: password}}},
		Grants: []Grant{{user, vhost, ownersGrant.permissions}},
	}
}

func (c *Catalog) define(d Definitions, by *Principal, seed bool) error {
	from, err := c.validate(d)
	if err != nil {
		return err
	}
	var s *stage
	forecasts, err := c.commitPolicies(d.AtStart || seed, func() (*plan, error) {
		s = newStage(c, from)
		s.plan.by = by
		if seed && c.state.seeded { // by another of a new cluster's nodes
			return &s.plan, nil
		}
		err := s.add(d)
		if seed {
			s.plan.add(true, new(markSeeded))
		}
		return &s.plan, err
	})
	if err != nil {
		return err
	}
	c.replayHistories(s.replays)
	for _, warn := range s.warnings {
		warn()
	}
	for _, r := range c.remarksOn(&s.plan, forecasts) {
		c.logger.Warn("a policy that matches some queues does not govern them", "why", r.Text, "queues", len(r.Subjects), "first", r.Subjects[0])
	}
	for _, u := range d.Users {
		if problem := u.Credential.problem(); problem != "" {
			c.logger.Warn("an imported user cannot log in with a password until one is set", "user", u.Name, "why", problem)
		}
	}
	for _, p := range d.Policies {
		if keys := p.InertKeys(); keys != nil {
			c.logger.Warn("some keys of a policy have no effect", "vhost", p.Vhost, "policy", p.Name, "keys", strings.Join(keys, ", "))
		}
	}
	return nil
}

// each calls do for each entry. It stops at the first error, and wraps it in a description of that entry.
func each[E any](entries []E, describe func(E) string, do func(E) error) error {
	for _, entry := range entries {
		if err := do(entry); err != nil {
			return fmt.Errorf("%s: %w", describe(entry), err)
		}
	}
	return nil
}

func (v Vhost) String() string     { return fmt.Sprintf("vhost '%.255s'", v.Name) }
func (u User) String() string      { return fmt.Sprintf("user '%.255s'", u.Name) }
func (l LimitsOf) String() string  { return fmt.Sprintf("limits of '%.255s'", l.Name) }
func (p Parameter) String() string { return fmt.Sprintf("global parameter '%.255s'", p.Name) }
func (p Policy) String() string    { return resource{p.kind(), p.Vhost, p.Name}.String() }
func (g Grant) String() string     { return resource{"permissions of", g.Vhost, g.User}.String() }
func (t TopicGrant) String() string {
	return resource{"topic permissions of", t.Vhost, t.User}.String()
}

func exchangeOf(x In[ExchangeSpec]) resource { return resource{"exchange", x.Vhost, x.Spec.Name} }
func queueOf(q In[QueueSpec]) resource       { return resource{"queue", q.Vhost, q.Spec.Name} }

func describeExchange(x In[ExchangeSpec]) string { return exchangeOf(x).String() }
func describeQueue(q In[QueueSpec]) string       { return queueOf(q).String() }
func describeBinding(b In[Binding]) string {
	return fmt.Sprintf("binding from '%s' to '%s' in vhost '%s'", b.Spec.Source, b.Spec.Destination, b.Vhost)
}

// prepared is what a stage needs that is too slow to work out under the state lock.
type prepared struct {
	secrets  map[*Credential]secret
	defaults map[string]Definitions // by vhost
}

// validate does the checks that need no state and may be slow: it compiles patterns and hashes passwords.
func (c *Catalog) validate(d Definitions) (p prepared, _ error) {
	if err := d.check(); err != nil {
		return p, err
	}
	p = prepared{map[*Credential]secret{}, map[string]Definitions{}}
	return p, cmp.Or(
		each(d.Users, User.String, func(u User) error { return checkName("user", u.Name) }),
		c.prepareSecrets(d.Users, p.secrets),
		each(d.Vhosts, Vhost.String, func(v Vhost) error { return c.prepareDefaults(v.Name, &p) }),
	)
}

// prepareSecrets hashes passwords on half of the cores, since an import may have thousands, and messages need the rest.
func (c *Catalog) prepareSecrets(users []User, into map[*Credential]secret) error {
	secrets, errs := make([]secret, len(users)), make([]error, len(users))
	var hashers errgroup.Group
	hashers.SetLimit((runtime.GOMAXPROCS(0) + 1) / 2)
	for i, u := range users {
		if u.Credential != nil {
			hashers.Go(func() error {
				secrets[i], errs[i] = c.newSecret(u.Name, *u.Credential)
				return nil
			})
		}
	}
	_ = hashers.Wait() // errs has the failures, in order
	for i, u := range users {
		if errs[i] != nil {
			return fmt.Errorf("%s: %w", u, errs[i])
		}
		into[u.Credential] = secrets[i]
	}
	return nil
}

func (d Definitions) check() error {
	return cmp.Or(
		each(d.Vhosts, Vhost.String, Vhost.check),
		each(d.VhostLimits, LimitsOf.String, func(l LimitsOf) error { return l.Limits.check(MaxConnections, MaxQueues) }),
		each(d.UserLimits, LimitsOf.String, func(l LimitsOf) error { return l.Limits.check(MaxConnections, MaxChannels) }),
		each(d.Grants, Grant.String, Grant.check),
		each(d.TopicGrants, TopicGrant.String, TopicGrant.check),
		each(d.Parameters, Parameter.String, Parameter.check),
		each(d.Policies, Policy.String, Policy.check),
		each(d.Shovels, Shovel.String, Shovel.check),
	)
}

func (v Vhost) check() error {
	if v.Metadata != nil && v.Metadata.QueueType != "" {
		if problem := oneOf(Classic, Quorum, Stream)(fieldtable.Text(v.Metadata.QueueType), nil); problem != "" {
			return refusal.New(refusal.Precondition, "invalid default_queue_type: %s", problem)
		}
	}
	return checkName("vhost", v.Name)
}
