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

// topic needs the state lock.
func (v *vhost) topic(name string) (_ Topic, found bool) {
	if x := v.exchanges[name]; x != nil && x.Type == routing.Partitioned {
		if !x.partitionsLent.Load() { // so that readers do not write to the same memory
			x.partitionsLent.Store(true)
		}
		return Topic{Vhost: v.name, Name: name, Partitions: x.partitions, traffic: x.traffic}, true
	}
	if q := v.queues[name]; q != nil && q.partOf == nil && v.streams[q.ID] != nil {
		return Topic{Vhost: v.name, Name: name, Partitions: []*Queue{q}, Plain: true, traffic: &v.traffic}, true
	}
	return Topic{}, false
}

// setPartition leaves as it is whatever a Topic may still point to.
func (x *exchange) setPartition(key string, q *Queue) {
	n, _ := routing.PartitionOf(key)
	if n < len(x.partitions) && x.partitionsLent.Swap(false) {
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
func (cl *Access) ReadTopic(name string) (Topic, error) { return cl.useTopic(name, read) }

// WriteTopic finds a topic for the client to produce to.
func (cl *Access) WriteTopic(name string) (Topic, error) { return cl.useTopic(name, write) }

// CountProduced counts records that go straight to a partition as if they had been routed there.
func (cl *Access) CountProduced(t Topic, records uint64) {
	t.traffic.In.Add(records)
	t.traffic.Out.Add(records)
	cl.catalog.activity.Routed.Add(records)
}

// SeeTopic finds a topic for a client that has any permission for it.
func (cl *Access) SeeTopic(name string) (Topic, error) {
	return cl.useTopic(name, read, write, configure)
}

// MayReadTopic says whether the user may read a topic of that name.
func (cl *Access) MayReadTopic(name string) bool {
	return cl.check(read, cl.vhost.topicNamed(name)) == nil
}

// TopicRights says which permissions the user has for a topic of that name.
func (cl *Access) TopicRights(name string) (mayConfigure, mayWrite, mayRead bool) {
	subject := cl.vhost.topicNamed(name)
	return cl.check(configure, subject) == nil, cl.check(write, subject) == nil, cl.check(read, subject) == nil
}

func (cl *Access) useTopic(name string, anyOf ...permission) (t Topic, err error) {
	subject := cl.vhost.topicNamed(name)
	if !slices.ContainsFunc(anyOf, func(need permission) bool { return cl.check(need, subject) == nil }) {
		return t, cl.check(anyOf[0], subject)
	}
	var found bool
	cl.catalog.read(func() { t, found = cl.vhost.topic(name) })
	if !found {
		return t, subject.notFound()
	}
	return t, nil
}

// checkPartition refuses a binding that would make a topic of anything but its own streams.
func checkPartition(source ExchangeSpec, b Binding, q *Queue) error {
	n, _ := routing.PartitionOf(b.Key)
	if name := partitionName(source.Name, n); source.Type == routing.Partitioned && (b.ToExchange || q == nil || q.Name != name || q.Type() != Stream) {
		return refusal.New(refusal.Precondition, "partition %d of topic '%s' can only be a stream called '%s'", n, source.Name, name)
	}
	return nil
}

// checkAdoption is for making a stream a partition, which gives it to whoever may use the topic.
func (cl *Access) checkAdoption(stream string) error {
	subject := cl.vhost.queueNamed(stream)
	return cmp.Or(cl.check(configure, subject), cl.check(read, subject))
}

// checkNotPartition needs the state lock.
func checkNotPartition(q *Queue) error {
	if q.partOf != nil {
		return refusal.New(refusal.Precondition, "%s is partition %d of topic '%s', and goes only with the whole topic", q, q.partition, q.partOf.Name)
	}
	return nil
}
