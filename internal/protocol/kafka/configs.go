package kafka

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// sources has Kafka's names for them. A policy is like a default that was set for the whole cluster while it ran.
var sources = map[catalog.ConfigSource]kmsg.ConfigSource{
	catalog.FromTopic:   kmsg.ConfigSourceDynamicTopicConfig,
	catalog.FromPolicy:  kmsg.ConfigSourceDynamicDefaultBrokerConfig,
	catalog.FromDefault: kmsg.ConfigSourceDefaultConfig,
}

type describedConfig = kmsg.DescribeConfigsResponseResourceConfig

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// describeConfigs has nothing to say of the kinds of resource that have no configs here, such as groups and loggers.
func (c *connection) describeConfigs(r *kmsg.DescribeConfigsRequest, reply *kmsg.DescribeConfigsResponse) {
	for _, wanted := range distinct(r.Resources, func(wanted kmsg.DescribeConfigsRequestResource) configResource {
		return configResource{wanted.ResourceType, wanted.ResourceName}
	}) {
		var configs []describedConfig
		var err error
		switch wanted.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			configs, err = c.topicConfigs(wanted.ResourceName, r.IncludeSynonyms)
		case kmsg.ConfigResourceTypeBroker:
			configs, err = c.brokerConfigs(wanted.ResourceName)
		default:
		}
		described := add(&reply.Resources)
		described.ResourceType, described.ResourceName = wanted.ResourceType, wanted.ResourceName
		described.ErrorCode, described.ErrorMessage = codeAndText(err)
		for _, config := range configs {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, config.Name) {
				described.Configs = append(described.Configs, config)
			}
		}
	}
}

func describeConfig(name, value string, kind catalog.ConfigType, source kmsg.ConfigSource) describedConfig {
	return describedConfig{Name: name, Value: &value, ConfigType: kmsg.ConfigType(kind), Source: source, IsDefault: source != kmsg.ConfigSourceDynamicTopicConfig}
}

func (c *connection) topicConfigs(name string, withSynonyms bool) (configs []describedConfig, _ error) {
	t, err := c.client.SeeTopic(name)
	if err != nil {
		return nil, err
	}
	for _, config := range c.broker.WithNodeDefaults(t.Configs()) {
		described := describeConfig(config.Name, config.Value, config.Type, sources[config.Source])
		if withSynonyms {
			described.ConfigSynonyms = synonymsOf(config)
		}
		configs = append(configs, described)
	}
	return configs, nil
}

// synonymsOf lists a config's values, from the one in force to the default.
func synonymsOf(config catalog.Config) []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym {
	synonyms := []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
		{Name: config.Name, Value: &config.Value, Source: sources[config.Source]},
		{Name: config.BrokerName, Value: &config.Default, Source: kmsg.ConfigSourceDefaultConfig},
	}
	if config.BrokerName == "" {
		synonyms = synonyms[:1]
	}
	if config.Source == catalog.FromDefault {
		return synonyms[1:]
	}
	return synonyms
}

// brokerConfigs gives the node's settings that Kafka has a name for, and the defaults of topics. The empty name stands for what
// was set for all brokers while they ran, which is nothing.
func (c *connection) brokerConfigs(name string) (configs []describedConfig, _ error) {
	id := strconv.Itoa(int(c.server.ownID()))
	if name == "" {
		return nil, nil
	} else if name != id {
		return nil, refuse(kerr.InvalidRequest, "this is the broker %s, and each describes only its own configs: ask %.32q itself", id, name)
	}
	own := func(name, value string, kind catalog.ConfigType) {
		configs = append(configs, describeConfig(name, value, kind, kmsg.ConfigSourceStaticBrokerConfig))
	}
	own("auto.create.topics.enable", strconv.FormatBool(c.server.options.AutoCreateTopics), catalog.BooleanConfig)
	own("broker.id", id, catalog.IntConfig)
	own("default.replication.factor", strconv.Itoa(c.broker.Copies()), catalog.IntConfig)
	own("delete.topic.enable", "true", catalog.BooleanConfig)
	own("log.dirs", c.logDir(), catalog.StringConfig)
	own("node.id", id, catalog.IntConfig)
	own("num.partitions", strconv.Itoa(c.server.defaultPartitions()), catalog.IntConfig)
	own("socket.request.max.bytes", strconv.Itoa(maxProduce), catalog.IntConfig)
	for _, config := range c.broker.WithNodeDefaults(catalog.TopicSpec{}.AllConfigs()) {
		if config.BrokerName != "" {
			configs = append(configs, describeConfig(config.BrokerName, config.Default, config.Type, kmsg.ConfigSourceDefaultConfig))
		}
	}
	for i := range configs {
		configs[i].ReadOnly = true
	}
	slices.SortFunc(configs, func(a, b describedConfig) int { return cmp.Compare(a.Name, b.Name) })
	return configs, nil
}

func (s *Server) ownID() int32 {
	if node := s.broker.Cluster(); node != nil {
		return brokerID(node.ID())
	}
	return loneBroker
}
