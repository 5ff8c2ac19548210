package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A Preview is a dry run. Its methods mirror those of Catalog and Access: they make the same plans, with the same refusals,
// but describe them rather than commit them.
type Preview struct {
	Effects []Effect
	Remarks []apitypes.Remark
	// AddsRoutes says that a message may then reach a queue which it cannot now.
	AddsRoutes bool

	catalog *Catalog
	// grants would replace those of their users. One that is cleared allows nothing.
	grants map[[2]string]*grant // by user and vhost
	// abandoned are the queues that have been given to AddAbandoned.
	abandoned map[*Queue]bool
	// byDefaultExchange caches the deadLetterSources of each vhost.
	byDefaultExchange map[string]map[string][]string
}

// An Effect is one change of a preview. The broker then counts the messages that it would lose.
type Effect struct {
	apitypes.Change
	// Queue, unless it is nil, holds the messages that are at risk, in the way that Loss says.
	Queue *Queue
	Loss  LossKind
	// Settings are the queue's new ones, if Loss is OverNewLimits.
	Settings *backlog.Settings
	// Arrivals are the messages that would come, if Loss is PushedOut.
	Arrivals Arrivals
	// NewSource says that a shovel would lose its position, and its own queue.
	NewSource bool
}

// A LossKind is the way in which a queue's messages may be lost.
type LossKind uint8

// The kinds of loss.
const (
	AllLost       LossKind = iota
	SomeLost               // which ones cannot be known
	OverNewLimits          // those past new limits
	PushedOut              // those that others push out
)

// Arrivals are messages that would come to a queue at once.
type Arrivals struct {
	Count int
	// From is where they are now, or nil if that is another broker, so that they cannot be counted.
	From *Queue
	// LostConsumers counts the queue's consumers that would be gone by then.
	LostConsumers int
}

// Preview begins a dry run.
func (c *Catalog) Preview() *Preview {
	return &Preview{catalog: c, grants: map[[2]string]*grant{}, abandoned: map[*Queue]bool{}, byDefaultExchange: map[string]map[string][]string{}}
}

// Define is the dry run of [Editor.Define].
func (v *Preview) Define(d Definitions) error {
	c := v.catalog
	from, err := c.validate(d)
	if err != nil {
		return err
	}
	s := newStage(c, from)
	c.read(func() { err = s.add(d) })
	if err != nil {
		return err
	}
	v.describe(&s.plan)
	v.Remarks = append(v.Remarks, remarksOnUsers(d.Users)...)
	for _, skipped := range s.skipped {
		v.Effects = append(v.Effects, Effect{Change: skipped})
	}
	return nil
}

// DeletePolicy is the dry run of [Editor.DeletePolicy].
func (v *Preview) DeletePolicy(vhost, name string, operator bool) error {
	return v.run(func(p *plan) error { return v.catalog.planDeletePolicy(p, vhost, name, operator) })
}

// DeleteVhost is the dry run of [Editor.DeleteVhost].
func (v *Preview) DeleteVhost(name string) error {
	return v.run(func(p *plan) error { return v.catalog.planDeleteVhost(p, name) })
}

// DeleteUsers is the dry run of [Editor.DeleteUsers].
func (v *Preview) DeleteUsers(names []string, keepAdministrator bool) error {
	return v.run(func(p *plan) error { return v.catalog.planDeleteUsers(p, names, keepAdministrator) })
}

// ClearPermissions is the dry run of [Editor.ClearPermissions].
func (v *Preview) ClearPermissions(user, vhost string) error {
	return v.run(func(p *plan) error { return v.catalog.planPermissions(p, user, vhost, &clearPermissions{vhost, user}) })
}

// ChangesPermissions reports whether any permissions would be set or cleared.
func (v *Preview) ChangesPermissions() bool { return len(v.grants) > 0 }

// RevokesRead says that a user's permissions would change, and not allow reading from a queue.
func (v *Preview) RevokesRead(user string, q *Queue) bool {
	next, g := v.grants[[2]string{user, q.Vhost}], permissionChecker{catalog: v.catalog, who: InternalUser(user)}
	return next != nil && !g.permits(next.patterns[read], read, q.resource())
}

// AddAbandoned adds a queue that would be deleted because its clients are closed, with a sentence that says so.
func (v *Preview) AddAbandoned(q *Queue, why string) {
	if v.abandoned[q] {
		return
	}
	v.abandoned[q] = true
	first := len(v.Effects)
	_ = v.run(func(p *plan) error { // which cannot fail
		if v.catalog.state.has(q) {
			p.deleteQueue(q)
		}
		return nil
	})
	for i := first; i < len(v.Effects); i++ {
		if e := &v.Effects[i]; e.Queue == q {
			e.Notes = append(e.Notes, why)
		}
	}
}

// Undeclared returns a queue as it would be if it were declared now, for AddArrivals.
func (v *Preview) Undeclared(vhost, name string, arguments fieldtable.Table) *Queue {
	found, _ := v.catalog.Vhost(vhost)
	spec := QueueSpec{Name: name, Durable: true, Arguments: arguments}
	q := newQueue(vhost, spec.withType(cmp.Or(cmp.Or(found.Metadata, new(VhostMetadata)).QueueType, v.catalog.options.QueueType)))
	v.catalog.applyPoliciesTo(q)
	return q
}

// AddArrivals adds messages that would come to a queue. They show as a change only if the queue has no room for them.
func (v *Preview) AddArrivals(q *Queue, arrivals Arrivals) {
	v.Effects = append(v.Effects, Effect{Change: apitypes.Change{Action: apitypes.Affect}, Queue: q, Loss: PushedOut, Arrivals: arrivals})
}

// DeleteExchange is the dry run of [Access.DeleteExchange].
func (v *Preview) DeleteExchange(by *Access, name string, ifUnused bool) error {
	return by.deleteExchange(name, ifUnused, v.run)
}

// Unbind is the dry run of [Access.Unbind].
func (v *Preview) Unbind(by *Access, b Binding) error { return by.unbind(b, v.run) }

// DeleteQueue is the dry run of [Access.DeleteQueue].
func (v *Preview) DeleteQueue(by *Access, name string) error {
	q, err := by.queueToDelete(name)
	if q == nil {
		return err
	}
	return v.run(func(p *plan) error {
		p.deleteQueue(q)
		return nil
	})
}

// run is the dry run of mutate.
func (v *Preview) run(prepare func(*plan) error) error {
	p, err := v.catalog.plan(prepare)
	if err == nil {
		v.describe(p)
	}
	return err
}

func (v *Preview) describe(p *plan) {
	c := v.catalog
	for _, ch := range p.durable {
		switch ch := ch.(type) {
		case *setPermissions:
			v.grants[[2]string{ch.user, ch.vhost}] = newGrant(ch.permissions)
		case *clearPermissions:
			v.grants[[2]string{ch.user, ch.vhost}] = newGrant(Permissions{})
		}
	}
	var emptied []*exchange
	c.read(func() {
		v.Effects = append(v.Effects, c.state.effectsOf(p)...)
		emptied = p.emptied()
		v.Effects = append(v.Effects, p.effectsOnDelayed(emptied)...)
	})
	for _, x := range slices.SortedFunc(maps.Keys(p.deleted), byExchangeName) {
		v.addDependents(x, "is deleted")
	}
	for _, x := range emptied {
		v.addDependents(x, "has no binding left")
	}
	v.addDeadLetterSources(p)
	forecasts := c.forecastExisting(p)
	v.addGoverned(p, forecasts)
	v.Remarks = append(v.Remarks, c.remarksOn(p, forecasts)...)
}
