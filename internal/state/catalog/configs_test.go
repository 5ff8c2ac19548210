package catalog

import (
	"reflect"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

func texts(pairs ...string) (table fieldtable.Table) {
	for i := 0; i < len(pairs); i += 2 {
		table = table.With(pairs[i], fieldtable.Text(pairs[i+1]))
	}
	return table
}

func TestConfigsAndArgumentsGiveTheSameRetention(t *testing.T) {
	const none = backlog.Unlimited
	usual := &backlog.Cleaning{SegmentAge: 7 * day, MaxLag: none, DirtyRatio: 0.5, TombstoneLife: day}
	for _, c := range []struct {
		configs   fieldtable.Table
		arguments string
		want      backlog.Retention
	}{
		{texts("cleanup.policy", "delete", "segment.ms", "5"), `{"x-segment-ms": 5}`, backlog.Retention{MaxAge: none, MaxBytes: none}},
		{
			texts("cleanup.policy", "compact", "retention.ms", "2000", "retention.bytes", "9"),
			`{"x-cleanup-policy": "compact", "x-max-age": "2s", "x-max-length-bytes": 9}`,
			backlog.Retention{MaxAge: none, MaxBytes: none, Cleaning: usual},
		},
		{
			texts("cleanup.policy", "delete, compact", "retention.ms", " 2000 ", "retention.bytes", "9", "max.compaction.lag.ms", endless),
			`{"x-cleanup-policy": "compact,delete", "x-max-age": "2s", "x-max-length-bytes": 9}`,
			backlog.Retention{MaxAge: 2000, MaxBytes: 9, Cleaning: usual},
		},
		{
			texts("cleanup.policy", "compact", "segment.ms", "1", "min.compaction.lag.ms", "2", "max.compaction.lag.ms", "3",
				"min.cleanable.dirty.ratio", "0.001", "delete.retention.ms", "0"),
			`{"x-cleanup-policy": "compact", "x-segment-ms": 1, "x-min-compaction-lag-ms": 2, "x-max-compaction-lag-ms": 3,
				"x-min-cleanable-dirty-ratio": 0.001, "x-delete-retention-ms": 0}`,
			backlog.Retention{MaxAge: none, MaxBytes: none, Cleaning: &backlog.Cleaning{SegmentAge: 1, MinLag: 2, MaxLag: 3, DirtyRatio: 0.001}},
		},
	} {
		n := newNode(t)
		var arguments fieldtable.Table
		n.ok(arguments.UnmarshalJSON([]byte(c.arguments)))
		n.ok(n.client.CreateTopic(TopicSpec{Name: "configs", Partitions: 1, Configs: c.configs}))
		n.ok(n.client.CreateTopic(TopicSpec{Name: "arguments", Partitions: 1, Arguments: arguments}))
		c.want.SegmentBytes = defaultSegmentBytes
		for _, q := range n.restart().QueuesIn("/") {
			if got := *q.Settings().Stream; !reflect.DeepEqual(got, c.want) {
				t.Errorf("%s, as %s: got %+v and %+v", c.arguments, q.Name, got, got.Cleaning)
			}
		}
	}
}
