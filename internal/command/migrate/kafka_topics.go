package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type topic struct {
	name       string
	id         kadm.TopicID
	origin     string
	partitions []*partition

	configs                      map[string]string // those that it is to be created with
	compacted, created, excluded bool
	positions                    int
	// tombstoneLife is the source's delete.retention.ms.
	tombstoneLife int64
}

func (t *topic) String() string { return fmt.Sprintf("topic '%s'", t.name) }

func (t *topic) row() *Topic {
	row := &Topic{Name: t.name, Partitions: len(t.partitions), Created: t.created, Positions: t.positions}
	for _, p := range t.partitions {
		row.Copied, row.Left = row.Copied+p.copied, row.Left+p.left()+p.held
	}
	return row
}

// exclude gives a topic up for this run.
func (m *kafkaMigration) exclude(t *topic, reason string) {
	t.excluded = true
	m.problems.add(reason, t.String())
}

func (m *kafkaMigration) included() []*topic {
	return slices.DeleteFunc(slices.Clone(m.topics), func(t *topic) bool { return t.excluded })
}

func namesOf(topics []*topic) (names []string) {
	for _, t := range topics {
		names = append(names, t.name)
	}
	return names
}

// listTopics asks for all, even if some are named, since asking for one by name may create it.
func (m *kafkaMigration) listTopics(ctx context.Context) error {
	metadata, err := m.source.admin.Metadata(ctx)
	if err != nil {
		return sourceError(ctx, "list its topics", err)
	}
	for _, name := range m.Topics {
		if found, exists := metadata.Topics[name]; !exists || found.IsInternal {
			return fmt.Errorf("the source shows no topic %q, or it is one of Kafka's own", name)
		}
	}
	for _, found := range metadata.Topics.Sorted() {
		if found.IsInternal || len(m.Topics) > 0 && !slices.Contains(m.Topics, found.Topic) {
			continue
		}
		t := &topic{name: found.Topic, id: found.ID, origin: fmt.Sprintf("%.255s %s", metadata.Cluster, found.ID)}
		for n := range len(found.Partitions) {
			t.partitions = append(t.partitions, &partition{topic: t, number: int32(n)})
		}
		m.topics = append(m.topics, t)
		if found.Err != nil {
			m.exclude(t, "The source does not describe them: "+found.Err.Error())
		}
	}
	return nil
}

// inheritedConfigs change what a topic keeps or gives back, so a broker's default for one is brought as the topic's own.
var inheritedConfigs = []string{
	"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms",
	"min.cleanable.dirty.ratio", "compression.type", "message.timestamp.type",
}

func (m *kafkaMigration) readConfigs(ctx context.Context) error {
	topics := m.included()
	if len(topics) == 0 {
		return nil
	}
	described, err := m.source.admin.DescribeTopicConfigs(ctx, namesOf(topics)...)
	if err != nil && !errors.As(err, new(*kadm.AuthError)) {
		return sourceError(ctx, "describe its topics' configs", err)
	}
	byName, defaults := map[string]kadm.ResourceConfig{}, map[string]string{}
	for _, resource := range described {
		byName[resource.Name] = resource
	}
	for _, config := range (catalog.TopicSpec{}).AllConfigs() {
		defaults[config.Name] = config.Value
	}
	for _, t := range topics {
		resource, found := byName[t.name]
		if !found || resource.Err != nil { // without them it might not be compacted, or never be emptied
			m.exclude(t, fmt.Sprintf("The source does not give their configs: %v", cmp.Or(resource.Err, err, errors.New("no reason given"))))
			continue
		}
		t.configs = map[string]string{}
		for _, config := range resource.Configs {
			value := config.MaybeValue()
			inherits := slices.Contains(inheritedConfigs, config.Key) && value != defaults[config.Key]
			if config.Value != nil && (config.Source == kmsg.ConfigSourceDynamicTopicConfig || inherits) {
				m.takeConfig(t, config.Key, value)
			}
		}
		t.compacted = strings.Contains(t.configs["cleanup.policy"], "compact")
		t.tombstoneLife, _ = strconv.ParseInt(cmp.Or(t.configs["delete.retention.ms"], defaults["delete.retention.ms"]), 10, 64) // takeConfig has checked it
	}
	return nil
}

