package catalog

import "github.com/usagi-mq/usagi/internal/state/audit"

// plan is what one operation is going to change. Making a plan only reads the state.
type plan struct {
	durable, local  []change
	created         []*Queue // which get their ids when the plan is committed
	dropped         []*Queue
	changedPolicies policiesByVhost
	// maxQueueID, unless it is zero, is the highest id that the plan's new queue may get. With a higher one, so many queues have
	// been made since the plan that a limit may have been reached.
	maxQueueID uint64
	// room is how many more the ClusterLimits allow after this plan, of each kind that it adds and that has a limit.
	room map[*countedKind]int64

	by                  *Principal     // nil for the broker itself
	messages            map[*Queue]int // how many go with those that are dropped, where that is known
	recorded, announced []audit.Entry  // see describe.go

	// These two follow a cascade of auto-deletions through a state that has not changed yet.
	deleted map[*exchange]bool
	unbound map[*exchange]int // how many of its bindings an exchange loses
}

func (p *plan) add(durable bool, changes ...change) {
	if durable {
		p.durable = append(p.durable, changes...)
	} else {
		p.local = append(p.local, changes...)
	}
}

func (p *plan) empty() bool { return len(p.durable)+len(p.local) == 0 }

func (p *plan) addQueue(q *Queue) {
	p.add(q.Durable, &addQueue{q})
	p.created = append(p.created, q)
}

func (p *plan) addExchange(vhost string, spec ExchangeSpec) {
	spec.Arguments = cloneTable(spec.Arguments)
	ch := &addExchange{vhost: vhost, ExchangeSpec: spec, hidden: newHiddenQueue(vhost, spec)}
	if ch.hidden != nil {
		p.created = append(p.created, ch.hidden)
	}
	p.add(spec.Durable, ch)
}

func (p *plan) deleteQueue(q *Queue) {
	p.add(q.Durable, &deleteQueue{q.Vhost, q.Name})
	p.dropped = append(p.dropped, q)
	for _, b := range q.incoming {
		p.loseBinding(b.source)
	}
}

func (p *plan) deleteExchange(x *exchange) {
	if p.deleted == nil {
		p.deleted = map[*exchange]bool{}
	}
	p.deleted[x] = true
	p.add(x.Durable, &deleteExchange{x.vhost, x.Name})
	if x.hidden != nil {
		p.dropped = append(p.dropped, x.hidden)
	}
	for _, b := range x.incoming {
		p.loseBinding(b.source)
	}
}

// loseBinding deletes an auto-delete exchange along with the last binding that it is the source of.
func (p *plan) loseBinding(source *exchange) {
	if p.deleted[source] {
		return
	}
	if p.unbound == nil {
		p.unbound = map[*exchange]int{}
	}
	p.unbound[source]++
	if source.AutoDelete && p.unbound[source] == len(source.outgoing) {
		p.deleteExchange(source)
	}
}
