package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// maxCreatedByUse is how many topics one request may create, since each takes a sync. The client asks again for the rest.
const maxCreatedByUse = 100

// internalTopics are Kafka's own, which tools ask for. Here groups and transactions are kept in no topic.
var internalTopics = []string{"__consumer_offsets", "__transaction_state", "__share_group_state"}

// A creator finds the topics of one metadata request, and creates those that are missing.
type creator struct {
	*connection
	asked bool // the client wants that
	tried int
}

func (c *creator) findOrCreate(name string) (catalog.Topic, error) {
	t, err := c.client.SeeTopic(name)
	if codeOf(err) != kerr.UnknownTopicOrPartition.Code {
		return t, err
	}
	switch mayConfigure, _, _ := c.client.TopicRights(name); {
	case c.justDeleted[name]: // the client is checking that it has gone, which must not bring it back
		delete(c.justDeleted, name)
		return t, kerr.UnknownTopicOrPartition
	case slices.Contains(internalTopics, name):
		return t, kerr.UnknownTopicOrPartition
	case !c.server.options.AutoCreateTopics:
		return t, fmt.Errorf("%w, and kafka.auto_create_topics is false", err)
	case !c.asked:
		return t, fmt.Errorf("%w, and the client does not ask for it to be created", err)
	case !mayConfigure: // the topic stays unknown, so that a consumer waits for it
		return t, fmt.Errorf("%w, and the user lacks the configure permission to create it", err)
	case c.tried == maxCreatedByUse:
		return t, kerr.LeaderNotAvailable
	}
	c.tried++
	switch err := c.afterPropagation(c.create(name)); {
	case refusal.Is(err, refusal.Unavailable):
		c.tried = maxCreatedByUse // each of the others would wait as long
		return t, kerr.LeaderNotAvailable
	case err != nil && !errors.Is(err, catalog.ErrTopicExists):
		return t, err
	}
	return c.client.SeeTopic(name)
}

// create lets one client through at a time. Those that race for a topic then find it, and need no turn to change the catalog.
func (c *creator) create(name string) error {
	c.server.creating.Lock()
	defer c.server.creating.Unlock()
	if c.ctx.Err() != nil {
		return kerr.LeaderNotAvailable
	}
	spec := catalog.TopicSpec{Name: name, Partitions: c.server.defaultPartitions()}
	err := c.client.CreateTopic(spec)
	if err == nil {
		c.server.options.Logger.Info("a topic was created by use", "vhost", c.client.Vhost(), "topic", name, "partitions", spec.Partitions, "user", c.client.User())
	}
	return err
}

func (s *Server) defaultPartitions() int { return max(s.options.Partitions, 1) }

// noteMiss tells operators of a topic that the client cannot have. Many clients only ask again, and say nothing.
func (c *connection) noteMiss(name string, err error) {
	refused, isRefusal := errors.AsType[*refusal.Error](err)
	if !isRefusal {
		return
	}
	c.mu.Lock()
	clientID := c.info.id
	c.mu.Unlock()
	c.broker.NoteTopicMiss(broker.TopicMiss{
		Vhost: c.client.Vhost(), Topic: name, User: c.client.User(), Denied: refused.Kind == refusal.Denied || refused.Kind == refusal.NotAllowed,
		Reason: err.Error(), ClientID: clientID, Connection: listener.NameOf(c.socket),
	})
}
