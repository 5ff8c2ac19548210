package catalog

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Snapshot returns a batch that rebuilds the logged state when applied to an empty catalog. Equal
// states give equal bytes. It does not wait for a commit in progress, so the Log may call it.
func (c *Catalog) Snapshot() []byte {
	changes := c.loggedChanges()
	records := make([][]byte, len(changes))
	for i := range changes {
		records[i] = encode(changes[i : i+1])
	}
	// A record begins with its kind, and a kind that adds something depends only on those of lower rank.
	rank := func(r []byte) record.Kind { return cmp.Or(ranks[record.Kind(r[0])], record.Kind(r[0])) }
	slices.SortFunc(records, func(a, b []byte) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), bytes.Compare(a, b)) })
	return slices.Concat(records...)
}

// ranks has the kinds that do not sort by their own number. A stamp must come last.
var ranks = map[record.Kind]record.Kind{26: 11, 27: 9, 29: 22, 32: 25, 33: 20, 35: 1, 36: 25, 37: 6, 38: 1, 39: 23, 40: 25}

// Replace brings a node's catalog to another node's snapshot. What both have stays the same object, so
// its clients notice nothing.
func (c *Catalog) Replace(snapshot []byte) error {
	wanted, err := decode(snapshot)
	if err != nil {
		return err
	}
	key := func(ch change) string { return string(encode([]change{ch})) }
	old := map[string]change{}
	for _, ch := range c.loggedChanges() {
		old[key(ch)] = ch
	}
	mark, additions := new(stamp), wanted[:0]
	for _, ch := range wanted {
		_, had := old[key(ch)]
		delete(old, key(ch))
		switch ch := ch.(type) {
		case *stamp:
			mark = ch
		case *addQueue, *addExchange:
			if !had {
				additions = append(additions, ch)
			}
		default: // added again, since a deletion may have removed it
			additions = append(additions, ch)
		}
	}
	changes := []change{mark}
	for _, ch := range old {
		if undo := inverse(ch); undo != nil {
			changes = append(changes, undo)
		}
	}
	c.applyWithEffects(append(changes, additions...), mark.revision)
	return nil
}

// inverse returns the change that undoes another, or nil if a later record of the same kind replaces it anyway.
func inverse(ch change) change {
	switch ch := ch.(type) {
	case *addVhost:
		return &deleteVhost{ch.name}
	case *putUser:
		return &deleteUser{ch.name}
	case *limitUser:
		return &limitUser{Name: ch.Name}
	case *setPermissions:
		return &clearPermissions{ch.vhost, ch.user}
	case *setTopicPermissions:
		return &clearTopicPermissions{ch.Vhost, ch.User, []string{ch.Exchange}}
	case *addExchange:
		return &deleteExchange{ch.vhost, ch.Name}
	case *addQueue:
		return &deleteQueue{ch.queue.Vhost, ch.queue.Name}
	case *addBinding:
		return (*deleteBinding)(ch)
	case *putPolicy:
		return &deletePolicy{ch.policy.Vhost, ch.policy.Name, ch.policy.Operator}
	case *putParameter:
		return &deleteParameter{ch.name}
	case *putShovel:
		return &deleteShovel{ch.shovel.Vhost, ch.shovel.Name}
	}
	return nil
}

// loggedChanges lists, in no order, the changes that would rebuild the logged state.
func (c *Catalog) loggedChanges() (changes []change) {
	c.read(func() {
		s := &c.state
		changes = []change{&reserveQueueIDs{s.lastQueueID}}
		if s.seeded {
			changes = append(changes, new(markSeeded))
		}
		if s.scramDecoyKey != "" {
			changes = append(changes, &enableScram{s.scramDecoyKey})
		}
		if s.trail.LastID > 0 {
			changes = append(changes, &putAuditTrail{s.trail.Clone()})
		}
		if s.revision > 0 {
			changes = append(changes, &stamp{revision: s.revision}, &putLayout{string(s.layout)})
		}
		for _, u := range s.users {
			changes = append(changes, &putUser{*u})
			if u.scramKeys != "" {
				changes = append(changes, &putScramKeys{u.name, u.scramKeys})
			}
			if len(u.limits) > 0 {
				changes = append(changes, &limitUser{u.name, u.limits})
			}
		}
		for name, value := range s.parameters {
			changes = append(changes, &putParameter{name, value})
		}
		for _, v := range s.vhosts {
			changes = v.appendLogged(changes, c.options.Cluster != nil)
		}
	})
	return changes
}

func (v *vhost) appendLogged(changes []change, all bool) []change {
	changes = append(changes, &addVhost{v.name}, &describeVhost{v.name, v.metadata}, &limitVhost{v.name, v.limits})
	for _, t := range v.topics {
		changes = append(changes, &setTopicPermissions{*t})
	}
	for _, p := range v.policies.named {
		changes = append(changes, &putPolicy{policy: p.Policy})
	}
	for _, s := range v.shovels {
		changes = append(changes, &putShovel{s})
		if advance := s.partitionsSince(nil); advance != nil {
			changes = append(changes, advance)
		}
	}
	for name, g := range v.grants {
		changes = append(changes, &setPermissions{v.name, name, g.permissions})
	}
	for _, q := range v.appendQueues(nil) {
		if !q.Hidden && (all || q.Durable) {
			changes = append(changes, &addQueue{q})
		}
		if past := q.loggedPastTTLs(); past != nil && (all || q.Durable) {
			changes = append(changes, &setPastTTLs{q.Vhost, q.Name, q.ID, past})
		}
		if configs := q.alteredConfigs.Load(); configs != nil {
			changes = append(changes, &setConfigs{vhost: q.Vhost, name: q.Name, id: q.ID, configs: *configs})
		}
		if p := q.placement.Load(); p != nil {
			changes = append(changes, placementOf(q, *p))
		}
	}
	for _, x := range v.exchanges {
		if all || x.Durable {
			changes = append(changes, &addExchange{vhost: v.name, ExchangeSpec: x.ExchangeSpec, hidden: x.hidden})
		}
		for _, b := range x.outgoing {
			if all || b.durable() {
				changes = append(changes, &addBinding{v.name, b.spec()})
			}
		}
	}
	return changes
}
