package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A Dependent is a queue that has some exchange as its dead-letter exchange, or an exchange that has it as
// its alternate.
type Dependent struct {
	Name       string
	IsExchange bool
	// Policy names the policy that sets this, or is empty if an argument does.
	Policy string
	// Key is a queue's dead-letter routing key, if it has one.
	Key string
}

// DependentsOf lists the dependents of an exchange, which need not exist: the exchanges and then the queues, by name.
func (c *Catalog) DependentsOf(vhostName, name string) []Dependent {
	var exchanges, queues []Dependent
	c.inVhost(vhostName, func(v *vhost) {
		for _, x := range v.exchanges {
			if x.alternate == name && name != "" {
				exchanges = append(exchanges, Dependent{x.Name, true, x.effective.policyUnless(x.Arguments, alternateExchange), ""})
			}
		}
		for _, q := range v.queues {
			if to := q.Settings().DeadLetter; to != nil && to.Exchange == name {
				queues = append(queues, Dependent{q.Name, false, q.EffectivePolicy().policyUnless(q.Arguments, deadLetterExchange), to.Key})
			}
		}
	})
	byName := func(a, b Dependent) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(exchanges, byName)
	slices.SortFunc(queues, byName)
	return append(exchanges, queues...)
}

// policyUnless names the policy that a setting comes from, unless there is an argument for it.
func (g EffectivePolicy) policyUnless(arguments fieldtable.Table, argument string) string {
	if _, given := arguments.Get(argument); given {
		return ""
	}
	return cmp.Or(g.Policy, g.OperatorPolicy)
}
