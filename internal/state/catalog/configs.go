package catalog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Each of a topic's streams keeps the topic's configs, as a table of the texts that were given, by Kafka's names. It starts as
// the argument ConfigsArgument, and is the only part of a queue's definition that can be altered, so a redeclare does not compare
// it. A config wins over the argument and the policy key that say the same. One with no value cancels the argument.

// ConfigsArgument is the argument in which a stream is declared, and exported, with its topic's configs.
const ConfigsArgument = "x-topic-configs"

const (
	maxAgeArgument = "x-max-age"
	// maxConfigBytes bounds the text of a value, which every partition keeps.
	maxConfigBytes = 128
)

// ErrConfig is returned wrapped in a text that says which config is wrong, and why.
var ErrConfig = refusal.New(refusal.Precondition, "invalid config")

// noRules are those of a stream that takes records as they come.
var noRules = kafkabatch.Rules{MaxBytes: backlog.Unlimited, MaxBehind: backlog.Unlimited, MaxAhead: backlog.Unlimited, Compression: "producer"}

// configArgument returns the stream argument that takes the same values as a config.
func configArgument(config string) queueArgument {
	rule := ruleOf(config)
	return queueArgument{
		name: rule.argument, suits: forStreams, policy: policyWins,
		check: func(value fieldtable.Value, _ fieldtable.Table) string { return rule.problemWith(value) },
		set:   rule.apply,
	}
}

func (r *configRule) problemWith(value fieldtable.Value) string {
	if text := value.String(); value.IsVoid() || len(text) > maxConfigBytes || !r.valid(strings.TrimSpace(text)) {
		return wrongValue(value, r.allowed)
	}
	return ""
}

// apply passes over an invalid value, which a stream may have from when its argument had no meaning.
func (r *configRule) apply(d *settingsBuilder, value fieldtable.Value) {
	if r.set != nil && r.problemWith(value) == "" {
		r.set(d, strings.TrimSpace(value.String()))
	}
}

func invalidConfig(subject resource, problem string) error {
	return fmt.Errorf("%s: %w: %s", subject, ErrConfig, problem)
}

func checkConfigsArgument(value fieldtable.Value, _ fieldtable.Table) string {
	configs, ok := value.Table()
	if !ok {
		return wrongType(value, "a table of Kafka's configs")
	}
	return problemWithConfigs(configs)
}

func problemWithConfigs(configs fieldtable.Table) string {
	for name, value := range configs.All() {
		rule := ruleOf(string(name))
		if rule == nil {
			return unknownConfig(string(name))
		}
		if problem := rule.problemWith(value); problem != "" && !value.IsVoid() {
			return rule.name + ": " + problem
		}
	}
	least, _ := numberIn(configs, "min.compaction.lag.ms")
	if most, set := numberIn(configs, "max.compaction.lag.ms"); set && most < least {
		return fmt.Sprintf("max.compaction.lag.ms is %d, but must be at least min.compaction.lag.ms, which is %d", most, least)
	}
	return ""
}

func numberIn(configs fieldtable.Table, name string) (n int64, set bool) {
	value, set := configs.Get(name)
	return numberOf(strings.TrimSpace(value.String())), set && !value.IsVoid()
}

// problemWith says why a config could not take effect under these policies.
func (g EffectivePolicy) problemWith(configs fieldtable.Table) string {
	if limit, set := numberIn(configs, retentionBytesConfig); set && g.forbidsBytes(limit) {
		return fmt.Sprintf("%s is %d, but the operator policy '%s' allows at most %s", retentionBytesConfig, limit, g.OperatorPolicy, g.operatorBytes)
	}
	return ""
}

// CurrentArguments are the queue's Arguments, with a stream's configs as they have been altered.
func (q *Queue) CurrentArguments() fieldtable.Table {
	return withConfigs(q.Arguments, q.alteredConfigs.Load())
}

// withConfigs leaves the arguments as they are if configs is nil.
func withConfigs(arguments fieldtable.Table, configs *fieldtable.Table) fieldtable.Table {
	switch {
	case configs == nil:
		return arguments
	case len(*configs) == 0:
		return arguments.Without(ConfigsArgument)
	}
	return arguments.With(ConfigsArgument, fieldtable.Nested(*configs))
}

