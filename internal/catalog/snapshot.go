package catalog

import (
	"bytes"
	"slices"
)

// Snapshot returns a batch that rebuilds the durable state when applied to an empty catalog. Equal
// states give equal bytes. It does not wait for a commit in progress, so the Log may call it.
func (c *Catalog) Snapshot() []byte {
	var changes []change
	c.read(func() { changes = c.state.durable() })

	// A record begins with its kind, and a kind that adds something depends only on lower kinds.
	records := make([][]byte, len(changes))
	for i := range changes {
		records[i] = encode(changes[i : i+1])
	}
	slices.SortFunc(records, bytes.Compare)
	return slices.Concat(records...)
}

// durable lists the changes that make up the durable state, in no order.
func (s *state) durable() []change {
	changes := []change{&reserveQueueIDs{s.lastQueueID}}
	if s.seeded {
		changes = append(changes, new(markSeeded))
	}
	for _, u := range s.users {
		if changes = append(changes, &putUser{*u}); len(u.limits) > 0 {
			changes = append(changes, &limitUser{u.name, u.limits})
		}
	}
	for name, value := range s.parameters {
		changes = append(changes, &putParameter{name, value})
	}
	for _, v := range s.vhosts {
		changes = v.appendDurable(changes)
	}
	return changes
}

func (v *vhost) appendDurable(changes []change) []change {
	changes = append(changes, &addVhost{v.name}, &describeVhost{v.name, v.metadata}, &limitVhost{v.name, v.limits})
	for _, t := range v.topics {
		changes = append(changes, &setTopicPermissions{*t})
	}
	for _, p := range v.policies {
		changes = append(changes, &putPolicy{p.Policy})
	}
	for name, g := range v.grants {
		changes = append(changes, &setPermissions{v.name, name, g.permissions})
	}
	for _, q := range v.queues {
		if q.Durable {
			changes = append(changes, &addQueue{q})
		}
	}
	for _, x := range v.exchanges {
		if x.Durable {
			changes = append(changes, &addExchange{vhost: v.name, ExchangeSpec: x.ExchangeSpec, delayed: x.delayed})
		}
		for _, b := range x.outgoing {
			if b.durable() {
				changes = append(changes, &addBinding{v.name, b.spec()})
			}
		}
	}
	return changes
}
