package kafka

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// limitConfigs are the configs of a topic that are arguments of its streams. In each, -1 is none.
var limitConfigs = []struct {
	name, argument string
	least, most    int64
	value          func(int64) fieldtable.Value
	inForce        func(*backlog.Retention) int64
}{
	{"retention.ms", "x-max-age", 0, 1 << 50, wholeSeconds, func(r *backlog.Retention) int64 { return r.MaxAge }},
	{"retention.bytes", "x-max-length-bytes", 0, 1<<63 - 1, fieldtable.Int64, func(r *backlog.Retention) int64 { return r.MaxBytes }},
	{"segment.bytes", "x-stream-max-segment-size-bytes", 1, 1<<31 - 1, fieldtable.Int64, func(r *backlog.Retention) int64 { return r.SegmentBytes }},
}

// wholeSeconds rounds up, so that nothing goes early.
func wholeSeconds(millis int64) fieldtable.Value {
	return fieldtable.Text(strconv.FormatInt(max((millis+999)/1000, 1), 10) + "s")
}

// fixedConfigs are the configs that can have only one value.
var fixedConfigs = [][2]string{{"cleanup.policy", "delete"}, {"compression.type", "producer"}, {"message.timestamp.type", "CreateTime"}}

// minInSync names a config whose value is always a majority of the copies. A client may ask for that or fewer.
const minInSync = "min.insync.replicas"

func majorityOf(copies int) int { return copies/2 + 1 }

// ignoredConfigs are the configs that are accepted and have no effect, because they tune what usagi does not
// have, or ask for no more than it always does.
var ignoredConfigs = []string{
	"delete.retention.ms", "file.delete.delay.ms", "flush.messages", "flush.ms", "index.interval.bytes", "max.message.bytes",
	"min.cleanable.dirty.ratio", "preallocate", "segment.index.bytes", "segment.jitter.ms", "segment.ms", "unclean.leader.election.enable",
}

func withConfig(arguments fieldtable.Table, name, value string, copies int) (fieldtable.Table, error) {
	value = strings.TrimSpace(value)
	if name == minInSync {
		if n, _ := strconv.Atoi(value); n < 1 || n > majorityOf(copies) {
			return nil, refuse(kerr.InvalidConfig, "%s is %.32q, but an answer here waits for a majority of the replicas, which is %d", name, value, majorityOf(copies))
		}
		return arguments, nil
	}
	for _, limit := range limitConfigs {
		if limit.name != name {
			continue
		}
		switch n, err := strconv.ParseInt(value, 10, 64); {
		case n == -1:
			return arguments, nil
		case err != nil || n < limit.least:
			return nil, refuse(kerr.InvalidConfig, "%s is %.32q, but must be a whole number from %d, or -1 for no limit", name, value, limit.least)
		default:
			return arguments.With(limit.argument, limit.value(min(n, limit.most))), nil
		}
	}
	for _, config := range fixedConfigs {
		if config[0] == name && config[1] != value {
			return nil, refuse(kerr.InvalidConfig, "%s is %.32q, but usagi offers only %s", name, value, config[1])
		} else if config[0] == name {
			return arguments, nil
		}
	}
	if !slices.Contains(ignoredConfigs, name) {
		return nil, refuse(kerr.InvalidConfig, "usagi does not offer the config %.64q", name)
	}
	return arguments, nil
}

type setting struct {
	name, value string
	source      kmsg.ConfigSource
}

// settingsOf returns a topic's configs, which are those of its first partition, policies included.
func settingsOf(t catalog.Topic, copies int) (settings []setting) {
	if q := cmp.Or(t.Partitions...); q != nil {
		for _, limit := range limitConfigs {
			s := setting{limit.name, strconv.FormatInt(limit.inForce(q.Settings().Stream), 10), kmsg.ConfigSourceDefaultConfig}
			_, own := q.Arguments.Get(limit.argument)
			if _, imposed := q.EffectivePolicy().Definition.Get(strings.TrimPrefix(limit.argument, "x-")); own || imposed {
				s.source = kmsg.ConfigSourceDynamicTopicConfig
			}
			settings = append(settings, s)
		}
	}
	for _, config := range fixedConfigs {
		settings = append(settings, setting{config[0], config[1], kmsg.ConfigSourceDefaultConfig})
	}
	return append(settings, setting{minInSync, strconv.Itoa(majorityOf(copies)), kmsg.ConfigSourceDefaultConfig})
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
