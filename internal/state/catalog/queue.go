package catalog

import (
	"cmp"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// QueueSpec is a request to declare a queue.
type QueueSpec struct {
	Name                                    string
	Passive, Durable, Exclusive, AutoDelete bool
	Arguments                               fieldtable.Table
	// FromRabbitMQ3 adds the argument AsOnRabbitMQ3, if that turns out to make a difference.
	FromRabbitMQ3 bool
}

// Queue is the definition of a queue. Its exported fields never change.
type Queue struct {
	ID          uint64 // no other queue has it, and none ever will if this one is durable
	Vhost, Name string
	Durable     bool // false for an exclusive queue, whatever was asked: it ends with its connection
	AutoDelete  bool
	// Hidden marks a queue in which the exchange called Name keeps messages. No request can name it. With Delays, they wait
	// there until they are due. Otherwise they are the exchange's history.
	Hidden, Delays bool
	Arguments      fieldtable.Table

	shard     uint32                    // the one that it was created in
	placement atomic.Pointer[Placement] // nil until it is relocated
	// In a cluster, boot identifies the run of the node that a non-durable queue ends with, and ownerToken an exclusive
	// queue's connection.
	boot, ownerToken uint64

	pastTTLs atomic.Pointer[backlog.PastTTLs] // nil until a policy changes its time to live
	// alteredConfigs, unless it is nil, takes the place of the ConfigsArgument that a stream was declared with.
	alteredConfigs atomic.Pointer[fieldtable.Table]

	config        atomic.Pointer[queueConfig]
	owner         *Access      // of an exclusive queue
	closing       atomic.Bool  // a deletion has begun
	consumersHere atomic.Int32 // those that are clients of this node
	leavesRemnant bool         // this and the next belong to the deletion that is under way
	closedWith    int

	// Guarded by the state lock.
	incoming  []*binding
	partOf    *exchange // the topic of which it is a partition, if any
	partition int
}

// Settings are those in force. They are read-only, and a change of policy replaces them.
func (q *Queue) Settings() *backlog.Settings { return &q.config.Load().settings }

// Rules are what a stream asks of the records that come to it. They are read-only, and nil if the stream takes them as they are.
func (q *Queue) Rules() *kafkabatch.Rules { return q.config.Load().rules }

// EffectivePolicy names the policies in force.
func (q *Queue) EffectivePolicy() EffectivePolicy { return q.config.Load().effective }

// Type is Classic, Quorum or Stream.
func (q *Queue) Type() string { return typeOf(q.Arguments) }

// Owner returns the connection whose exclusive queue this is, or nil. One on another node is represented by a placeholder.
func (q *Queue) Owner() *Access { return q.owner }

// OwnerToken is the [Access.Token] of an exclusive queue's connection, in a cluster, where that may be on another node.
func (q *Queue) OwnerToken() uint64 { return q.ownerToken }

// IsExclusive reports whether the queue belongs to one connection, on any node.
func (q *Queue) IsExclusive() bool { return q.owner != nil || q.ownerToken != 0 }

func byID(a, b *Queue) int { return cmp.Compare(a.ID, b.ID) }

func (q *Queue) String() string { return q.resource().String() }

func (q *Queue) resource() resource {
	if q.Hidden {
		return resource{"exchange", q.Vhost, q.Name}
	}
	return resource{"queue", q.Vhost, q.Name}
}

// DeclareQueue creates a queue, or checks that the one of that name is equivalent. An empty name
// gets a random one. A passive declare only checks that there is one, and needs no permission.
func (a *Access) DeclareQueue(spec QueueSpec) (*Queue, error) {
	spec.Name = withoutLineBreaks(spec.Name)
	if spec.Passive {
		return a.useQueue(spec.Name)
	}
	spec.Durable = spec.Durable && !spec.Exclusive
	serverNamed := spec.Name == ""
	if serverNamed {
		spec.Name = "amq.gen-" + randomName()
	} else if err := a.vhost.queueNamed(spec.Name).checkNotReserved(); err != nil {
		return nil, err
	}
	subject := a.vhost.queueNamed(spec.Name)
	if err := a.check(configure, subject); err != nil {
		return nil, err
	}
	a.catalog.read(func() { spec = spec.withType(cmp.Or(a.vhost.metadata.QueueType, a.catalog.options.QueueType)) })
	if q := a.findQueue(spec.Name); q != nil && !q.closing.Load() {
		return a.redeclare(q, spec)
	}

	if err := cmp.Or(a.checkForwarding(subject, spec.Arguments, deadLetterExchange), checkNewQueue(subject, spec, serverNamed)); err != nil {
		return nil, err
	}
	return a.createQueue(spec)
}

// withType adds the default type to a declare that names none, if the queue can be of that type. It then adds the arguments
// that depend on the type.
func (spec QueueSpec) withType(name string) QueueSpec {
	if _, given := namedType(spec.Arguments); !given && name != "" && name != Classic && spec.Durable && !spec.AutoDelete {
		spec.Arguments = spec.Arguments.With(queueTypeArgument, fieldtable.Text(name))
	}
	if spec.FromRabbitMQ3 {
		spec.Arguments = markRabbitMQ3(spec.Arguments)
	}
	return spec
}

func checkNewQueue(subject resource, spec QueueSpec, serverNamed bool) error {
	err := cmp.Or(checkTarget(subject, spec.Arguments, deadLetterExchange), checkName(subject.kind, spec.Name), checkArguments(subject, spec.Arguments))
	if err == nil && typeOf(spec.Arguments) != Classic {
		err = checkLongLived(subject, spec, serverNamed)
	}
	return err
}

func newQueue(vhost string, spec QueueSpec) *Queue {
	return &Queue{
		shard: shardFor(spec.Durable), Vhost: vhost, Name: spec.Name, Durable: spec.Durable,
		AutoDelete: spec.AutoDelete, Arguments: cloneTable(spec.Arguments),
	}
}

// checkLongLived refuses a quorum queue or a stream that is server-named, auto-delete, exclusive or not durable.
func checkLongLived(subject resource, spec QueueSpec, serverNamed bool) error {
	var property string
	switch {
	case serverNamed:
		return refusal.New(refusal.Precondition, "Cannot declare a server-named queue for type rabbit_%s_queue", typeOf(spec.Arguments))
	case spec.AutoDelete:
		property = "auto-delete"
	case spec.Exclusive:
		property = "exclusive-owner"
	case !spec.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return refusal.New(refusal.Precondition, "invalid property '%s' for %s", property, subject)
}

func (a *Access) redeclare(q *Queue, spec QueueSpec) (*Queue, error) {
	if spec.Exclusive != (q.owner != nil) {
		return nil, q.locked()
	}
	if err := cmp.Or(a.checkOwner(q), q.checkEquivalent(spec)); err != nil {
		return nil, err
	}
	return q, nil
}

func (q *Queue) checkEquivalent(spec QueueSpec) error {
	subject := q.resource()
	return cmp.Or(
		sameProperty(subject, "durable", spec.Durable, q.Durable),
		sameProperty(subject, "auto_delete", spec.AutoDelete, q.AutoDelete),
		sameQueueArguments(subject, spec.Arguments, q.Arguments),
	)
}

// createQueue makes a queue, unless another request does so first.
func (a *Access) createQueue(spec QueueSpec) (*Queue, error) {
	c := a.catalog
	for {
		var existing *Queue
		applied, err := c.mutateConcurrently(func(p *plan) error {
			p.by = &a.who
			existing = a.vhost.queues[spec.Name]
			if existing != nil {
				return nil
			}
			return a.planQueue(p, spec)
		})
		if err := a.countCommit(applied, err); err != nil {
			return nil, err
		}
		if existing == nil {
			q := createdBy(applied[0])
			c.warnOfMisspellings(q.resource(), q.Misspellings())
			return q, nil
		}
		if !existing.closing.Load() {
			return a.redeclare(existing, spec)
		}
		// Consumers hear of a deletion before it is committed, and many redeclare at once. They must wait and get a new queue,
		// not be told that the old one is still there.
		c.awaitDeletion(existing)
	}
}

func (a *Access) planQueue(p *plan, spec QueueSpec) error {
	v := a.vhost
	q := newQueue(v.name, spec)
	if spec.Exclusive {
		q.owner = a
	}
	p.addQueue(q)
	if err := cmp.Or(a.checkVhost(), v.limits.checkQueues(q, len(v.queues)), a.catalog.allowQueue(p, q)); err != nil {
		return err
	}
	room, bounded := p.room[countedQueues]
	if inVhost := v.limits[MaxQueues] - int64(len(v.queues)) - 1; v.limits.Bounds(MaxQueues) && (!bounded || inVhost < room) {
		room, bounded = inVhost, true
	}
	if bounded {
		p.maxQueueID = a.catalog.state.highestQueueID() + 1 + uint64(room)
	}
	return nil
}

// ReadQueue finds a queue for the client to get from, consume from or purge.
func (a *Access) ReadQueue(name string) (*Queue, error) {
	if err := a.CheckRead(name); err != nil {
		return nil, err
	}
	return a.useQueue(name)
}

func (a *Access) useQueue(name string) (*Queue, error) {
	q := a.findQueue(name)
	if q == nil {
		return nil, a.vhost.queueNamed(name).notFound()
	}
	if err := a.checkOwner(q); err != nil {
		return nil, err
	}
	return q, nil
}

func (a *Access) findQueue(name string) (q *Queue) {
	a.catalog.read(func() { q = a.vhost.queues[name] })
	return q
}

// checkOwner refuses another connection's exclusive queue. q may be nil.
func (a *Access) checkOwner(q *Queue) error {
	if q != nil && q.owner != nil && q.owner != a {
		return q.locked()
	}
	return nil
}

func (q *Queue) locked() error {
	return refusal.New(refusal.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared "+
		"on another connection or the exclusive property value does not match that of the original declaration.", q)
}
