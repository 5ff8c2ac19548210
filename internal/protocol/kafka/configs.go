package kafka

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func majorityOf(copies int) int { return copies/2 + 1 }

func withConfig(configs fieldtable.Table, name, value string, copies int) (fieldtable.Table, error) {
	if n, _ := strconv.Atoi(strings.TrimSpace(value)); name == catalog.MinInSyncConfig && n > majorityOf(copies) {
		return nil, refuse(kerr.InvalidConfig, "%s is %.32q, but an answer here waits for a majority of the replicas, which is %d", name, value, majorityOf(copies))
	}
	return configs.With(fieldtable.ClipShortstr(name), fieldtable.Text(value)), nil
}

type setting struct {
	name, value string
	source      kmsg.ConfigSource
}

// settingsOf returns a topic's configs, which are those of its first partition, policies included.
func settingsOf(t catalog.Topic, copies int) (settings []setting) {
	if q := cmp.Or(t.Partitions...); q != nil {
		for _, config := range q.Configs() {
			s := setting{config.Name, config.Value, kmsg.ConfigSourceDefaultConfig}
			if config.Source != catalog.FromDefault {
				s.source = kmsg.ConfigSourceDynamicTopicConfig
			} else if s.name == catalog.MinInSyncConfig {
				s.value = strconv.Itoa(majorityOf(copies))
			}
			settings = append(settings, s)
		}
	}
	return settings
}

// describeConfigs has nothing to say of a broker, whose settings are not Kafka's.
func (c *connection) describeConfigs(r *kmsg.DescribeConfigsRequest, reply *kmsg.DescribeConfigsResponse) {
	for _, wanted := range r.Resources {
		described := add(&reply.Resources)
		described.ResourceType, described.ResourceName = wanted.ResourceType, wanted.ResourceName
		if wanted.ResourceType != kmsg.ConfigResourceTypeTopic {
			continue
		}
		t, err := c.client.SeeTopic(wanted.ResourceName)
		described.ErrorCode, described.ErrorMessage = codeAndText(err)
		if err != nil {
			continue
		}
		for _, s := range settingsOf(t, c.server.copies()) {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, s.name) {
				config := add(&described.Configs)
				config.Name, config.Value, config.Source, config.ReadOnly = s.name, &s.value, s.source, true
				config.IsDefault = s.source == kmsg.ConfigSourceDefaultConfig
			}
		}
	}
}
