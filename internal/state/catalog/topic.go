package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A topic has no record of its own. It is an exchange of the type routing.Partitioned, with the streams
// that are bound to it, so definitions carry it as they carry those. A partition can be neither
// unbound nor deleted while its exchange is there, since keys would then change their partitions.
// Any other stream is a topic of one partition, unless such an exchange has its name.

// Topic is a topic as it is now.
type Topic struct {
	Vhost, Name string
	// Partitions is read-only. A nil one has not been bound yet, which only happens if the topic is
	// being put together by hand.
	Partitions []*Queue
	// Plain says that it is a stream with no exchange.
	Plain bool

	traffic *ExchangeTraffic // its exchange's, or for a plain one the default exchange's
}

func partitionName(topic string, n int) string { return topic + "-" + strconv.Itoa(n) }

func (v *vhost) topicNamed(name string) resource { return resource{"topic", v.name, name} }

// topic looks up a topic. The caller holds the state lock.
func (v *vhost) topic(name string) (_ Topic, found bool) {
	if x := v.exchanges[name]; x != nil && x.Type == routing.Partitioned {
		if !x.partitionsShared.Load() { // so that readers do not write to the same memory
			x.partitionsShared.Store(true)
		}
		return Topic{Vhost: v.name, Name: name, Partitions: x.partitions, traffic: x.traffic}, true
	}
	if q := v.queues[name]; q != nil && q.partOf == nil && v.streams[q.ID] != nil {
		return Topic{Vhost: v.name, Name: name, Partitions: []*Queue{q}, Plain: true, traffic: &v.traffic}, true
	}
	return Topic{}, false
}

// setPartition copies the slice first if a Topic may still point to it.
func (x *exchange) setPartition(key string, q *Queue) {
	n, _ := routing.PartitionOf(key)
	if n < len(x.partitions) && x.partitionsShared.Swap(false) {
		x.partitions = slices.Clone(x.partitions)
	}
	x.partitions = append(x.partitions, make([]*Queue, max(n+1-len(x.partitions), 0))...)
	x.partitions[n], q.partOf, q.partition = q, x, n
}

// Topic looks up a topic.
func (c *Catalog) Topic(vhostName, name string) (t Topic, found bool) {
	c.inVhost(vhostName, func(v *vhost) { t, found = v.topic(name) })
	return t, found
}

// TopicOf finds the topic that a stream, given by its id, is a partition of.
func (c *Catalog) TopicOf(vhostName string, stream uint64) (t Topic, partition int, found bool) {
	c.inVhost(vhostName, func(v *vhost) {
		switch q := v.streams[stream]; {
		case q == nil:
		case q.partOf != nil:
			t, found = v.topic(q.partOf.Name)
			partition = q.partition
		default:
			t, found = v.topic(q.Name)
			found = found && t.Plain
		}
	})
	return t, partition, found
}

// TopicsIn lists a vhost's topics, by name.
func (c *Catalog) TopicsIn(name string) (topics []Topic) {
	c.inVhost(name, func(v *vhost) {
		for _, x := range v.exchanges {
			if x.Type == routing.Partitioned {
				t, _ := v.topic(x.Name)
				topics = append(topics, t)
			}
		}
		for _, q := range v.streams {
			if t, _ := v.topic(q.Name); t.Plain {
				topics = append(topics, t)
			}
		}
	})
	slices.SortFunc(topics, func(a, b Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics
}

// ReadTopic finds a topic for the client to fetch from.
func (a *Access) ReadTopic(name string) (Topic, error) { return a.useTopic(name, read) }

// WriteTopic finds a topic for the client to produce to.
func (a *Access) WriteTopic(name string) (Topic, error) { return a.useTopic(name, write) }

// CountProduced counts records that go straight to a partition, as if they had been routed there.
func (a *Access) CountProduced(t Topic, records uint64) {
	t.traffic.In.Add(records)
	t.traffic.Out.Add(records)
	a.catalog.activity.Routed.Add(records)
}

// SeeTopic finds a topic for a client that has any permission for it.
func (a *Access) SeeTopic(name string) (Topic, error) {
	return a.useTopic(name, read, write, configure)
}

// MayReadTopic says whether the user may read a topic of that name.
func (a *Access) MayReadTopic(name string) bool {
	return a.check(read, a.vhost.topicNamed(name)) == nil
}

// TopicRights says which permissions the user has for a topic of that name.
func (a *Access) TopicRights(name string) (mayConfigure, mayWrite, mayRead bool) {
	subject := a.vhost.topicNamed(name)
	return a.check(configure, subject) == nil, a.check(write, subject) == nil, a.check(read, subject) == nil
}

func (a *Access) useTopic(name string, anyOf ...permission) (t Topic, err error) {
	subject := a.vhost.topicNamed(name)
	if !slices.ContainsFunc(anyOf, func(need permission) bool { return a.check(need, subject) == nil }) {
		return t, a.check(anyOf[0], subject)
	}
	var found bool
	a.catalog.read(func() { t, found = a.vhost.topic(name) })
	if !found {
		return t, noTopic(subject)
	}
	return t, nil
}

// checkPartition refuses a binding that would make a topic of anything but its own streams.
func checkPartition(source ExchangeSpec, b Binding, q *Queue) error {
	if source.Type != routing.Partitioned {
		return nil
	}
	n, _ := routing.PartitionOf(b.Key)
	if name := partitionName(source.Name, n); b.ToExchange || q == nil || q.Name != name || q.Type() != Stream {
		return refusal.New(refusal.Precondition, "partition %d of topic '%s' can only be a stream called '%s'", n, source.Name, name)
	}
	return nil
}

// checkAdoption checks that the client may make a stream a partition, which opens it to whoever may use the topic.
func (a *Access) checkAdoption(stream string) error {
	subject := a.vhost.queueNamed(stream)
	return cmp.Or(a.check(configure, subject), a.check(read, subject))
}

// checkNotPartition refuses to separate a partition from its topic. The caller holds the state lock.
func checkNotPartition(q *Queue) error {
	if q.partOf != nil {
		return refusal.New(refusal.Precondition, "%s is partition %d of topic '%s', and goes only with the whole topic", q, q.partition, q.partOf.Name)
	}
	return nil
}
