package catalog

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// ClusterLimits bound what may be defined in all vhosts together. They are settings of the node that plans a change, and are
// not stored.
type ClusterLimits struct {
	// Most has the highest number of each kind of object that has a limit: vhost, queue, exchange, shovel, policy and
	// operator_policy.
	Most Limits
	// DisabledTypes are the types of queue and of exchange that cannot be declared.
	DisabledTypes []string
}

// A countedKind is a kind of object that ClusterLimits can bound.
type countedKind struct {
	name string
	in   func(*vhost) int
	// refusal has verbs for the object's name, its vhost and the limit. The words are RabbitMQ's, where it has any.
	refusal string
}

var (
	countedVhosts = &countedKind{"vhost", func(*vhost) int { return 1 },
		"cannot create vhost '%[1]s': vhost limit of %[3]d is reached"}
	countedQueues = &countedKind{"queue", func(v *vhost) int { return len(v.queues) },
		"cannot declare queue '%[1]s': queue limit in cluster (%[3]d) is reached"}
	countedExchanges = &countedKind{"exchange", func(v *vhost) int { return len(v.exchanges) + 1 }, // with the default one
		"cannot declare exchange '%s' in vhost '%s': exchange limit of %d is reached"}
	countedShovels = &countedKind{"shovel", func(v *vhost) int { return len(v.shovels) },
		"cannot add shovel '%s' in vhost '%s': component shovel is limited to %d"}
	countedPolicies = &countedKind{"policy", func(v *vhost) int { return v.policies.count(false) },
		"cannot add policy '%s' in vhost '%s': component policy is limited to %d"}
	countedOperatorPolicies = &countedKind{"operator_policy", func(v *vhost) int { return v.policies.count(true) },
		"cannot add operator policy '%s' in vhost '%s': component operator_policy is limited to %d"}
)

// countNew counts an object that a plan adds against its kind's limit, or refuses it. The caller holds the state lock.
func (c *Catalog) countNew(p *plan, kind *countedKind, vhost, name string) error {
	limit, bounded := c.options.Limits.Most[kind.name]
	if !bounded {
		return nil
	}
	room, known := p.room[kind]
	if !known {
		room = limit
		for _, v := range c.state.vhosts {
			room -= int64(kind.in(v))
		}
	}
	if room <= 0 {
		return refusal.New(refusal.Precondition, "%s", fmt.Sprintf(kind.refusal, name, vhost, limit))
	}
	if p.room == nil {
		p.room = map[*countedKind]int64{}
	}
	p.room[kind] = room - 1
	return nil
}

func (c *Catalog) checkTypeEnabled(subject resource, name string) error {
	if slices.Contains(c.options.Limits.DisabledTypes, name) {
		return refusal.New(refusal.Precondition, "cannot declare %s: the type %s is disabled by configuration", subject, name)
	}
	return nil
}

// allowQueue checks a queue that a plan is to add against the ClusterLimits.
func (c *Catalog) allowQueue(p *plan, q *Queue) error {
	if err := c.checkTypeEnabled(q.resource(), q.Type()); err != nil {
		return err
	}
	return c.countNew(p, countedQueues, q.Vhost, q.Name)
}

// allowExchange is allowQueue for an exchange.
func (c *Catalog) allowExchange(p *plan, subject resource, kind string) error {
	if err := c.checkTypeEnabled(subject, kind); err != nil {
		return err
	}
	return c.countNew(p, countedExchanges, subject.vhost, subject.name)
}

// allowVhost is allowQueue for a vhost, with the exchanges that it comes with.
func (c *Catalog) allowVhost(p *plan, name string) error {
	if err := c.countNew(p, countedVhosts, name, name); err != nil {
		return err
	}
	for _, spec := range standardExchanges {
		if err := c.countNew(p, countedExchanges, name, spec.Name); err != nil {
			return err
		}
	}
	return c.countNew(p, countedExchanges, name, DefaultExchangeAlias)
}
