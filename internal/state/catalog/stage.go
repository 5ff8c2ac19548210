package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A stage plans a set of definitions. It sees the state as it will be once the entries before the present one have been
// applied. Its methods are called under the state lock.
type stage struct {
	plan    plan
	catalog *Catalog
	prepared
	warnings []func()
	replays  map[*Queue][]Binding // the new bindings that each history is to follow
	skipped  []apitypes.Change

	vhosts    map[string]*stagedVhost
	users     map[string]*user
	exchanges map[resource]ExchangeSpec
	queues    map[resource]*Queue
	counted   map[resource]bool // the new policies and shovels
}

type stagedVhost struct {
	current   *vhost // an empty one, if it is new
	queueType string
	protected bool
	limits    Limits
	queues    int
}

func newStage(c *Catalog, from prepared) *stage {
	return &stage{
		catalog: c, prepared: from, vhosts: map[string]*stagedVhost{}, users: map[string]*user{},
		exchanges: map[resource]ExchangeSpec{}, queues: map[resource]*Queue{}, counted: map[resource]bool{}, replays: map[*Queue][]Binding{},
	}
}

// add plans every section, even after a refusal, which is harmless, and returns the first refusal.
func (s *stage) add(d Definitions) error {
	for _, p := range d.Parameters {
		s.plan.add(true, &putParameter{p.Name, string(p.Value)})
	}
	return cmp.Or(
		each(d.Vhosts, Vhost.String, s.addVhost),
		each(d.Users, User.String, s.addUser),
		each(d.Vhosts, Vhost.String, s.addDefaults),
		each(d.VhostLimits, LimitsOf.String, s.limitVhost),
		each(d.UserLimits, LimitsOf.String, s.limitUser),
		each(d.Grants, Grant.String, s.addGrant),
		each(d.TopicGrants, TopicGrant.String, func(t TopicGrant) error { return s.grant(t.User, t.Vhost, &setTopicPermissions{t}) }),
		each(d.Policies, Policy.String, func(p Policy) error { return s.addPolicy(p, d.AtStart) }),
		each(d.Exchanges, describeExchange, s.addExchange),
		each(d.Queues, describeQueue, s.addQueue),
		each(d.Bindings, describeBinding, s.addBinding),
		each(d.Shovels, Shovel.String, s.addShovel),
		s.checkAdministrators(d),
	)
}

func (s *stage) checkAdministrators(d Definitions) error {
	if !d.KeepAdministrator || len(d.Users) == 0 {
		return nil
	}
	return s.catalog.state.checkAdministratorStays(s.users)
}

func (s *stage) vhost(name string) (*stagedVhost, error) {
	if s.vhosts[name] == nil {
		v := s.catalog.state.vhosts[name]
		if v == nil {
			return nil, noVhost(refusal.NotFound, name)
		}
		s.vhosts[name] = &stagedVhost{v, v.metadata.QueueType, v.metadata.Protected, v.limits, len(v.queues)}
	}
	return s.vhosts[name], nil
}

func (s *stage) user(name string) (*user, error) {
	if u := cmp.Or(s.users[name], s.catalog.state.users[name]); u != nil {
		return u, nil
	}
	return nil, noUser(refusal.NotFound, name)
}

func (s *stage) exchange(v *stagedVhost, r resource) (_ ExchangeSpec, found bool) {
	if x := v.current.exchanges[r.name]; x != nil {
		return x.ExchangeSpec, true
	}
	spec, found := s.exchanges[r]
	return spec, found
}

func (s *stage) queue(v *stagedVhost, r resource) *Queue {
	return cmp.Or(v.current.queues[r.name], s.queues[r])
}

func (s *stage) addVhost(given Vhost) error {
	if _, err := s.vhost(given.Name); err != nil {
		if err := s.catalog.allowVhost(&s.plan, given.Name); err != nil {
			return err
		}
		s.plan.addVhost(given.Name)
		s.vhosts[given.Name] = &stagedVhost{current: &vhost{name: given.Name}}
		for _, spec := range standardExchanges {
			s.exchanges[resource{"exchange", given.Name, spec.Name}] = spec
		}
	}
	s.addEventExchange(given.Name)
	if given.Metadata != nil {
		metadata := *given.Metadata
		metadata.Tags = slices.Clone(metadata.Tags)
		v := s.vhosts[given.Name]
		if given.KeepQueueType {
			metadata.QueueType = v.queueType
		}
		if given.InheritsQueueType && metadata.QueueType == s.catalog.DefaultQueueType() {
			metadata.QueueType = ""
		}
		if given.KeepProtection {
			metadata.Protected = v.protected
		}
		s.plan.add(true, &describeVhost{given.Name, metadata})
		v.queueType, v.protected = metadata.QueueType, metadata.Protected
	}
	return nil
}

