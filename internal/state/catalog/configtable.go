package catalog

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// ConfigType is the type of a config's value. The numbers are those of Kafka's protocol.
type ConfigType int8

// The types of config.
const (
	BooleanConfig ConfigType = 1
	StringConfig  ConfigType = 2
	IntConfig     ConfigType = 3
	LongConfig    ConfigType = 5
	DoubleConfig  ConfigType = 6
	ListConfig    ConfigType = 7
)

// The configs that are known by name elsewhere.
const (
	MinInSyncConfig       = "min.insync.replicas"
	MaxMessageBytesConfig = "max.message.bytes"

	retentionBytesConfig = "retention.bytes"
)

// A configRule is all that the catalog knows about one of Kafka's configs of a topic.
type configRule struct {
	name string
	configValues
	fallback string
	// brokerName is what Kafka calls the default, among a broker's configs. It is empty if a broker has none.
	brokerName string
	// argument is the stream argument that says the same, if there is one.
	argument string
	// set puts a valid value, with no space around it, into a stream's settings. If it is nil, every valid value describes
	// what the broker does anyway, or tunes something that it does not have.
	set func(*settingsBuilder, string)
}

// configValues say which texts a config may have.
type configValues struct {
	kind    ConfigType
	valid   func(string) bool
	allowed string
}

const (
	day = 24 * 60 * minute
	// longestTime is far beyond any use, and safe to add to a time.
	longestTime = 1 << 50
	endless     = "9223372036854775807"
)

// These say why a config has only its default.
const (
	noLevels        = "the level of compression cannot be chosen"
	noThrottles     = "replication is not throttled by topic"
	noRemoteStorage = "there is no remote storage"
)

// configRules is in the order of their names.
var configRules = []configRule{
	{"cleanup.policy", listOf("compact", "delete"), "delete", "log.cleanup.policy", "x-cleanup-policy", func(d *settingsBuilder, text string) {
		d.compacts, d.keepsOld = slices.Contains(listItems(text), "compact"), !slices.Contains(listItems(text), "delete")
	}},
	onlyDefault("compression.gzip.level", IntConfig, "-1", "compression.gzip.level", noLevels),
	onlyDefault("compression.lz4.level", IntConfig, "9", "compression.lz4.level", noLevels),
	{"compression.type", choiceOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), "producer", "compression.type", "x-compression-type",
		func(d *settingsBuilder, text string) { d.rules.Compression = text }},
	onlyDefault("compression.zstd.level", IntConfig, "3", "compression.zstd.level", noLevels),
	{"delete.retention.ms", longFrom(0), strconv.Itoa(day), "log.cleaner.delete.retention.ms", "x-delete-retention-ms",
		func(d *settingsBuilder, text string) { d.cleaning.TombstoneLife = timeOf(text) }},
	{"file.delete.delay.ms", longFrom(0), "60000", "log.segment.delete.delay.ms", "", nil},
	{"flush.messages", longFrom(1), "1", "log.flush.interval.messages", "", nil},
	{"flush.ms", longFrom(0), "0", "log.flush.interval.ms", "", nil},
	onlyDefault("follower.replication.throttled.replicas", ListConfig, "", "", noThrottles),
	{"index.interval.bytes", intFrom(0), "4096", "log.index.interval.bytes", "", nil},
	onlyDefault("leader.replication.throttled.replicas", ListConfig, "", "", noThrottles),
	onlyDefault("local.retention.bytes", LongConfig, "-2", "log.local.retention.bytes", noRemoteStorage),
	onlyDefault("local.retention.ms", LongConfig, "-2", "log.local.retention.ms", noRemoteStorage),
	{"max.compaction.lag.ms", longFrom(1), endless, "log.cleaner.max.compaction.lag.ms", "x-max-compaction-lag-ms",
		func(d *settingsBuilder, text string) { d.cleaning.MaxLag = timeLimitOf(text) }},
	{MaxMessageBytesConfig, intFrom(0), strconv.Itoa(kafkabatch.MaxSize), "message.max.bytes", "x-max-message-bytes",
		func(d *settingsBuilder, text string) { d.rules.MaxBytes = int(numberOf(text)) }},
	onlyDefault("message.downconversion.enable", BooleanConfig, "true", "log.message.downconversion.enable", "old clients' records are always converted"),
	{"message.timestamp.after.max.ms", longFrom(0), endless, "log.message.timestamp.after.max.ms", "",
		func(d *settingsBuilder, text string) { d.rules.MaxAhead = timeLimitOf(text) }},
	{"message.timestamp.before.max.ms", longFrom(0), endless, "log.message.timestamp.before.max.ms", "",
		func(d *settingsBuilder, text string) { d.rules.MaxBehind = timeLimitOf(text) }},
	onlyDefault("message.timestamp.difference.max.ms", LongConfig, endless, "log.message.timestamp.difference.max.ms",
		"message.timestamp.before.max.ms and message.timestamp.after.max.ms have taken its place"),
	{"message.timestamp.type", choiceOf("CreateTime", "LogAppendTime"), "CreateTime", "log.message.timestamp.type", "x-message-timestamp-type",
		func(d *settingsBuilder, text string) { d.rules.AppendTime = text == "LogAppendTime" }},
	{"min.cleanable.dirty.ratio", ratio, "0.5", "log.cleaner.min.cleanable.ratio", "x-min-cleanable-dirty-ratio",
		func(d *settingsBuilder, text string) { d.cleaning.DirtyRatio, _ = strconv.ParseFloat(text, 64) }},
	{"min.compaction.lag.ms", longFrom(0), "0", "log.cleaner.min.compaction.lag.ms", "x-min-compaction-lag-ms",
		func(d *settingsBuilder, text string) { d.cleaning.MinLag = timeOf(text) }},
	{MinInSyncConfig, intFrom(1), "1", "min.insync.replicas", "", nil},
	{"preallocate", boolean, "false", "log.preallocate", "", nil},
	onlyDefault("remote.storage.enable", BooleanConfig, "false", "remote.log.storage.system.enable", noRemoteStorage),
	{retentionBytesConfig, longFrom(math.MinInt64), "-1", "log.retention.bytes", "x-max-length-bytes",
		func(d *settingsBuilder, text string) { d.MaxBytes = max(numberOf(text), backlog.Unlimited) }},
	{"retention.ms", longFrom(-1), "-1", "log.retention.ms", maxAgeArgument,
		func(d *settingsBuilder, text string) { d.retention.MaxAge = timeLimitOf(text) }},
	{"segment.bytes", intFrom(1), strconv.Itoa(defaultSegmentBytes), "log.segment.bytes", "x-stream-max-segment-size-bytes",
		func(d *settingsBuilder, text string) { d.retention.SegmentBytes = numberOf(text) }},
	{"segment.index.bytes", intFrom(4), "10485760", "log.index.size.max.bytes", "", nil},
	{"segment.jitter.ms", longFrom(0), "0", "log.roll.jitter.ms", "", nil},
	{"segment.ms", longFrom(1), strconv.Itoa(7 * day), "log.roll.ms", "x-segment-ms",
		func(d *settingsBuilder, text string) { d.cleaning.SegmentAge = timeOf(text) }},
	{"unclean.leader.election.enable", boolean, "false", "unclean.leader.election.enable", "", nil},
}

