package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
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

func configOfTopic(n *node, name string) string {
	t, _ := n.Topic("/", "t")
	configs := t.Configs()
	c := configs[slices.IndexFunc(configs, func(c Config) bool { return c.Name == name })]
	return c.Value + " from " + string(c.Source)
}

func TestAnAlterationIsOneEntryThatOutlivesEverything(t *testing.T) {
	n := newNode(t)
	declared := table("x-queue-type", "stream", "x-max-age", "1h", "x-max-length-bytes", 500)
	n.ok(n.client.CreateTopic(TopicSpec{Name: "t", Partitions: 2, Arguments: declared}))
	follower, entries := n.restart(), len(n.batches)
	change := Alteration{Topic: "t", Edits: []ConfigEdit{{SetConfig, "retention.ms", "1500"}, {DeleteConfig, "retention.bytes", ""}}}
	n.ok(n.client.AlterTopic(change))
	n.ok(n.client.AlterTopic(change))
	if len(n.batches) != entries+1 || !slices.Equal(n.updated, []string{"t-0", "t-1"}) {
		t.Errorf("it took %d entries, and updated %v", len(n.batches)-entries, n.updated)
	}
	n.ok(n.client.GrowTopic(TopicSpec{Name: "t", Partitions: 3}))
	imported := emptyNode(t)
	imported.ok(imported.Define(n.Export()))
	follower.started = true
	follower.ok(follower.Replace(n.Snapshot()))
	for how, n := range map[string]*node{"live": n, "replayed": n.restart(), "snapshot": replay(t, n.Snapshot()), "imported": imported, "replaced": follower} {
		if age, size := configOfTopic(n, "retention.ms"), configOfTopic(n, "retention.bytes"); age != "1500 from topic" || size != "-1 from default" {
			t.Errorf("%s: the age is %s and the size %s", how, age, size)
		}
		for _, name := range []string{"t-0", "t-1", "t-2"} {
			q, err := n.connect().DeclareQueue(QueueSpec{Name: name, Durable: true, Arguments: declared})
			if err != nil || q.Settings().Stream.MaxAge != 1500 || q.Settings().Stream.MaxBytes != backlog.Unlimited {
				t.Errorf("%s: a redeclare of %s gives %v, or other settings", how, name, err)
			}
		}
	}
}

func TestAConfigWinsOverAPolicyButNotOverAnOperatorPolicy(t *testing.T) {
	n := newNode(t)
	n.ok(n.client.CreateTopic(TopicSpec{Name: "t", Partitions: 1, Configs: texts("retention.ms", "5", "retention.bytes", "900")}))
	n.ok(n.put(Definitions{Policies: []Policy{
		{Vhost: "/", Name: "usual", Pattern: ".", ApplyTo: "streams", Definition: table("max-age", "1m", "compression-type", "zstd")},
		{Vhost: "/", Name: "cap", Pattern: ".", ApplyTo: "streams", Definition: table("max-length-bytes", 100), Operator: true},
	}}))
	check := func(name, want string, inForce func(*backlog.Retention) any) {
		t.Helper()
		got := configOfTopic(n, name)
		if actual := fmt.Sprint(inForce(n.Queue("/", "t-0").Settings().Stream), " "); got != want || !strings.HasPrefix(got, actual) {
			t.Errorf("%s is %s and acts as %s, want %s", name, got, actual, want)
		}
	}
	age, size := func(r *backlog.Retention) any { return r.MaxAge }, func(r *backlog.Retention) any { return r.MaxBytes }
	check("retention.ms", "5 from topic", age)
	check("retention.bytes", "100 from policy", size)
	check("compression.type", "zstd from policy", func(*backlog.Retention) any { return n.Queue("/", "t-0").Rules().Compression })
	n.refused(n.client.AlterTopic(Alteration{Topic: "t", Edits: []ConfigEdit{{SetConfig, "retention.bytes", "-1"}}}), refusal.Precondition,
		"topic 't' IV: invalid config: retention.bytes is -1, but the operator policy 'cap' allows at most 100")
	n.ok(n.client.AlterTopic(Alteration{Topic: "t", Replace: true, Edits: []ConfigEdit{{SetConfig, "retention.bytes", "50"}}}))
	check("retention.ms", "60000 from policy", age)
	check("retention.bytes", "50 from topic", size)
}

func TestSomeConfigsAreTakenOnlyAtKafkasDefault(t *testing.T) {
	for name, value := range map[string]string{
		"compression.gzip.level": "-1", "compression.lz4.level": "9", "compression.zstd.level": "3", "local.retention.ms": "-2", "local.retention.bytes": "-2",
		"leader.replication.throttled.replicas": "", "follower.replication.throttled.replicas": "", "message.timestamp.difference.max.ms": "9223372036854775807",
	} {
		problemAt := func(value string) string {
			return problemWithConfigs(fieldtable.Table{}.With(name, fieldtable.Text(value)))
		}
		if problemAt(value) != "" || problemAt("5") == "" {
			t.Errorf("%s gives %q at its default, and %q at 5", name, problemAt(value), problemAt("5"))
		}
	}
}

// FuzzAlteration wants a config to read back as it was set, and a refusal to change nothing.
func FuzzAlteration(f *testing.F) {
	for i, rule := range configRules {
		f.Add(uint8(i), uint8(SetConfig), rule.fallback)
		f.Add(uint8(i), uint8(i), " compact,, NaN")
	}
	f.Fuzz(func(t *testing.T, rule, op uint8, value string) {
		n := emptyNode(t)
		n.ok(n.AddVhost("/"))
		owner, err := n.Connect(Owner, "/")
		n.ok(cmp.Or(err, owner.CreateTopic(TopicSpec{Name: "t", Partitions: 1})))
		edit := ConfigEdit{ConfigOp(op % 4), configRules[int(rule)%len(configRules)].name, value}
		before := configOfTopic(n, edit.Name)
		err = owner.AlterTopic(Alteration{Topic: "t", Edits: []ConfigEdit{edit}})
		got, r := configOfTopic(n, edit.Name), n.Queue("/", "t-0").Settings().Stream
		if err != nil && (got != before || !errors.Is(err, ErrConfig)) || err == nil && edit.Op == SetConfig && got != value+" from topic" {
			t.Errorf("%+v gives %v, and reads back as %q", edit, err, got)
		}
		if r.MaxAge < backlog.Unlimited || r.MaxAge > longestTime || r.MaxBytes < backlog.Unlimited || r.SegmentBytes < 1 {
			t.Errorf("%+v gives %+v", edit, r)
		}
	})
}

func BenchmarkAlterTopic(b *testing.B) {
	for _, partitions := range []int{1, 10_000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			n := newNode(b)
			n.ok(n.client.CreateTopic(TopicSpec{Name: "t", Partitions: partitions}))
			for i := 0; b.Loop(); i++ {
				n.ok(n.client.AlterTopic(Alteration{Topic: "t", Edits: []ConfigEdit{{SetConfig, "retention.ms", fmt.Sprint(i)}}}))
			}
		})
	}
}