func (m *kafkaMigration) takeConfig(t *topic, name, value string) {
	arguments := catalog.ArgumentsOfCopy(nil, fieldtable.Table{}.With(catalog.ConfigsArgument, fieldtable.Nested(fieldtable.Table{}.With(name, fieldtable.Text(value)))))
	switch {
	case name == catalog.MinInSyncConfig:
		m.missing.add("min.insync.replicas is left out, since every write here waits for a majority of the replicas", t.String())
	case catalog.CheckQueueArguments(m.Vhost, t.name, arguments) != nil:
		m.missing.add(fmt.Sprintf("The config %s=%s is left out, since usagi does not offer it", name, value), t.String())
	default:
		t.configs[name] = value
	}
}

func (m *kafkaMigration) defineTopics(ctx context.Context) error {
	if err := m.readConfigs(ctx); err != nil {
		return err
	}
	var list []apitypes.Topic
	if err := m.request(ctx, nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("usagi", "topics", m.Vhost)}, &list); err != nil {
		return err
	}
	here := map[string]apitypes.Topic{}
	for _, t := range list {
		here[t.Name] = t
	}
	for _, t := range m.included() {
		var err error
		if existing, found := here[t.name]; found {
			err = m.fitTopic(ctx, t, existing)
		} else {
			err = m.createTopic(ctx, t)
		}
		if nodeclient.StatusOf(err) == http.StatusBadRequest {
			m.exclude(t, "usagi refuses them: "+err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *kafkaMigration) topicPath(t *topic) string {
	return nodeclient.Path("usagi", "topics", m.Vhost, t.name)
}

func (m *kafkaMigration) createTopic(ctx context.Context, t *topic) (err error) {
	body := map[string]any{"partitions": len(t.partitions)}
	if len(t.configs) > 0 {
		body["arguments"] = map[string]any{catalog.ConfigsArgument: t.configs}
	}
	if !m.DryRun {
		err = m.request(ctx, nodeclient.Request{Method: http.MethodPost, Path: m.topicPath(t), Body: body}, nil)
	}
	if nodeclient.StatusOf(err) == http.StatusConflict { // the reply to an earlier try was lost
		err = nil
	}
	t.created = err == nil
	return err
}

// fitTopic gives a topic that is here already as many partitions as the source's. Its configs stay.
func (m *kafkaMigration) fitTopic(ctx context.Context, t *topic, here apitypes.Topic) error {
	if here.Partitions > len(t.partitions) {
		m.notes.add("They have more partitions here, so keys that are produced here go to other partitions than they did there", t.String())
	}
	if err := m.compareConfigs(ctx, t); err != nil || here.Partitions >= len(t.partitions) || m.DryRun {
		return err
	}
	return m.request(ctx, nodeclient.Request{Method: http.MethodPatch, Path: m.topicPath(t), Body: map[string]any{"partitions": len(t.partitions)}}, nil)
}

// compareConfigs reports the configs that a topic which is here already would have got, and does not have.
func (m *kafkaMigration) compareConfigs(ctx context.Context, t *topic) error {
	var here apitypes.Topic
	if err := m.request(ctx, nodeclient.Request{Method: http.MethodGet, Path: m.topicPath(t)}, &here); err != nil {
		return err
	}
	for _, config := range here.Configs {
		if wanted, set := t.configs[config.Name]; set && wanted != config.Value {
			m.notes.add("They are here already, and keep configs that differ from the source's. 'usagi topic alter' changes them",
				fmt.Sprintf("%s: %s is %s here, and %s there", t, config.Name, config.Value, wanted))
		}
	}
	return nil
}
