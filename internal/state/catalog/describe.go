package catalog

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/state/audit"
)

// A description says what a plan changes, for the audit trail and the event exchange. It compares each change with the present
// state, so that a tool which keeps setting what is already set leaves no entries. It never looks at a password's hash except
// to compare it, nor at the value of a parameter, which may hold a password.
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
	uncounted := slices.DeleteFunc(slices.Clone(p.dropped), func(q *Queue) bool {
		_, counted := p.messages[q]
		return counted || len(p.durable) == 0 && !q.Hidden // a non-durable queue that ends with its connection or its node
	})
	if len(uncounted) > 0 && c.options.Recorded != nil {
		counts := c.options.CountMessages(uncounted)
		maps.Copy(counts, p.messages)
		p.messages = counts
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
