package catalog

import (
	"cmp"
	"maps"
	"slices"
)

// This file describes the changes that only an administrator or a policymaker can make.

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
	case old.scramKeys != u.scramKeys && u.cache.scramKeys.Load() == nil: // imported, so nothing shows that they are the password's
		d.administer("user.password.changed", "", u.name, "scram_keys", "added")
	}
	if !slices.Equal(cmp.Or(old, new(user)).tags, u.tags) {
		tags := slices.Clone(u.tags)
		if i := slices.Index(tags, administratorTag); i > 0 { // a long list is cut short
			tags[0], tags[i] = tags[i], tags[0]
		}
		d.administer("user.tags.set", "", u.name, "tags", tags)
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
			d.administer("parameter.set", s.Vhost, s.Name, append(d.catalog.options.DescribeShovel(s.Value), "component", "shovel")...)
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
