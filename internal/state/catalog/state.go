package catalog

import (
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// state is all the definitions, durable or not. Only the changes' apply methods, all in this file, change it.
//
// They cannot fail, so that a batch is never half applied: a change whose subject is missing, or that adds what is already
// there, does nothing. A durable object replaces a non-durable one of the same name, so that the outcome is the same as in a
// replay, which has no non-durable objects.
type state struct {
	vhosts         map[string]*vhost
	users          map[string]*user
	parameters     map[string]string
	trail          audit.Trail
	scramDecoyKey  string // empty until SCRAM is enabled
	seeded         bool
	lastQueueID    uint64 // the highest that a logged queue ever had
	lastLocalID    uint64 // the highest that any other has had; not durable
	lastExchangeID uint64 // not durable
	revision       uint64 // this and layout are only in a cluster
	layout         []byte
}

func (*markSeeded) apply(s *state) { s.seeded = true }

func (ch *stamp) apply(s *state) { s.revision = ch.revision }

func (ch *putLayout) apply(s *state) { s.layout = []byte(ch.layout) }

func (ch *addAuditEntry) apply(s *state) { s.trail.Add(ch.Addition) }

func (ch *putAuditTrail) apply(s *state) { s.trail = ch.Clone() }

func (ch *reserveQueueIDs) apply(s *state) { s.lastQueueID = max(s.lastQueueID, ch.last) }

func (ch *addVhost) apply(s *state) {
	if s.vhosts[ch.name] == nil {
		s.vhosts[ch.name] = &vhost{
			name:      ch.name,
			exchanges: map[string]*exchange{},
			queues:    map[string]*Queue{},
			streams:   map[uint64]*Queue{},
			grants:    map[string]*grant{},
			topics:    map[topicKey]*TopicGrant{},
			shovels:   map[string]Shovel{},
		}
	}
}

func (ch *deleteVhost) apply(s *state) {
	v := s.vhosts[ch.name]
	if v == nil {
		return
	}
	for _, q := range v.queues {
		v.removeQueue(q)
	}
	// Its clients still point to it, and must find nothing there.
	v.exchanges, v.queues, v.grants, v.topics = nil, nil, nil, nil
	delete(s.vhosts, ch.name)
}

func (ch *describeVhost) apply(s *state) {
	if v := s.vhosts[ch.name]; v != nil {
		v.metadata = ch.VhostMetadata
	}
}

func (ch *limitVhost) apply(s *state) {
	if v := s.vhosts[ch.Name]; v != nil {
		v.limits = ch.Limits
	}
}

func (ch *putUser) apply(s *state) {
	u := ch.user
	u.scramKeys = "" // they follow in a change of their own
	if old := s.users[u.name]; old != nil {
		u.limits = old.limits
	}
	if u.cache == nil {
		u.cache = new(loginCache)
	}
	s.users[u.name] = &u
}

func (ch *putScramKeys) apply(s *state) {
	if old := s.users[ch.name]; old != nil {
		u := *old
		u.scramKeys, s.users[ch.name] = ch.keys, &u
	}
}

func (ch *enableScram) apply(s *state) { s.scramDecoyKey = ch.decoyKey }

func (ch *limitUser) apply(s *state) {
	if old := s.users[ch.Name]; old != nil {
		u := *old
		u.limits, s.users[ch.Name] = ch.Limits, &u
	}
}

func (ch *deleteUser) apply(s *state) {
	delete(s.users, ch.name)
	for _, v := range s.vhosts {
		delete(v.grants, ch.name)
		v.clearTopics(ch.name)
		for name, shovel := range v.shovels {
			if shovel.Definer.Name == ch.name {
				shovel.Definer.Exists = false
				v.shovels[name] = shovel
			}
		}
	}
}

func (ch *setPermissions) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil && s.users[ch.user] != nil {
		v.grants[ch.user] = newGrant(ch.permissions)
	}
}

func (ch *clearPermissions) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil {
		delete(v.grants, ch.user)
	}
}

func (ch *setTopicPermissions) apply(s *state) {
	if v := s.vhosts[ch.Vhost]; v != nil && s.users[ch.User] != nil {
		v.topics[topicKey{ch.User, ch.Exchange}] = &ch.TopicGrant
	}
}

func (ch *clearTopicPermissions) apply(s *state) {
	v := s.vhosts[ch.vhost]
	if v == nil {
		return
	}
	if len(ch.exchanges) == 0 {
		v.clearTopics(ch.user)
	}
	for _, exchange := range ch.exchanges {
		delete(v.topics, topicKey{ch.user, exchange})
	}
}

func (ch *putPolicy) apply(s *state) {
	if v := s.vhosts[ch.policy.Vhost]; v != nil {
		v.policies.put(ch.compile())
	}
}

func (ch *setPastTTLs) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil && v.queues[ch.name] != nil && v.queues[ch.name].ID == ch.id {
		v.queues[ch.name].pastTTLs.Store(&ch.past)
	}
}

func (ch *setConfigs) apply(s *state) {
	ch.stream = s.queue(ch.vhost, ch.name, ch.id)
	if ch.stream != nil {
		ch.stream.alteredConfigs.Store(&ch.configs)
	}
}