func unknownConfig(name string) string {
	var known vocabulary
	for _, rule := range configRules {
		known = append(known, rule.name)
	}
	if meant := known.correct(name); meant != "" {
		return fmt.Sprintf("usagi does not offer the config %.64q; did you mean %s?", name, meant)
	}
	return fmt.Sprintf("usagi does not offer the config %.64q", name)
}

func configsIn(arguments fieldtable.Table) fieldtable.Table {
	value, _ := arguments.Get(ConfigsArgument)
	configs, _ := value.Table()
	return configs
}

// withoutCancelled leaves out the arguments that a stream's configs cancel.
func withoutCancelled(arguments fieldtable.Table) fieldtable.Table {
	for name, value := range configsIn(arguments).All() {
		if rule := ruleOf(string(name)); rule != nil && rule.argument != "" && value.IsVoid() {
			arguments = arguments.Without(rule.argument)
		}
	}
	return arguments
}

func (d *settingsBuilder) setConfigs(value fieldtable.Value) {
	configs, _ := value.Table()
	for name, value := range configs.All() {
		if rule := ruleOf(string(name)); rule != nil {
			rule.apply(d, value)
		}
	}
}

// ConfigSource says where a config's value comes from.
type ConfigSource string

// The sources of a config.
const (
	FromTopic   ConfigSource = "topic" // it was set as a config, or as an argument of the streams
	FromPolicy  ConfigSource = "policy"
	FromDefault ConfigSource = "default"
)

// Config is one of Kafka's configs of a topic, as it is in force.
type Config struct {
	Name, Value string
	Source      ConfigSource
	Type        ConfigType
	// Default is the value that it has unless it is set, and BrokerName is what Kafka calls that.
	Default, BrokerName string
}

// Configs lists all the configs of a topic, by name. They are those of its first partition.
func (t Topic) Configs() []Config {
	if q := cmp.Or(t.Partitions...); q != nil {
		return configsOf(q.CurrentArguments(), q.EffectivePolicy())
	}
	return TopicSpec{}.AllConfigs()
}

// AllConfigs lists all the configs that the topic would have under no policy, by name.
func (spec TopicSpec) AllConfigs() []Config {
	return configsOf(withConfigs(spec.Arguments, &spec.Configs), EffectivePolicy{})
}

func configsOf(arguments fieldtable.Table, policy EffectivePolicy) []Config {
	own, arguments := configsIn(arguments), withoutCancelled(arguments)
	configs := make([]Config, len(configRules))
	for i, rule := range configRules {
		c := &configs[i]
		*c = Config{rule.name, rule.fallback, FromDefault, rule.kind, rule.fallback, rule.brokerName}
		if value, set := own.Get(rule.name); set && !value.IsVoid() {
			c.Value, c.Source = value.String(), FromTopic
		} else if value, imposed := policy.Definition.Get(strings.TrimPrefix(rule.argument, "x-")); imposed {
			c.Value, c.Source = rule.textOf(value), FromPolicy
		} else if value, declared := arguments.Get(rule.argument); declared && rule.argument != "" {
			c.Value, c.Source = rule.textOf(value), FromTopic
		}
		if rule.name == retentionBytesConfig && policy.forbidsBytes(numberOf(strings.TrimSpace(c.Value))) {
			c.Value, c.Source = policy.operatorBytes.String(), FromPolicy
		}
	}
	return configs
}

// textOf turns the value of the config's argument into the config's.
func (r *configRule) textOf(value fieldtable.Value) string {
	if r.argument == maxAgeArgument {
		age, _ := backlog.ParseInterval(value.String())
		return strconv.FormatInt(age, 10)
	}
	return value.String()
}

// forbidsBytes says whether a stream's limit in bytes is above its operator policy's. A negative one is no limit.
func (g EffectivePolicy) forbidsBytes(limit int64) bool {
	ceiling, set := g.operatorBytes.Int()
	return set && uint64(limit) > uint64(ceiling)
}
