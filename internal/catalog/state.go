package catalog

import "github.com/usagi-mq/usagi/internal/route"

// state is all the definitions, durable or not. Only the apply methods in this file change it.
//
// They cannot fail, so that a batch is never half applied: a change whose subject is missing, or
// that adds what is already there, does nothing. A durable object displaces a non-durable one of
// the same name, so that the outcome is the one that a replay, which has none, would reach.
type state struct {
	vhosts         map[string]*vhost
	users          map[string]*user
	seeded         bool
	lastQueueID    uint64 // the highest that a durable queue ever had
	lastExchangeID uint64 // not durable
}

func (*markSeeded) apply(s *state) { s.seeded = true }

func (ch *reserveQueueIDs) apply(s *state) { s.lastQueueID = max(s.lastQueueID, ch.last) }

func (ch *addVhost) apply(s *state) {
	if s.vhosts[ch.name] == nil {
		s.vhosts[ch.name] = &vhost{
			name:      ch.name,
			exchanges: map[string]*exchange{},
			queues:    map[string]*Queue{},
			grants:    map[string]*grant{},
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
	v.exchanges, v.queues, v.grants = nil, nil, nil
	delete(s.vhosts, ch.name)
}

func (ch *putUser) apply(s *state) { s.users[ch.name] = &ch.user }

func (ch *deleteUser) apply(s *state) {
	delete(s.users, ch.name)
	for _, v := range s.vhosts {
		delete(v.grants, ch.name)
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

func (s *state) reserveID(q *Queue) {
	if q != nil && q.Durable {
		s.lastQueueID = max(s.lastQueueID, q.ID)
	}
}

func (ch *addExchange) apply(s *state) {
	s.reserveID(ch.delayed)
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
		Binding: route.Binding[destination]{
			Key: ch.Key, Arguments: ch.Arguments, Destination: key.destination, Seed: key.destination.seed(),
		},
		source: source,
		place:  len(*incoming),
	}
	*incoming = append(*incoming, b)
	source.outgoing[key] = b
	source.matcher.Bind(&b.Binding)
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
}

func (b *binding) remove() {
	b.source.matcher.Unbind(&b.Binding)
	delete(b.source.outgoing, bindingKey{b.Destination, b.Key, b.Arguments.Canonical()})

	incoming := b.Destination.incoming()
	last := len(*incoming) - 1
	moved := (*incoming)[last]
	(*incoming)[b.place], moved.place = moved, b.place
	(*incoming)[last] = nil
	*incoming = (*incoming)[:last]
}
