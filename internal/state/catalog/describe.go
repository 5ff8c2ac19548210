package catalog

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/state/audit"
)

// A description says what a plan changes, for the audit trail and the event exchange. It compares each change with the present
// state, so that a tool which keeps setting what is already set leaves no entries. It never looks at a password's hash except
// to compare it, nor at the value of a parameter or a shovel, which may hold passwords.
type description struct {
	catalog  *Catalog
	plan     *plan
	signed   audit.Entry              // what all its entries have in common
	lost     map[*binding]bool        // those that have been told of; nil if nothing is announced
	metadata map[string]VhostMetadata // that the plan gives to vhosts
}

// describe adds to a plan its entries and its events. No lock but the mutation mutex may be held.
func (c *Catalog) describe(p *plan) {
	if c.options.Recorded == nil && c.options.Announce == nil {
		return
	}
	c.countDropped(p)
	d := description{catalog: c, plan: p, signed: c.sign(audit.Entry{}, p.by)}
	if c.options.Announce != nil {
		d.lost = map[*binding]bool{}
	}
	for _, ch := range p.durable {
		if ch, is := ch.(*describeVhost); is {
			if d.metadata == nil {
				d.metadata = map[string]VhostMetadata{}
			}
			d.metadata[ch.name] = ch.VhostMetadata
		}
	}
	c.read(func() {
		for _, changes := range [][]change{p.durable, p.local} {
			for _, ch := range changes {
				d.addTopology(ch)
				d.addAccess(ch)
				d.addSettings(ch)
			}
		}
	})
}

// countDropped finds how many messages go with queues that were not closed first, such as those of a vhost or a topic.
func (c *Catalog) countDropped(p *plan) {
	if p.messages == nil && len(p.dropped) > 0 && len(p.durable) > 0 && c.options.Recorded != nil {
		p.messages = c.options.CountMessages(p.dropped)
	}
}

// messagesIn returns nil unless each of the queues has been counted.
func (d description) messagesIn(queues ...*Queue) *int {
	sum := 0
	for _, q := range queues {
		n, counted := d.plan.messages[q]
		if !counted {
			return nil
		}
		sum += n
	}
	return &sum
}

func (d description) entry(kind audit.Kind, action, vhost, name string, details ...any) audit.Entry {
	e := d.signed
	e.Kind, e.Action, e.Vhost, e.Name, e.Details = kind, action, vhost, name, audit.Details(details...)
	return e
}

// wants says whether an entry has any use. It spares the making of one.
func (d description) wants(recorded bool) bool { return recorded || d.catalog.options.Announce != nil }

func (d description) add(recorded bool, e audit.Entry) {
	if recorded && d.catalog.options.Recorded != nil {
		d.plan.record(e, audit.Addition{})
	}
	if d.catalog.options.Announce != nil {
		d.plan.announced = append(d.plan.announced, e)
	}
}

func (d description) administer(action, vhost, name string, details ...any) {
	d.add(true, d.entry(audit.Administration, action, vhost, name, details...))
}

func (d description) vhost(name string) *vhost { return d.catalog.state.vhostOrEmpty(name) }

func (d description) addTopology(ch change) {
	switch ch := ch.(type) {
	case *addQueue:
		if q := ch.queue; d.wants(q.Durable) && !q.isRemnant() {
			d.add(q.Durable, d.entry(audit.Definitions, "queue.created", q.Vhost, q.Name,
				"type", q.Type(), "durable", q.Durable, "auto_delete", q.AutoDelete, "exclusive", q.IsExclusive(), "arguments", q.Arguments))
		}
	case *deleteQueue:
		if q := d.vhost(ch.vhost).queues[ch.name]; q != nil && !q.isRemnant() {
			d.deleteQueue(q, true)
		}
	case *addExchange:
		if recorded := ch.Durable && !strings.HasPrefix(ch.Name, ReservedPrefix); d.wants(recorded) {
			d.add(recorded, d.entry(audit.Definitions, "exchange.created", ch.vhost, ch.Name,
				"type", ch.Type, "durable", ch.Durable, "auto_delete", ch.AutoDelete, "internal", ch.Internal, "arguments", ch.Arguments))
		}
	case *deleteExchange:
		if x := d.vhost(ch.vhost).exchanges[ch.name]; x != nil {
			d.deleteExchange(x, true)
		}
	case *addBinding:
		if d.vhost(ch.vhost).findBinding(ch.Binding) == nil {
			d.changeBinding("binding.created", ch.vhost, ch.Binding, d.bindsDurably(ch.vhost, ch.Binding))
		}
	case *deleteBinding:
		if b := d.vhost(ch.vhost).findBinding(ch.Binding); b != nil {
			d.deleteBinding(ch.vhost, b, b.durable())
		}
	}
}

