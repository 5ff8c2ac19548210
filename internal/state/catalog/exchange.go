package catalog

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

const alternateExchange = "alternate-exchange"

// ExchangeSpec is a request to declare an exchange.
type ExchangeSpec struct {
	Name, Type                             string
	Passive, Durable, AutoDelete, Internal bool
	Arguments                              fieldtable.Table
}

type exchange struct {
	ExchangeSpec
	id        uint64 // tells exchanges apart while a message is routed
	vhost     string
	kind      routing.Type[destination]
	alternate string // where unmatched messages go, if such an exchange exists at the time
	hidden    *Queue // see newHiddenQueue

	effective EffectivePolicy
	traffic   *ExchangeTraffic

	matcher  routing.Matcher[destination]
	outgoing map[bindingKey]*binding
	incoming []*binding

	partitions       []*Queue    // if the type is routing.Partitioned; see topic.go
	partitionsShared atomic.Bool // a Topic may point to the slice, so it must be copied before an element changes
}

// newHiddenQueue defines the queue in which an exchange keeps messages, or returns nil if its type keeps none.
func newHiddenQueue(vhost string, x ExchangeSpec) *Queue {
	switch x.Type {
	case routing.Delayed:
		return newDelayQueue(vhost, x)
	case routing.RecentHistory:
		return newHistoryQueue(vhost, x)
	}
	return nil
}

func newExchange(id uint64, ch *addExchange) *exchange {
	kind, _ := routing.TypeOf[destination](ch.Type, ch.Arguments)
	x := &exchange{
		ExchangeSpec: ch.ExchangeSpec, id: id, vhost: ch.vhost, kind: kind, hidden: ch.hidden, traffic: new(ExchangeTraffic),
		matcher: kind.New(), outgoing: map[bindingKey]*binding{},
	}
	x.setEffectivePolicy(ch.effective)
	return x
}

// setEffectivePolicy also works out the alternate exchange, where an argument wins over a policy. The caller holds the state
// lock for writing.
func (x *exchange) setEffectivePolicy(g EffectivePolicy) {
	value, given := x.Arguments.Get(alternateExchange)
	if !given {
		value, _ = g.Definition.Get(alternateExchange)
	}
	alternate, _ := value.Text()
	x.effective, x.alternate = g, string(alternate)
}

// DeclareExchange creates an exchange, or checks that the one of that name is equivalent. A passive
// declare only checks that there is one, and needs no permission.
func (a *Access) DeclareExchange(spec ExchangeSpec) error {
	spec.Name = withoutLineBreaks(spec.Name)
	if err := routing.CheckType(spec.Type); err != nil && !spec.Passive {
		return err
	}
	if err := checkNotDefault(spec.Name); err != nil {
		return err
	}
	subject := a.vhost.exchangeNamed(spec.Name)
	var existing *exchange
	a.catalog.read(func() { existing = a.vhost.exchanges[spec.Name] })
	if spec.Passive {
		if existing == nil {
			return subject.notFound()
		}
		return nil
	}
	if err := a.check(configure, subject); err != nil {
		return err
	}
	if existing != nil {
		return existing.checkEquivalent(subject, spec)
	}

	if err := cmp.Or(checkNewExchange(subject, spec), a.checkForwarding(subject, spec.Arguments, alternateExchange)); err != nil {
		return err
	}
	return a.createExchange(subject, spec)
}

func checkNewExchange(subject resource, spec ExchangeSpec) error {
	_, err := routing.TypeOf[destination](spec.Type, spec.Arguments)
	if spec.Type == routing.Partitioned && (!spec.Durable || spec.AutoDelete) {
		err = refusal.New(refusal.Precondition, "%s would be a topic, which is durable and not auto-delete", subject)
	}
	return cmp.Or(checkName(subject.kind, spec.Name), subject.checkNotReserved(), checkTarget(subject, spec.Arguments, alternateExchange), err)
}

func (a *Access) createExchange(subject resource, spec ExchangeSpec) error {
	var existing *exchange
	err := a.mutate(func(p *plan) error {
		existing = a.vhost.exchanges[spec.Name]
		if existing != nil {
			return existing.checkEquivalent(subject, spec)
		}
		p.addExchange(a.vhost.name, spec)
		return cmp.Or(a.checkVhost(), a.catalog.allowExchange(p, subject, spec.Type))
	})
	if err == nil && existing == nil {
		a.catalog.warnOfMisspellings(subject, spec.Misspellings())
	}
	return err
}

func (x ExchangeSpec) checkEquivalent(subject resource, spec ExchangeSpec) error {
	err := cmp.Or(
		sameProperty(subject, "type", spec.Type, x.Type),
		sameProperty(subject, "durable", spec.Durable, x.Durable),
		sameProperty(subject, "auto_delete", spec.AutoDelete, x.AutoDelete),
		sameProperty(subject, "internal", spec.Internal, x.Internal),
		sameArgument(subject, alternateExchange, spec.Arguments, x.Arguments),
	)
	if err == nil && x.Type == routing.Delayed {
		return sameArgument(subject, routing.DelayedType, spec.Arguments, x.Arguments)
	}
	return err
}

// checkTarget checks an argument that names an exchange for the subject to pass messages to.
func checkTarget(subject resource, arguments fieldtable.Table, name string) error {
	value, given := arguments.Get(name)
	if !given {
		return nil
	}
	_, isText := value.Text()
	switch problem := checkShortText(value, arguments); {
	case problem == "":
		return nil
	case !isText:
		return refusal.New(refusal.Precondition, "invalid type '%s' for arg '%s' in %s: %s", value.TypeName(), name, subject, problem)
	default:
		return invalidArgument(subject, name, problem)
	}
}

// checkForwarding checks an argument that names a dead-letter or alternate exchange. It acts like a binding, and so needs the
// same permissions.
func (a *Access) checkForwarding(subject resource, arguments fieldtable.Table, name string) error {
	value, _ := arguments.Get(name)
	target, given := value.Text()
	if !given {
		return nil
	}
	return cmp.Or(a.check(read, subject), a.check(write, a.vhost.exchangeNamed(string(target))))
}

// DeleteExchange deletes an exchange, if there is one, and its bindings. With ifUnused it refuses
// one that is the source of any.
func (a *Access) DeleteExchange(name string, ifUnused bool) error {
	return a.deleteExchange(name, ifUnused, a.mutate)
}

func (a *Access) deleteExchange(name string, ifUnused bool, run planRunner) error {
	name = withoutLineBreaks(name)
	subject := a.vhost.exchangeNamed(name)
	if err := checkNotDefault(name); err != nil {
		return err
	}
	if strings.HasPrefix(name, ReservedPrefix) {
		return refusal.New(refusal.Denied, "deletion of system %s not allowed", subject)
	}
	if err := a.check(configure, subject); err != nil {
		return err
	}
	return run(func(p *plan) error {
		x := a.vhost.exchanges[name]
		if x == nil {
			return nil
		}
		if ifUnused && len(x.outgoing) > 0 {
			return refusal.New(refusal.Precondition, "%s in use", subject)
		}
		p.deleteExchange(x)
		return nil
	})
}
