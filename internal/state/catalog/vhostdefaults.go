package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// VhostDefaults are what a vhost is given in the change that creates it. The vhost's name is filled in then.
type VhostDefaults struct {
	// Users are added unless they exist, and either way get their permissions.
	Users    []ForVhosts[DefaultUser]
	Policies []ForVhosts[Policy]
	// Of the Limits, only the first that match count.
	Limits []ForVhosts[Limits]
}

// ForVhosts pairs a default with a pattern for the names of the vhosts that get it.
type ForVhosts[T any] struct {
	Pattern string
	Default T
}

// DefaultUser is a user with permissions in new vhosts.
type DefaultUser struct {
	Name, Password string
	Tags           []string
	Permissions    Permissions
}

// hashDefaultPasswords returns a function for each default user, which runs the slow hash when it is first needed.
func (c *Catalog) hashDefaultPasswords() map[string]func() (secret, error) {
	secrets := map[string]func() (secret, error){}
	for _, u := range c.options.VhostDefaults.Users {
		secrets[u.Default.Name] = sync.OnceValues(func() (secret, error) { return c.newSecret(u.Default.Name, Credential{Password: u.Default.Password}) })
	}
	return secrets
}

func defaultsMatching[T any](all []ForVhosts[T], vhost string) (chosen []T, _ error) {
	for _, d := range all {
		matches, err := newPattern(d.Pattern).matches(vhost)
		if err != nil {
			return nil, fmt.Errorf("the pattern '%s' of a default for new vhosts: %w", d.Pattern, err)
		}
		if matches {
			chosen = append(chosen, d.Default)
		}
	}
	return chosen, nil
}

// prepareDefaults works out what a vhost gets if it turns out to be new. That is slow, so the caller holds no state lock.
func (c *Catalog) prepareDefaults(vhost string, into *prepared) error {
	all := &c.options.VhostDefaults
	users, usersErr := defaultsMatching(all.Users, vhost)
	policies, policiesErr := defaultsMatching(all.Policies, vhost)
	limits, limitsErr := defaultsMatching(all.Limits, vhost)
	if err := cmp.Or(usersErr, policiesErr, limitsErr); err != nil || len(users)+len(policies)+len(limits) == 0 {
		return err
	}
	var d Definitions
	for _, u := range users {
		hashed, err := c.defaultSecrets[u.Name]()
		if err := cmp.Or(err, checkName("default user", u.Name)); err != nil {
			return err
		}
		credential := new(Credential)
		into.secrets[credential] = hashed
		d.Users = append(d.Users, User{Name: u.Name, Tags: u.Tags, Credential: credential})
		d.Grants = append(d.Grants, Grant{u.Name, vhost, u.Permissions})
	}
	for _, p := range policies {
		p.Vhost = vhost
		d.Policies = append(d.Policies, p)
	}
	if len(limits) > 0 {
		d.VhostLimits = []LimitsOf{{vhost, limits[0]}}
	}
	into.defaults[vhost] = d
	return d.check()
}

// addDefaults comes after an import's users and before the rest of it, so that what the import itself defines wins.
func (s *stage) addDefaults(v Vhost) error {
	d := s.defaults[v.Name]
	if s.catalog.state.vhosts[v.Name] != nil {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(d.Users), func(u User) bool {
		_, err := s.user(u.Name)
		return err == nil
	})
	return cmp.Or(
		each(missing, User.String, s.addUser),
		each(d.Grants, Grant.String, s.addGrant),
		each(d.VhostLimits, LimitsOf.String, s.limitVhost),
		each(d.Policies, Policy.String, func(p Policy) error { return s.addPolicy(p, false) }),
	)
}