func ruleOf(name string) *configRule {
	if i := slices.IndexFunc(configRules, func(r configRule) bool { return r.name == name }); i >= 0 {
		return &configRules[i]
	}
	return nil
}

func intFrom(least int64) configValues {
	return wholeNumber(IntConfig, 32, least, fmt.Sprintf("a whole number from %d to %d", least, math.MaxInt32))
}

func longFrom(least int64) configValues {
	if least < 0 {
		return wholeNumber(LongConfig, 64, least, "a whole number, 0 or more, or -1 for no limit")
	}
	return wholeNumber(LongConfig, 64, least, fmt.Sprintf("a whole number, %d or more", least))
}

func wholeNumber(kind ConfigType, bits int, least int64, allowed string) configValues {
	return configValues{kind, func(text string) bool {
		n, err := strconv.ParseInt(text, 10, bits)
		return err == nil && n >= least
	}, allowed}
}

func choiceOf(choices ...string) configValues {
	return configValues{StringConfig, func(text string) bool { return slices.Contains(choices, text) }, "one of " + strings.Join(choices, ", ")}
}

func listOf(choices ...string) configValues {
	return configValues{ListConfig, func(text string) bool {
		return !slices.ContainsFunc(listItems(text), func(item string) bool { return !slices.Contains(choices, item) })
	}, strings.Join(choices, ", ") + ", or both with a comma between them"}
}

// onlyDefault is the rule for a config that is refused at any other value.
func onlyDefault(name string, kind ConfigType, value, brokerName, reason string) configRule {
	values := configValues{kind, func(text string) bool { return strings.EqualFold(text, value) }, cmp.Or(value, "empty") + ", since " + reason}
	return configRule{name: name, configValues: values, fallback: value, brokerName: brokerName}
}

var (
	boolean = configValues{BooleanConfig, func(text string) bool {
		return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	}, "true or false"}
	ratio = configValues{DoubleConfig, func(text string) bool {
		share, err := strconv.ParseFloat(text, 64)
		return err == nil && share >= 0 && share <= 1
	}, "a number from 0 to 1"}
)

func listItems(text string) (items []string) {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func numberOf(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func timeOf(text string) int64 { return min(numberOf(text), longestTime) }

func timeLimitOf(text string) int64 {
	if n := numberOf(text); n < longestTime {
		return n
	}
	return backlog.Unlimited
}
