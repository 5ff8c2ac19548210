package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A Scope narrows a listing to one vhost or user, so that asking for one of thousands does not cost as much as listing them
// all. An empty field narrows nothing. Only the zero Scope includes the users themselves and the global parameters.
type Scope struct{ Vhost, User string }

// namesIn returns the map's names in order. If only is not empty, it returns no other name.
func namesIn[V any](m map[string]V, only string) []string {
	if _, found := m[only]; found {
		return []string{only}
	} else if only != "" {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// Administration returns the definitions in a scope, sorted, without exchanges, queues and bindings.
func (c *Catalog) Administration(scope Scope) (d Definitions) {
	c.read(func() { d = c.state.administration(scope) })
	return d
}

// Accounts returns the users and their limits: all of them, unless one is named.
func (c *Catalog) Accounts(only string) (d Definitions) {
	c.read(func() { d = c.state.accounts(only) })
	return d
}

// Export returns the definitions that would set up another node as this one is now. It leaves out the standard exchanges,
// exclusive queues and the cluster's id.
func (c *Catalog) Export() Definitions { return c.export(Scope{}) }

// ExportVhost is Export for what is in one vhost.
func (c *Catalog) ExportVhost(name string) Definitions { return c.export(Scope{Vhost: name}) }

func (c *Catalog) export(scope Scope) (d Definitions) {
	c.read(func() {
		d = c.state.administration(scope)
		for _, v := range d.Vhosts {
			c.state.vhosts[v.Name].exportTopology(&d)
		}
	})
	for i := range d.Vhosts {
		if v := &d.Vhosts[i]; v.Metadata.QueueType == "" {
			v.Metadata.QueueType, v.InheritsQueueType = c.DefaultQueueType(), true
		}
	}
	d.Parameters = slices.DeleteFunc(d.Parameters, func(p Parameter) bool { return p.Name == ClusterIDParameter })
	slices.SortFunc(d.Bindings, func(a, b In[Binding]) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), compareBindings(a.Spec, b.Spec))
	})
	return d
}

func (s *state) accounts(only string) (d Definitions) {
	for _, name := range namesIn(s.users, only) {
		u := s.users[name]
		d.Users = append(d.Users, u.public())
		if len(u.limits) > 0 {
			d.UserLimits = append(d.UserLimits, LimitsOf{u.name, u.limits})
		}
	}
	return d
}

func (s *state) administration(scope Scope) (d Definitions) {
	if scope == (Scope{}) {
		d = s.accounts("")
		for _, name := range slices.Sorted(maps.Keys(s.parameters)) {
			d.Parameters = append(d.Parameters, Parameter{name, json.RawMessage(s.parameters[name])})
		}
	}
	for _, name := range namesIn(s.vhosts, scope.Vhost) {
		v := s.vhosts[name]
		d.Vhosts = append(d.Vhosts, v.public())
		if len(v.limits) > 0 {
			d.VhostLimits = append(d.VhostLimits, LimitsOf{v.name, v.limits})
		}
		for _, name := range namesIn(v.grants, scope.User) {
			d.Grants = append(d.Grants, Grant{name, v.name, v.grants[name].permissions})
		}
		for _, t := range v.topics {
			if scope.User == "" || scope.User == t.User {
				d.TopicGrants = append(d.TopicGrants, *t)
			}
		}
		for _, p := range v.policies.named {
			d.Policies = append(d.Policies, p.Policy)
		}
		d.Shovels = append(d.Shovels, sortedValues(v.shovels)...)
	}
	slices.SortFunc(d.TopicGrants, func(a, b TopicGrant) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.User, b.User), strings.Compare(a.Exchange, b.Exchange))
	})
	slices.SortFunc(d.Policies, func(a, b Policy) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name), strings.Compare(a.kind(), b.kind()))
	})
	return d
}

func (v *vhost) exportTopology(d *Definitions) {
	for _, q := range sortedValues(v.queues) {
		if q.owner == nil {
			// The type is spelt out, or the other node's default would apply.
			arguments := q.CurrentArguments().With(queueTypeArgument, fieldtable.Text(q.Type()))
			d.Queues = append(d.Queues, In[QueueSpec]{v.name, QueueSpec{Name: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: arguments}})
		}
	}
	for _, x := range sortedValues(v.exchanges) {
		if !strings.HasPrefix(x.Name, ReservedPrefix) {
			d.Exchanges = append(d.Exchanges, In[ExchangeSpec]{v.name, x.ExchangeSpec})
		}
		for _, b := range x.outgoing {
			if q := b.Destination.queue; q == nil || q.owner == nil {
				d.Bindings = append(d.Bindings, In[Binding]{v.name, b.spec()})
			}
		}
	}
}
