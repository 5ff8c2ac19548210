package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// This file describes the changes of a plan for a preview, by comparing each with the present state. The caller holds the
// state lock throughout.

// attributes are the settings of one object, by the names that they have in a file of definitions.
type attributes map[string]any

func (m attributes) withText(name, text string) attributes {
	if text != "" {
		m[name] = text
	}
	return m
}

func (m attributes) withFlag(name string, set bool) attributes {
	if set {
		m[name] = true
	}
	return m
}

func (m attributes) withTags(tags []string) attributes {
	if len(tags) > 0 {
		m["tags"] = slices.Sorted(slices.Values(tags))
	}
	return m
}

func (m attributes) withTable(table fieldtable.Table) attributes {
	for name, value := range table.All() {
		m[string(name)] = value
	}
	return m
}

func (s *state) effectsOf(p *plan) (effects []Effect) {
	changes := slices.Concat(p.durable, p.local)
	described := map[string]bool{}
	for _, ch := range changes {
		if ch, is := ch.(*describeVhost); is {
			described[ch.name] = true
		}
	}
	for _, ch := range changes {
		if ch, is := ch.(*addVhost); is && !described[ch.name] {
			effects = append(effects, replacement("vhost", "", ch.name, nil, attributes{})...)
		}
		effects = append(effects, s.effectsOfPut(ch)...)
		effects = append(effects, s.effectsOfDeletion(ch, p)...)
	}
	return effects
}

// replacement describes an object that is altered, or added if before is nil. It returns nil if nothing changes.
func replacement(kind, vhost, name string, before, after attributes) []Effect {
	change := apitypes.Change{Action: apitypes.Alter, Kind: kind, Vhost: vhost, Name: name, Fields: CompareFields(before, after)}
	if before == nil {
		change.Action = apitypes.Add
	} else if change.Fields == nil {
		return nil
	}
	return []Effect{{Change: change}}
}

// attributesOf returns nil for an object that does not exist.
func attributesOf[T any](thing *T, list func(*T) attributes) attributes {
	if thing == nil {
		return nil
	}
	return list(thing)
}

// vhostOrEmpty returns an empty vhost in place of one that does not exist, as when a plan has yet to add it.
func (s *state) vhostOrEmpty(name string) *vhost { return cmp.Or(s.vhosts[name], &vhost{name: name}) }

func (s *state) effectsOfPut(ch change) []Effect {
	switch ch := ch.(type) {
	case *describeVhost:
		return replacement("vhost", "", ch.name, attributesOf(s.vhosts[ch.name], func(v *vhost) attributes { return v.metadata.attributes() }), ch.attributes())
	case *limitVhost:
		return replacement("vhost limits", "", ch.Name, s.vhostOrEmpty(ch.Name).limits.attributes(), ch.Limits.attributes())
	case *limitUser:
		return replacement("user limits", "", ch.Name, cmp.Or(s.users[ch.Name], new(user)).limits.attributes(), ch.Limits.attributes())
	case *putUser:
		return ch.effects(s.users[ch.name])
	case *setPermissions:
		old := attributesOf(s.vhostOrEmpty(ch.vhost).grants[ch.user], func(g *grant) attributes { return g.permissions.attributes() })
		return replacement("permissions", ch.vhost, ch.user, old, ch.permissions.attributes())
	case *setTopicPermissions:
		old := attributesOf(s.vhostOrEmpty(ch.Vhost).topics[topicKey{ch.User, ch.Exchange}], (*TopicGrant).attributes)
		return replacement("topic permissions", ch.Vhost, ch.User+" on "+ch.Exchange, old, ch.attributes())
	case *putParameter:
		var old attributes
		if value, found := s.parameters[ch.name]; found {
			old = attributes{"value": json.RawMessage(value)}
		}
		return replacement("global parameter", "", ch.name, old, attributes{"value": json.RawMessage(ch.value)})
	case *putPolicy:
		p := &ch.policy
		old := attributesOf(s.vhostOrEmpty(p.Vhost).policies.named[policyName{p.Name, p.Operator}], func(old *policy) attributes { return old.attributes() })
		return replacement(p.kind(), p.Vhost, p.Name, old, p.attributes())
	case *addExchange:
		if strings.HasPrefix(ch.Name, ReservedPrefix) { // it comes with its vhost
			return nil
		}
		return replacement(apitypes.Exchange, ch.vhost, ch.Name, nil, attributes{"type": ch.Type, "durable": ch.Durable}.
			withFlag("auto_delete", ch.AutoDelete).withFlag("internal", ch.Internal).withTable(ch.Arguments))
	case *addQueue:
		q := ch.queue
		return replacement(apitypes.Queue, q.Vhost, q.Name, nil, attributes{"durable": q.Durable}.withFlag("auto_delete", q.AutoDelete).withTable(q.Arguments))
	case *addBinding:
		if s.vhostOrEmpty(ch.vhost).findBinding(ch.Binding) != nil {
			return nil
		}
		return replacement("binding", ch.vhost, ch.ends(), nil, ch.attributes())
	case *putShovel:
		return ch.shovel.effects(s.vhostOrEmpty(ch.shovel.Vhost))
	}
	return nil
}