func (s *stage) addEventExchange(vhost string) {
	subject := resource{"exchange", vhost, EventExchange.Name}
	if _, found := s.exchange(s.vhosts[vhost], subject); !found && vhost == s.catalog.options.EventVhost {
		s.exchanges[subject] = EventExchange
		s.plan.addExchange(vhost, EventExchange)
	}
}

func (s *stage) addUser(given User) error {
	u := user{name: given.Name, secret: secret{algorithm: SHA256}}
	switch old, err := s.user(given.Name); {
	case err == nil && given.Only == IfNew:
		return ErrUserExists
	case err == nil:
		u = *old
	case given.Only == IfKnown:
		return err
	}
	if given.Credential != nil {
		old := u.secret
		u.secret = s.secrets[given.Credential]
		if u.hash == old.hash { // an import of the same hash takes nothing away
			u.scramKeys = cmp.Or(old.scramKeys, u.scramKeys)
		}
	}
	if given.Tags != nil {
		u.tags = slices.Clone(given.Tags)
	}
	s.users[u.name] = &u
	s.plan.add(true, &putUser{u})
	if u.scramKeys != "" {
		s.plan.add(true, &putScramKeys{u.name, u.scramKeys})
	}
	return nil
}

func (s *stage) limitVhost(l LimitsOf) error {
	v, err := s.vhost(l.Name)
	if err == nil {
		v.limits = v.limits.updated(l.Limits)
		s.plan.add(true, &limitVhost{l.Name, v.limits})
	}
	return err
}

func (s *stage) limitUser(l LimitsOf) error {
	old, err := s.user(l.Name)
	if err == nil {
		u := *old
		u.limits, s.users[l.Name] = u.limits.updated(l.Limits), &u
		s.plan.add(true, &limitUser{l.Name, u.limits})
	}
	return err
}

func (s *stage) addGrant(g Grant) error {
	return s.grant(g.User, g.Vhost, &setPermissions{g.Vhost, g.User, g.Permissions})
}

func (s *stage) grant(user, vhost string, ch change) error {
	_, noUser := s.user(user)
	_, noVhost := s.vhost(vhost)
	s.plan.add(true, ch)
	return cmp.Or(noUser, noVhost)
}

func (s *stage) addPolicy(p Policy, atStart bool) error {
	v, err := s.vhost(p.Vhost)
	if err != nil {
		return err
	}
	old, kind := v.current.policies.named[policyName{p.Name, p.Operator}], countedPolicies
	if p.Operator {
		kind = countedOperatorPolicies
	}
	if err := s.countOnce(kind, p.Vhost, p.Name, old != nil); err != nil {
		return err
	}
	p.Definition, p.Reach = cloneTable(p.Definition), p.reachAfter(old, atStart)
	s.plan.add(true, &putPolicy{policy: p})
	s.plan.changedPolicies.add(p.Vhost, p.Name)
	return nil
}

// countOnce counts a policy or a shovel against its limit, unless it replaces another.
func (s *stage) countOnce(kind *countedKind, vhost, name string, exists bool) error {
	subject := resource{kind.name, vhost, name}
	if exists || s.counted[subject] {
		return nil
	}
	err := s.catalog.countNew(&s.plan, kind, vhost, name)
	s.counted[subject] = err == nil
	return err
}

