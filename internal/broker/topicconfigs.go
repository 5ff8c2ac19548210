package broker

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Two of a topic's configs are bounded by what the catalog does not know: the size of the cluster, and the node's settings.

// Copies is how many replicas every partition has.
func (b *Broker) Copies() int {
	node := b.Cluster()
	if node == nil {
		return 1
	}
	layout := node.Layout()
	return min(layout.Copies, len(layout.Members))
}

// configBound returns the highest value of a config, which is also its default, and the reason. It is zero for most.
func (b *Broker) configBound(name string) (most int64, reason string) {
	switch name {
	case catalog.MinInSyncConfig:
		return int64(b.Copies()/2 + 1), "an answer here waits for a majority of the replicas"
	case catalog.MaxMessageBytesConfig:
		return min(kafkabatch.MaxSize, int64(b.options.MaxMessageSize)), "a batch can have no more than 16 MiB or max_message_size"
	}
	return 0, ""
}

// WithNodeDefaults fills in the defaults that depend on the node, and returns configs.
func (b *Broker) WithNodeDefaults(configs []catalog.Config) []catalog.Config {
	for i := range configs {
		c := &configs[i]
		if most, _ := b.configBound(c.Name); most > 0 {
			c.Default = strconv.FormatInt(most, 10)
		}
		if c.Source == catalog.FromDefault {
			c.Value = c.Default
		}
	}
	return configs
}

func (b *Broker) checkConfig(topic, name, value string) error {
	n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64) // the catalog refuses what is no number
	if most, reason := b.configBound(name); most > 0 && n > most {
		return fmt.Errorf("topic %.255q: %w: %s is %d, but can be at most %d, since %s", topic, catalog.ErrConfig, name, n, most, reason)
	}
	return nil
}

// CreateTopic is [catalog.Access.CreateTopic], and refuses a config that this node could not keep to.
func (c *Client) CreateTopic(spec catalog.TopicSpec) error {
	for name, value := range spec.Configs.All() {
		if err := c.broker.checkConfig(spec.Name, string(name), value.String()); err != nil {
			return err
		}
	}
	return c.Access.CreateTopic(spec)
}

// AlterTopic is [catalog.Access.AlterTopic], and refuses a config that this node could not keep to.
func (c *Client) AlterTopic(change catalog.Alteration) error {
	for _, e := range change.Edits {
		if err := c.broker.checkConfig(change.Topic, e.Name, e.Value); err != nil && e.Op == catalog.SetConfig {
			return err
		}
	}
	return c.Access.AlterTopic(change)
}