func (m VhostMetadata) attributes() attributes {
	return attributes{}.withText("description", m.Description).withTags(m.Tags).withText("default_queue_type", m.QueueType).
		withFlag("protected_from_deletion", m.Protected)
}

func (l Limits) attributes() attributes {
	all := attributes{}
	for name, limit := range l {
		all[name] = limit
	}
	return all
}

func (p Permissions) attributes() attributes {
	return attributes{"configure": p.Configure, "write": p.Write, "read": p.Read}
}

func (t *TopicGrant) attributes() attributes { return attributes{"write": t.Write, "read": t.Read} }

func (p Policy) attributes() attributes {
	return attributes{"pattern": p.Pattern, "apply-to": p.ApplyTo, "priority": p.Priority}.withTable(p.Definition)
}

func (b Binding) attributes() attributes {
	return attributes{"routing_key": b.Key}.withTable(b.Arguments)
}

func (b Binding) ends() string { return b.Source + " → " + b.Destination }

// effects mentions a new password in a note, and shows no hash.
func (ch *putUser) effects(old *user) []Effect {
	tags := func(u *user) attributes { return attributes{}.withTags(u.tags) }
	change := apitypes.Change{Action: apitypes.Alter, Kind: apitypes.User, Name: ch.name, Fields: CompareFields(attributesOf(old, tags), tags(&ch.user))}
	switch {
	case old == nil && ch.hash == "":
		change.Action, change.Notes = apitypes.Add, []string{"The user has no password."}
	case old == nil:
		change.Action = apitypes.Add
	case old.hash != ch.hash && ch.hash == "":
		change.Notes = []string{"The password is cleared, so the user cannot log in with one."}
	case old.hash != ch.hash:
		change.Notes = []string{"The password is set anew."}
	case change.Fields == nil:
		return nil
	}
	return []Effect{{Change: change}}
}

// effects leaves out the shovel's value, which has passwords in it, and which the catalog does not interpret.
func (s *Shovel) effects(v *vhost) []Effect {
	change := apitypes.Change{Action: apitypes.Add, Kind: apitypes.Shovel, Vhost: s.Vhost, Name: s.Name}
	if old, found := v.shovels[s.Name]; found {
		if old.Edition == s.Edition {
			return nil
		}
		change.Action, change.Fields = apitypes.Alter, CompareFields(attributes{}.withText("defined by", old.Definer.Name), attributes{}.withText("defined by", s.Definer.Name))
		return []Effect{{Change: change, NewSource: old.Lineage != s.Lineage}}
	}
	return []Effect{{Change: change}}
}

