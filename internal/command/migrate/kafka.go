package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// KafkaOptions say what to copy from a Kafka. Source and Progress are required.
type KafkaOptions struct {
	Source   KafkaSource
	Progress func(Progress) // in offsets

	// Topics are all but Kafka's internal ones, if it is empty.
	Topics []string
	// Vhost is empty for the one whose topics the node's Kafka clients see.
	Vhost string
	// Wait is how long either side may fail, or make no progress.
	Wait time.Duration

	DryRun    bool
	Overwrite bool // replace the offsets that groups have committed here
}

// KafkaReport is what a run did, or a dry run would do. Names are as the source sent them, so whoever shows them must escape them.
type KafkaReport struct {
	DryRun bool     `json:"dry_run"`
	Vhost  string   `json:"vhost"`
	Topics []*Topic `json:"topics"`
	// Groups counts those that have got a position.
	Groups int `json:"groups"`
	// Problems are what another run has to bring, once they are fixed, and Missing is what no run will.
	Problems []apitypes.Remark `json:"problems"`
	Missing  []apitypes.Remark `json:"lacks"`
	Notes    []apitypes.Remark `json:"notes"`
}

// Topic is the counts for one topic.
type Topic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	Created    bool   `json:"created"`
	// Copied is how many offsets this run has copied, and Left how many it has not. Some offsets have no record.
	Copied uint64 `json:"copied"`
	Left   uint64 `json:"left"`
	// Positions counts the offsets of groups that it has committed.
	Positions int `json:"positions"`
}

// Finished says that the node has all that the source had when the run ended.
func (r *KafkaReport) Finished() bool { return len(r.Problems) == 0 }

type kafkaMigration struct {
	KafkaOptions
	node   *nodeclient.API
	source *kafkaClient
	topics []*topic
	groups map[string]bool // that have got a position

	progress                 Progress
	problems, missing, notes remarks
}

// RunKafka copies what it can, and changes nothing at the source. The report is nil if the run did not get as far as the topics.
// Otherwise it is valid even with an error.
func RunKafka(ctx context.Context, node *nodeclient.API, o KafkaOptions) (*KafkaReport, error) {
	source, err := o.Source.connect(o.Wait)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	m := &kafkaMigration{KafkaOptions: o, node: node, source: source, groups: map[string]bool{}}
	if err := m.findVhost(ctx); err != nil {
		return nil, err
	}
	if err := m.listTopics(ctx); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{m.findUnbrought, m.defineTopics, m.copyRecords, m.copyPositions, m.countLeft} {
		if err == nil {
			err = step(ctx)
		}
	}
	report := &KafkaReport{
		DryRun: o.DryRun, Vhost: m.Vhost, Topics: []*Topic{}, Groups: len(m.groups),
		Problems: m.problems.all(), Missing: m.missing.all(), Notes: m.notes.all(),
	}
	for _, t := range m.topics {
		report.Topics = append(report.Topics, t.row())
	}
	return report, err
}

func (m *kafkaMigration) findVhost(ctx context.Context) error {
	path := nodeclient.Path("usagi", "kafka-copy")
	if m.Vhost != "" {
		path = nodeclient.Path("usagi", "kafka-copy", m.Vhost)
	}
	var target apitypes.CopyTarget
	switch err := m.node.Get(ctx, path, &target); {
	case nodeclient.StatusOf(err) == http.StatusNotFound && m.Vhost != "":
		return fmt.Errorf("%s has no vhost %q, or is too old a usagi to take topics from Kafka", m.node, m.Vhost)
	case nodeclient.StatusOf(err) == http.StatusNotFound:
		return fmt.Errorf("%s is no usagi, or too old a one to take topics from Kafka", m.node)
	case err != nil:
		return err
	}
	m.Vhost = target.Vhost
	if target.HiddenFromKafka != "" {
		m.notes.add("Kafka's clients will not see the topics here as things are", target.HiddenFromKafka)
	}
	return nil
}

// post calls the node, and waits for one that is down or blocked. Every call of this migration may be repeated.
func (m *kafkaMigration) post(ctx context.Context, what string, body, reply any) error {
	return m.request(ctx, nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "kafka-copy", m.Vhost, what), Body: body}, reply)
}

func (m *kafkaMigration) request(ctx context.Context, r nodeclient.Request, reply any) error {
	err := retryNode(ctx, m.Wait, m.showWaiting, func(bool) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return m.node.Do(ctx, r, reply)
	})
	if err != nil && ctx.Err() != nil {
		return errInterrupted
	}
	return err
}

var errInterrupted = errors.New("it was interrupted")

func (m *kafkaMigration) showWaiting(cause error) {
	m.Progress(Progress{m.progress.Moved, m.progress.Total, cause.Error()})
}
