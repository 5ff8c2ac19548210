package kafka

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/routing"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A topicID is a hash of the topic's name, and the id of its first stream. So a topic that is deleted
// and created again has another.
type topicID = [16]byte

func idOf(t catalog.Topic) (id topicID) {
	binary.BigEndian.PutUint64(id[:], routing.Hash([]byte(t.Name)))
	if first := cmp.Or(t.Partitions...); first != nil {
		binary.BigEndian.PutUint64(id[8:], first.ID)
	}
	return id
}

// nameOf returns the name of a topic that a request identifies by name or by id.
func (c *connection) nameOf(name string, id topicID) (string, error) {
	if id == (topicID{}) {
		return name, nil
	}
	t, _, found := c.broker.Catalog().TopicOf(c.client.Vhost(), binary.BigEndian.Uint64(id[8:]))
	if !found || idOf(t) != id {
		return "", kerr.UnknownTopicID
	}
	return t.Name, nil
}

// A topic is the result of looking up one that a request names: the topic, or why the client cannot use it.
type topic struct {
	catalog.Topic
	err error
}

// find looks a topic up with use, which is the client's method for the permission that is needed.
func (c *connection) find(use func(string) (catalog.Topic, error), name string, id topicID) (t topic) {
	name, t.err = c.nameOf(name, id)
	if t.err != nil {
		return t
	}
	t.Topic, t.err = use(name)
	if t.err != nil {
		c.noteMiss(name, t.err)
	}
	return t
}

func (t topic) partition(n int32) (*catalog.Queue, error) {
	switch {
	case t.err != nil:
		return nil, t.err
	case n < 0 || int(n) >= len(t.Partitions) || t.Partitions[n] == nil:
		return nil, refusal.New(refusal.NotFound, "topic '%s' has no partition %d", t.Name, n)
	}
	return t.Partitions[n], nil
}

// ledPartition returns a partition and its shard, and refuses one that this node does not lead.
func (c *connection) ledPartition(t topic, n int32) (*catalog.Queue, *shard.Shard, error) {
	q, err := t.partition(n)
	if err != nil {
		return nil, nil, err
	}
	if s := c.broker.Serving(q); s != nil {
		return q, s, nil
	}
	return nil, nil, shard.ErrElsewhere
}

// leadershipChecker returns [broker.Broker.ConfirmLeadership] for one request, which need ask only once about each shard.
func (c *connection) leadershipChecker() func(*shard.Shard) error {
	results := map[*shard.Shard]error{}
	return func(s *shard.Shard) error {
		if _, asked := results[s]; !asked {
			results[s] = c.broker.ConfirmLeadership(c.ctx, s)
		}
		return results[s]
	}
}