// bindsDurably takes an end that does not exist yet, and so comes with the same import, for durable.
func (d description) bindsDurably(vhost string, b Binding) bool {
	v := d.vhost(vhost)
	durable := func(x *exchange) bool { return x == nil || x.Durable }
	if b.ToExchange {
		return durable(v.exchanges[b.Source]) && durable(v.exchanges[b.Destination])
	}
	q := v.queues[b.Destination]
	return durable(v.exchanges[b.Source]) && (q == nil || q.Durable)
}

func (d description) changeBinding(action, vhost string, b Binding, recorded bool) {
	if !d.wants(recorded) {
		return
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	d.add(recorded, d.entry(audit.Definitions, action, vhost, b.Destination,
		"destination_kind", kind, "source_name", b.Source, "routing_key", b.Key, "arguments", b.Arguments))
}

// announceLost tells of bindings that go with one of their ends. The trail has only that end's deletion.
func (d description) announceLost(vhost string, bindings iter.Seq[*binding]) {
	if d.lost == nil {
		return
	}
	for b := range bindings {
		if !d.lost[b] {
			d.deleteBinding(vhost, b, false)
		}
	}
}

func (d description) deleteBinding(vhost string, b *binding, recorded bool) {
	if d.lost != nil {
		d.lost[b] = true
	}
	d.changeBinding("binding.deleted", vhost, b.spec(), recorded)
}

// deleteQueue records nothing of a queue that goes with its vhost, and so is not alone.
func (d description) deleteQueue(q *Queue, alone bool) {
	messages := d.messagesIn(q)
	kind := d.kindOfDeletion(messages)
	recorded := alone && (q.Durable || kind == audit.Messages && !q.IsExclusive())
	d.announceLost(q.Vhost, slices.Values(q.incoming))
	if d.wants(recorded) {
		e := d.entry(kind, "queue.deleted", q.Vhost, q.Name, "type", q.Type())
		e.Messages = messages
		d.add(recorded, e)
	}
}

func (d description) deleteExchange(x *exchange, alone bool) {
	d.announceLost(x.vhost, maps.Values(x.outgoing))
	d.announceLost(x.vhost, slices.Values(x.incoming))
	e := d.entry(audit.Definitions, "exchange.deleted", x.vhost, x.Name)
	if x.hidden != nil {
		e.Messages = d.messagesIn(x.hidden)
		e.Kind = d.kindOfDeletion(e.Messages)
	}
	d.add(alone && x.Durable, e)
}

// kindOfDeletion keeps the queues that expire, or are deleted empty, from pushing out the entries about lost messages.
func (d description) kindOfDeletion(messages *int) audit.Kind {
	if d.signed.Protocol != "" && messages != nil && *messages > 0 {
		return audit.Messages
	}
	return audit.Definitions
}

func (d description) deleteVhost(v *vhost) {
	if d.catalog.options.Announce != nil {
		for _, q := range v.queues {
			d.deleteQueue(q, false)
		}
		for _, x := range v.exchanges {
			d.deleteExchange(x, false)
		}
	}
	e := d.entry(audit.Administration, "vhost.deleted", v.name, v.name, "queues", len(v.queues))
	e.Messages = d.messagesIn(d.plan.dropped...)
	d.add(true, e)
}

func (d description) addAccess(ch change) {
	switch ch := ch.(type) {
	case *putUser:
		d.putUser(d.catalog.state.users[ch.name], &ch.user)
	case *deleteUser:
		d.administer("user.deleted", "", ch.name)
	case *limitUser:
		if old := cmp.Or(d.catalog.state.users[ch.Name], new(user)).limits; !maps.Equal(old, ch.Limits) {
			d.changeLimits("user", "", LimitsOf(*ch))
		}
	case *setPermissions:
		if old, p := d.vhost(ch.vhost).grants[ch.user], ch.permissions; old == nil || old.permissions != p {
			d.administer("permission.created", ch.vhost, ch.user, "configure", p.Configure, "write", p.Write, "read", p.Read)
		}
	case *clearPermissions:
		if d.vhost(ch.vhost).grants[ch.user] != nil {
			d.administer("permission.deleted", ch.vhost, ch.user)
		}
	case *setTopicPermissions:
		if old := d.vhost(ch.Vhost).topics[topicKey{ch.User, ch.Exchange}]; old == nil || old.Write != ch.Write || old.Read != ch.Read {
			d.administer("topic.permission.created", ch.Vhost, ch.User, "exchange", ch.Exchange, "write", ch.Write, "read", ch.Read)
		}
	case *clearTopicPermissions:
		for _, old := range d.vhost(ch.vhost).topics {
			if old.User == ch.user && (len(ch.exchanges) == 0 || slices.Contains(ch.exchanges, old.Exchange)) {
				d.administer("topic.permission.deleted", ch.vhost, ch.user, "exchange", old.Exchange)
			}
		}
	}
}

func (d description) putUser(old, u *user) {
	switch {
	case old == nil:
		d.administer("user.created", "", u.name)
	case old.hash != u.hash && u.hash == "":
		d.administer("user.password.cleared", "", u.name)
	case old.hash != u.hash:
		d.administer("user.password.changed", "", u.name)
	}
	if !slices.Equal(cmp.Or(old, new(user)).tags, u.tags) {
		d.administer("user.tags.set", "", u.name, "tags", u.tags)
	}
}

func (d description) changeLimits(of, vhost string, l LimitsOf) {
	var details []any
	for _, name := range slices.Sorted(maps.Keys(l.Limits)) {
		details = append(details, name, l.Limits[name])
	}
	if details == nil {
		d.administer(of+".limits.cleared", vhost, l.Name)
	} else {
		d.administer(of+".limits.set", vhost, l.Name, details...)
	}
}

func (d description) addSettings(ch change) {
	switch ch := ch.(type) {
	case *addVhost:
		d.putVhost("vhost.created", ch.name, d.metadata[ch.name])
	case *describeVhost:
		if old := d.catalog.state.vhosts[ch.name]; old != nil && CompareFields(old.metadata.attributes(), ch.attributes()) != nil {
			d.putVhost("vhost.updated", ch.name, ch.VhostMetadata)
		}
	case *deleteVhost:
		d.deleteVhost(d.vhost(ch.name))
	case *limitVhost:
		if !maps.Equal(d.vhost(ch.Name).limits, ch.Limits) {
			d.changeLimits("vhost", ch.Name, LimitsOf(*ch))
		}
	case *putPolicy:
		d.putPolicy(&ch.policy)
	case *deletePolicy:
		action := "policy.cleared"
		if ch.operator {
			action = "operator.policy.cleared"
		}
		d.administer(action, ch.vhost, ch.name)
	case *putParameter:
		if d.catalog.state.parameters[ch.name] != ch.value {
			d.administer("parameter.set", "", ch.name, "component", "global")
		}
	case *deleteParameter:
		d.administer("parameter.cleared", "", ch.name, "component", "global")
	case *putShovel:
		if s := &ch.shovel; d.vhost(s.Vhost).shovels[s.Name].Edition != s.Edition {
			d.administer("parameter.set", s.Vhost, s.Name, "component", "shovel")
		}
	case *deleteShovel:
		d.administer("parameter.cleared", ch.vhost, ch.name, "component", "shovel")
	}
}

func (d description) putVhost(action, name string, m VhostMetadata) {
	d.administer(action, name, name,
		"description", m.Description, "tags", m.Tags, "default_queue_type", m.QueueType, "protected_from_deletion", m.Protected)
}

func (d description) putPolicy(p *Policy) {
	old := d.vhost(p.Vhost).policies.named[policyName{p.Name, p.Operator}]
	if old != nil && CompareFields(old.attributes(), p.attributes()) == nil {
		return
	}
	d.administer("policy.set", p.Vhost, p.Name,
		"pattern", p.Pattern, "definition", p.Definition, "priority", p.Priority, "apply-to", p.ApplyTo, "operator", p.Operator)
}