func (ch *placeQueue) apply(s *state) {
	q := s.queue(ch.vhost, ch.name, ch.id)
	if q == nil {
		return
	}
	if next, old := ch.Placement, q.Placement(); next.Shard != old.Shard || next.To != old.To || next.Relocation != old.Relocation || next.Moves != old.Moves {
		next.since, next.before, ch.relocated, ch.from = s.revision, q.placement.Load(), q, old.Shard
		q.placement.Store(&next)
	}
}

func (ch *deletePolicy) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil {
		v.policies.remove(policyName{ch.name, ch.operator})
	}
}

func (ch *putParameter) apply(s *state) { s.parameters[ch.name] = ch.value }

func (ch *deleteParameter) apply(s *state) { delete(s.parameters, ch.name) }

func (ch *putShovel) apply(s *state) {
	if v := s.vhosts[ch.shovel.Vhost]; v != nil {
		next := ch.shovel
		next.Partitions = nil // which the record does not have
		if old := v.shovels[next.Name]; old.Lineage == next.Lineage {
			next.Partitions = old.Partitions
		}
		v.shovels[next.Name] = next
	}
}

func (ch *deleteShovel) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil {
		delete(v.shovels, ch.name)
	}
}

func (ch *advanceShovel) apply(s *state) {
	if shovel, found := s.shovel(ch.vhost, ch.name); found {
		shovel.Progress = ch.progress
		s.vhosts[ch.vhost].shovels[ch.name] = shovel
	}
}

func (s *state) reserveID(q *Queue) {
	switch {
	case q == nil:
	case q.shard == LocalShard:
		s.lastLocalID = max(s.lastLocalID, q.ID)
	default:
		s.lastQueueID = max(s.lastQueueID, q.ID)
	}
}

func (s *state) highestQueueID() uint64 { return max(s.lastQueueID, s.lastLocalID) }

func (ch *addExchange) apply(s *state) {
	s.reserveID(ch.hidden)
	v := s.vhosts[ch.vhost]
	if v == nil {
		return
	}
	if old := v.exchanges[ch.Name]; old != nil {
		if old.Durable {
			return
		}
		v.removeExchange(old)
	}
	s.lastExchangeID++
	v.exchanges[ch.Name] = newExchange(s.lastExchangeID, ch)
}

func (ch *deleteExchange) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil && v.exchanges[ch.name] != nil {
		v.removeExchange(v.exchanges[ch.name])
	}
}

func (ch *addQueue) apply(s *state) {
	q := ch.queue
	s.reserveID(q)
	v := s.vhosts[q.Vhost]
	if v == nil {
		return
	}
	if old := v.queues[q.Name]; old != nil {
		if old.Durable {
			return
		}
		v.removeQueue(old)
	}
	v.queues[q.Name] = q
	if q.Type() == Stream {
		v.streams[q.ID] = q
	}
	if q.owner != nil {
		q.owner.exclusive[q] = struct{}{}
	}
}

func (ch *deleteQueue) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil && v.queues[ch.name] != nil {
		v.removeQueue(v.queues[ch.name])
	}
}

func (ch *addBinding) apply(s *state) {
	v := s.vhosts[ch.vhost]
	if v == nil {
		return
	}
	source, key, err := v.resolve(ch.Binding)
	if err != nil || source.outgoing[key] != nil {
		return
	}
	incoming := key.destination.incoming()
	b := &binding{
		Binding: routing.Binding[destination]{
			Key: ch.Key, Arguments: ch.Arguments, Destination: key.destination, Seed: key.destination.seed(), Name: key.destination.name(),
		},
		source: source,
		index:  len(*incoming),
	}
	*incoming = append(*incoming, b)
	source.outgoing[key] = b
	source.matcher.Bind(&b.Binding)
	if source.Type == routing.Partitioned && key.destination.queue != nil {
		source.setPartition(ch.Key, key.destination.queue)
	}
}

func (ch *deleteBinding) apply(s *state) {
	if v := s.vhosts[ch.vhost]; v != nil {
		if b := v.findBinding(ch.Binding); b != nil {
			b.remove()
		}
	}
}

func (v *vhost) removeExchange(x *exchange) {
	for _, b := range x.outgoing {
		b.remove()
	}
	for len(x.incoming) > 0 {
		x.incoming[0].remove()
	}
	delete(v.exchanges, x.Name)
}

func (v *vhost) removeQueue(q *Queue) {
	for len(q.incoming) > 0 {
		q.incoming[0].remove()
	}
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	delete(v.queues, q.Name)
	delete(v.streams, q.ID)
}

func (b *binding) remove() {
	b.source.matcher.Unbind(&b.Binding)
	delete(b.source.outgoing, bindingKey{b.Destination, b.Key, b.Arguments.Canonical()})

	if q := b.Destination.queue; q != nil && q.partOf == b.source {
		q.partOf = nil
	}

	incoming := b.Destination.incoming()
	last := len(*incoming) - 1
	moved := (*incoming)[last]
	(*incoming)[b.index], moved.index = moved, b.index
	(*incoming)[last] = nil
	*incoming = (*incoming)[:last]
}