func (s *stage) addExchange(x In[ExchangeSpec]) error {
	v, err := s.vhost(x.Vhost)
	if err != nil || x.Spec.Name == "" { // old exports list the default exchange
		return err
	}
	subject := exchangeOf(x)
	if old, found := s.exchange(v, subject); found {
		s.skipIfDiffers(subject, old.checkEquivalent(subject, x.Spec))
		return nil
	}
	if strings.HasPrefix(x.Spec.Name, ReservedPrefix) { // rabbitmqctl exports amq.rabbitmq.log, and RabbitMQ passes over it too
		s.warnings = append(s.warnings, func() {
			s.catalog.logger.Warn("an exchange was passed over, since its name is reserved", "vhost", x.Vhost, "exchange", x.Spec.Name)
		})
		return nil
	}
	if err := checkNewExchange(subject, x.Spec); err != nil {
		return err
	}
	if err := s.catalog.allowExchange(&s.plan, subject, x.Spec.Type); err != nil {
		return err
	}
	s.exchanges[subject] = x.Spec
	s.plan.addExchange(x.Vhost, x.Spec)
	s.warnings = append(s.warnings, func() { s.catalog.warnOfMisspellings(subject, x.Spec.Misspellings()) })
	return nil
}

func (s *stage) addQueue(given In[QueueSpec]) error {
	v, err := s.vhost(given.Vhost)
	if err != nil {
		return err
	}
	subject, spec := queueOf(given), given.Spec.withType(cmp.Or(v.queueType, s.catalog.options.QueueType))
	if old := s.queue(v, subject); old != nil {
		s.skipIfDiffers(subject, cmp.Or(old.checkEquivalent(spec), sameArgument(subject, ConfigsArgument, spec.Arguments, old.CurrentArguments())))
		return nil
	}
	// An export may have a server-named queue, so a reserved name is allowed here.
	q := newQueue(given.Vhost, spec)
	if err := checkNewQueue(subject, spec, false); err != nil {
		return err
	}
	// An export may also have a limit that was lowered after its queues were made. So a limit that comes with the queues does
	// not refuse them.
	if err := v.limits.checkQueues(q, v.queues); err != nil && v.current.limits.checkQueues(q, v.queues) != nil {
		return err
	}
	if err := s.catalog.allowQueue(&s.plan, q); err != nil {
		return err
	}
	s.queues[subject] = q
	v.queues++
	s.plan.addQueue(q)
	s.warnings = append(s.warnings, func() { s.catalog.warnOfMisspellings(subject, q.Misspellings()) })
	return nil
}

func (s *stage) skipIfDiffers(subject resource, difference error) {
	if difference != nil {
		s.skipped = append(s.skipped, apitypes.Change{
			Action: apitypes.Skip, Kind: subject.kind, Vhost: subject.vhost, Name: subject.name,
			Notes: []string{"It exists, and stays as it is, although the two differ: " + difference.Error() + "."},
		})
		s.warnings = append(s.warnings, func() {
			s.catalog.logger.Warn("a definition was passed over, since its object exists and differs", "difference", difference)
		})
	}
}

func (s *stage) addBinding(given In[Binding]) error {
	b := given.Spec
	v, err := s.vhost(given.Vhost)
	if err != nil {
		return err
	}
	if b.Source == "" && !b.ToExchange && b.Key == b.Destination {
		return nil // every queue has it, and some tools list it
	}
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return checkNotDefault("")
	}
	source, found := s.exchange(v, v.current.exchangeNamed(b.Source))
	if !found {
		return v.current.exchangeNamed(b.Source).notFound()
	}
	durable, err := s.destination(v, b)
	kind, _ := routing.TypeOf[destination](source.Type, source.Arguments)
	b.Arguments = cloneTable(b.Arguments)
	s.plan.add(source.Durable && durable, &addBinding{given.Vhost, b})
	if history := v.current.exchanges[b.Source].history(); history != nil && v.current.findBinding(b) == nil {
		s.replays[history] = append(s.replays[history], b)
	}
	var q *Queue
	if !b.ToExchange {
		q = s.queue(v, v.current.destinationOf(b))
	}
	return cmp.Or(err, checkLength("binding key", b.Key, maxName), kind.CheckBinding(b.Key, b.Arguments), checkDestination(source, b, q))
}

func (s *stage) destination(v *stagedVhost, b Binding) (durable bool, err error) {
	to := v.current.destinationOf(b)
	if x, found := s.exchange(v, to); b.ToExchange && found {
		return x.Durable, nil
	}
	switch q := s.queue(v, to); {
	case b.ToExchange || q == nil:
		return false, to.notFound()
	case q.owner != nil:
		return false, q.locked()
	default:
		return q.Durable, nil
	}
}