func (s *state) effectsOfDeletion(ch change, p *plan) (effects []Effect) {
	deletion := func(kind, vhost, name string, holder *Queue, notes ...string) {
		effects = append(effects, Effect{Change: apitypes.Change{Action: apitypes.Remove, Kind: kind, Vhost: vhost, Name: name, Notes: notes}, Queue: holder})
	}
	switch ch := ch.(type) {
	case *deletePolicy:
		deletion(Policy{Operator: ch.operator}.kind(), ch.vhost, ch.name, nil)
	case *deleteUser:
		deletion(apitypes.User, "", ch.name, nil)
	case *clearPermissions:
		deletion("permissions", ch.vhost, ch.user, nil)
	case *deleteBinding:
		deletion("binding", ch.vhost, ch.ends(), nil)
	case *deleteQueue:
		deletion(apitypes.Queue, ch.vhost, ch.name, s.vhostOrEmpty(ch.vhost).queues[ch.name])
	case *deleteExchange:
		x := s.vhostOrEmpty(ch.vhost).exchanges[ch.name]
		switch {
		case x == nil:
		case p.unbound[x] > 0 && x.AutoDelete && p.unbound[x] == len(x.outgoing):
			deletion(apitypes.Exchange, ch.vhost, ch.name, x.hidden, "It is auto-delete, and loses its last binding. Whoever publishes to it afterwards loses their channel.")
		default:
			deletion(apitypes.Exchange, ch.vhost, ch.name, x.hidden)
		}
	case *deleteVhost:
		deletion("vhost", "", ch.name, nil)
		for _, q := range slices.SortedFunc(slices.Values(s.vhostOrEmpty(ch.name).appendQueues(nil)), byID) {
			if q.Hidden {
				deletion(apitypes.Exchange, q.Vhost, q.Name, q)
			} else {
				deletion(apitypes.Queue, q.Vhost, q.Name, q)
			}
		}
	}
	return effects
}

// emptied lists the exchanges that a plan leaves with no binding and no alternate exchange.
func (p *plan) emptied() (emptied []*exchange) {
	for x, lost := range p.unbound {
		if lost == len(x.outgoing) && !p.deleted[x] && x.alternate == "" {
			emptied = append(emptied, x)
		}
	}
	slices.SortFunc(emptied, byExchangeName)
	return emptied
}

// effectsOnDelayed describes the delaying exchanges that stay, but whose messages might have needed a binding that is deleted.
func (p *plan) effectsOnDelayed(emptied []*exchange) (effects []Effect) {
	upstream := map[*exchange]bool{}
	for x := range p.unbound {
		x.addUpstream(upstream)
	}
	for _, x := range slices.SortedFunc(maps.Keys(upstream), byExchangeName) {
		if x.delayQueue() == nil || p.deleted[x] {
			continue
		}
		loss, note := SomeLost, "A delayed message that has no other way to a queue is dropped when it falls due."
		if slices.Contains(emptied, x) {
			loss, note = AllLost, "It has no binding left, so its delayed messages are dropped when they fall due."
		}
		change := apitypes.Change{Action: apitypes.Affect, Kind: apitypes.Exchange, Vhost: x.vhost, Name: x.Name, Notes: []string{note}}
		effects = append(effects, Effect{Change: change, Queue: x.hidden, Loss: loss})
	}
	return effects
}

// addUpstream adds the exchange to a set, with all from which bindings lead to it. The caller holds the state lock.
func (x *exchange) addUpstream(found map[*exchange]bool) {
	if !found[x] {
		found[x] = true
		for _, b := range x.incoming {
			b.source.addUpstream(found)
		}
	}
}

func byExchangeName(a, b *exchange) int { return strings.Compare(a.Name, b.Name) }

// CompareFields lists the fields in which two objects differ, by name. Either may be nil.
func CompareFields[V any](before, after map[string]V) (fields []apitypes.Difference) {
	show := func(members map[string]V, name string) string {
		value, has := members[name]
		if !has {
			return ""
		}
		text, _ := termsafe.JSON(value) // every definition can be written as JSON
		return text
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if f := (apitypes.Difference{Name: name, Before: show(before, name), After: show(after, name)}); f.Before != f.After {
			fields = append(fields, f)
		}
	}
	return fields
}
