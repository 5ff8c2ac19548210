package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/wire"
)

// Administration gives all definitions but the exchanges, queues and bindings, sorted.
func (c *Catalog) Administration() (d Definitions) {
	c.read(func() { d = c.state.administration() })
	return d
}

// Export gives the definitions that would set up another node as this one is now. It leaves out
// what every vhost has, and exclusive queues.
func (c *Catalog) Export() (d Definitions) {
	c.read(func() {
		d = c.state.administration()
		for _, v := range sortedValues(c.state.vhosts) {
			v.exportTopology(&d)
		}
	})
	slices.SortFunc(d.Bindings, func(a, b In[Binding]) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), compareBindings(a.Spec, b.Spec))
	})
	return d
}

func (s *state) administration() (d Definitions) {
	for _, u := range sortedValues(s.users) {
		if d.Users = append(d.Users, u.public()); len(u.limits) > 0 {
			d.UserLimits = append(d.UserLimits, LimitsOf{u.name, u.limits})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.parameters)) {
		d.Parameters = append(d.Parameters, Parameter{name, json.RawMessage(s.parameters[name])})
	}
	for _, v := range sortedValues(s.vhosts) {
		if d.Vhosts = append(d.Vhosts, v.public()); len(v.limits) > 0 {
			d.VhostLimits = append(d.VhostLimits, LimitsOf{v.name, v.limits})
		}
		for _, name := range slices.Sorted(maps.Keys(v.grants)) {
			d.Grants = append(d.Grants, Grant{name, v.name, v.grants[name].permissions})
		}
		for _, t := range v.topics {
			d.TopicGrants = append(d.TopicGrants, *t)
		}
		for _, p := range v.policies {
			d.Policies = append(d.Policies, p.Policy)
		}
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
			arguments := q.Arguments.With(queueTypeArgument, wire.Text(q.Type()))
			d.Queues = append(d.Queues, In[QueueSpec]{v.name, QueueSpec{Name: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: arguments}})
		}
	}
	for _, x := range sortedValues(v.exchanges) {
		if !strings.HasPrefix(x.Name, reservedPrefix) {
			d.Exchanges = append(d.Exchanges, In[ExchangeSpec]{v.name, x.ExchangeSpec})
		}
		for _, b := range x.outgoing {
			if q := b.Destination.queue; q == nil || q.owner == nil {
				d.Bindings = append(d.Bindings, In[Binding]{v.name, b.spec()})
			}
		}
	}
}
