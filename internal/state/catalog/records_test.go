package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

const goldenTable = "\x04\x01kt\x01"

// golden is the format on disk. An entry may be added, but never changed.
var golden = []struct {
	change change
	bytes  string
}{
	{&markSeeded{}, "\x01\x00\x00\x00\x00"},
	{&reserveQueueIDs{300}, "\x02\x02\x00\x00\x00\xac\x02"},
	{&addVhost{"v"}, "\x03\x02\x00\x00\x00\x01v"},
	{&putUser{user{"u", secret{algorithm: "sha256", hash: "h"}, []string{"s", "t"}, nil}}, "\x05\x10\x00\x00\x00\x01u\x06sha256\x01h\x02\x01s\x01t"},
	{&putScramKeys{"u", "k"}, "\x25\x04\x00\x00\x00\x01u\x01k"},
	{&enableScram{"k"}, "\x26\x02\x00\x00\x00\x01k"},
	{&setPermissions{"v", "u", Permissions{"c", "w", "r"}}, "\x07\x0a\x00\x00\x00\x01v\x01u\x01c\x01w\x01r"},
	{&addExchange{"v", ExchangeSpec{Name: "x", Type: "topic", Durable: true, AutoDelete: true, Arguments: table("k", true)}, nil, EffectivePolicy{}},
		"\x09\x11\x00\x00\x00\x01v\x01x\x05topic\x01\x00" + goldenTable},
	{&addQueue{&Queue{ID: 7, shard: 2, Vhost: "v", Name: "q", Durable: true, AutoDelete: true, Arguments: table("k", true)}},
		"\x0b\x0c\x00\x00\x00\x01v\x01q\x07\x02\x01" + goldenTable},
	{&addExchange{"v", ExchangeSpec{Name: "d", Type: "x-delayed-message", Durable: true, Arguments: table("x-delayed-type", "topic")},
		&Queue{ID: 8, shard: 2, Vhost: "v", Name: "d", Durable: true, Hidden: true, Delays: true}, EffectivePolicy{}},
		"\x09\x34\x00\x00\x00\x01v\x01d\x11x-delayed-message\x00\x00\x19\x0ex-delayed-typeS\x00\x00\x00\x05topic\x08\x02"},
	{&addBinding{"v", Binding{"x", "q", false, "#", table("k", true)}}, "\x0d\x0e\x00\x00\x00\x01v\x01x\x01q\x00\x01#" + goldenTable},
	{&describeVhost{"v", VhostMetadata{"d", []string{"t"}, "quorum", true}}, "\x0f\x0f\x00\x00\x00\x01v\x01d\x01\x01t\x06quorum\x01"},
	{&limitVhost{"v", Limits{"b": 2, "a": 1}}, "\x10\x09\x00\x00\x00\x01v\x02\x01a\x01\x01b\x02"},
	{&limitUser{"u", Limits{"a": -1}}, "\x11\x0f\x00\x00\x00\x01u\x01\x01a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"},
	{&setTopicPermissions{TopicGrant{"u", "v", "x", "w", "r"}}, "\x12\x0a\x00\x00\x00\x01v\x01u\x01x\x01w\x01r"},
	{&putPolicy{policy: Policy{"v", "p", "q", "all", 3, table("k", true), true, nil}}, "\x14\x11\x00\x00\x00\x01v\x01p\x01\x01q\x03all\x03" + goldenTable},
	{&putPolicy{policy: Policy{"v", "r", "q", "all", 3, table("k", true), true, &Reach{[]string{Stream}, []string{"k"}, 2}}},
		"\x21\x1d\x00\x00\x00\x01v\x01r\x01\x01q\x03all\x03" + goldenTable + "\x01\x06stream\x01\x01k\x02"},
	{&setPastTTLs{"v", "q", 7, backlog.PastTTLs{{Until: 5, TTL: backlog.Unlimited}, {Until: 6, TTL: 9}}},
		"\x20\x13\x00\x00\x00\x01v\x01q\x07\x02\x05\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x06\x09"},
	{&setConfigs{vhost: "v", name: "q", id: 7, configs: table("k", true)}, "\x28\x0a\x00\x00\x00\x01v\x01q\x07" + goldenTable},
	{&putParameter{"g", "1"}, "\x16\x04\x00\x00\x00\x01g\x011"},
	{&putLayout{"{}"}, "\x18\x03\x00\x00\x00\x02{}"},
	{&placeQueue{vhost: "v", name: "q", id: 7, Placement: Placement{Shard: 2, To: 3, Relocation: 9}}, "\x19\x08\x00\x00\x00\x01v\x01q\x07\x02\x03\x09"},
	{&placeQueue{vhost: "v", name: "q", id: 7, Placement: Placement{Shard: 2, Relocation: 9, Moves: 4}}, "\x24\x09\x00\x00\x00\x01v\x01q\x07\x02\x00\x09\x04"},
	{&addQueue{&Queue{ID: 9, shard: LocalShardOf(1), Vhost: "v", Name: "r", Arguments: table("k", true), boot: 5, ownerToken: 6}},
		"\x1a\x12\x00\x00\x00\x01v\x01r\x09\x81\x80\x80\x80\x08\x00" + goldenTable + "\x05\x06"},
	{&addExchange{"v", ExchangeSpec{Name: "n", Type: "topic", Arguments: table("k", true)}, nil, EffectivePolicy{}},
		"\x1b\x11\x00\x00\x00\x01v\x01n\x05topic\x00\x00" + goldenTable},
	{&stamp{4, 8}, "\x1c\x02\x00\x00\x00\x04\x08"},
	{&putShovel{Shovel{"v", "s", "{}", []string{"a"}, Definer{Name: "u", Exists: true}, 1, 2, 3, 4, Progress{Position{5, 6, true, 7, false}, 8, true}, nil}},
		"\x1d\x19\x00\x00\x00\x01v\x01s\x02{}\x01\x01a\x01u\x01\x00\x01\x02\x03\x04\x05\x06\x07\x08\x01\x00\x01"},
	{&advanceShovel{"v", "s", Progress{Position{1, 2, false, 3, true}, 4, false}}, "\x1f\x0b\x00\x00\x00\x01v\x01s\x01\x02\x03\x04\x00\x01\x00"},
	{&advancePartitions{"v", "s", 9, []partitionProgress{{8, Progress{Position{1, 2, true, 3, false}, 4, false}}}},
		"\x27\x0e\x00\x00\x00\x01v\x01s\x09\x01\x08\x01\x02\x03\x04\x01\x00\x00"},
	{&addAuditEntry{audit.Addition{Kind: audit.Logins, Share: audit.Share{Actor: 5, Action: 6}, Encoded: "e", Token: 7, Replaces: true, ReplacedKind: audit.Messages}},
		"\x22\x08\x00\x00\x00\x04\x05\x06\x01e\x07\x01\x01"},
	{&putAuditTrail{audit.Trail{LastID: 9, Lists: [audit.Kinds]audit.List{
		{Dropped: 2, DroppedID: 3, DroppedAt: 4, Entries: []audit.Stored{{ID: 8, Token: 7, Share: audit.Share{Actor: 5, Action: 6}, Encoded: "e"}}},
	}}}, "\x23\x1b\x00\x00\x00\x09\x02\x03\x04\x01\x08\x07\x05\x06\x01e" + string(make([]byte, 16))},
	{&deleteShovel{"v", "s"}, "\x1e\x04\x00\x00\x00\x01v\x01s"},
	{&deleteParameter{"g"}, "\x17\x02\x00\x00\x00\x01g"},
	{&deletePolicy{"v", "p", true}, "\x15\x05\x00\x00\x00\x01v\x01p\x01"},
	{&clearTopicPermissions{"v", "u", []string{"x"}}, "\x13\x07\x00\x00\x00\x01v\x01u\x01\x01x"},
	{&deleteBinding{"v", Binding{"x", "y", true, "", nil}}, "\x0e\x09\x00\x00\x00\x01v\x01x\x01y\x01\x00\x00"},
	{&deleteQueue{"v", "q"}, "\x0c\x04\x00\x00\x00\x01v\x01q"},
	{&deleteExchange{"v", "x"}, "\x0a\x04\x00\x00\x00\x01v\x01x"},
	{&clearPermissions{"v", "u"}, "\x08\x04\x00\x00\x00\x01v\x01u"},
	{&deleteUser{"u"}, "\x06\x02\x00\x00\x00\x01u"},
	{&deleteVhost{"v"}, "\x04\x02\x00\x00\x00\x01v"},
}

func TestRecordFormat(t *testing.T) {
	pinned := map[record.Kind]bool{}
	for _, g := range golden {
		pinned[kindOf(g.change)] = true
		if got := encode([]change{g.change}); string(got) != g.bytes {
			t.Errorf("%T is written as %q, want %q", g.change, got, g.bytes)
		}
		if got, err := decode([]byte(g.bytes)); err != nil || !reflect.DeepEqual(got, []change{g.change}) {
			t.Errorf("%T is read as %+v: %v", g.change, got, err)
		}
	}
	if len(pinned) != len(kinds)-1 {
		t.Errorf("%d of %d kinds are pinned", len(pinned), len(kinds)-1)
	}
}

func TestUnreadableBatchChangesNothing(t *testing.T) {
	n := newNode(t)
	before, sound := n.Snapshot(), encode([]change{&deleteVhost{"/"}})
	for bad, want := range map[string]string{
		"\xc8\x00\x00\x00\x00":     record.UnknownKind(200).Error(),
		"\x00\x00\x00\x00\x00":     record.UnknownKind(0).Error(),
		"\x03\x09\x00":             "malformed record",
		"\x01\x01\x00\x00\x00\x00": "catalog record of kind 1: malformed record",
		string(encode([]change{&addQueue{&Queue{Durable: true, Arguments: []byte("\x01k?")}}})):                 "catalog record of kind 11: malformed record",
		string(encode([]change{&addExchange{"/", ExchangeSpec{Name: "x", Type: "z"}, nil, EffectivePolicy{}}})): `exchange "x": unknown exchange type 'z'`,
	} {
		err := n.Apply(slices.Concat(sound, []byte(bad)))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(want, "malformed") != errors.Is(err, record.ErrMalformed) {
			t.Errorf("%q gave %v, want %s", bad, err, want)
		}
	}
	if !bytes.Equal(n.Snapshot(), before) {
		t.Error("the sound record was applied")
	}
}

func clusterOnly(ch change) bool { return kindOf(ch) >= 24 && kindOf(ch) <= 28 }

func FuzzApply(f *testing.F) {
	var batch []byte
	for _, g := range golden {
		f.Add(slices.Concat(batch, []byte(g.bytes)))
		if !clusterOnly(g.change) {
			batch = append(batch, g.bytes...)
		}
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		if changes, _ := decode(batch); slices.ContainsFunc(changes, clusterOnly) {
			return // a lone node's log never has them
		}
		// Things that are not durable stand in the way, and must make no difference.
		n := emptyNode(t)
		n.ok(n.Seed(InitialDefinitions("v", "u", "")))
		a, err := n.Connect(InternalUser("u"), "v")
		n.ok(err)
		n.ok(a.DeclareExchange(ExchangeSpec{Name: "x", Type: "direct"}))
		n.ok(errOf(a.DeclareQueue(QueueSpec{Name: "q", Exclusive: true})))
		n.ok(a.Bind(Binding{Source: "x", Destination: "q"}))

		if n.Apply(batch) == nil {
			n.batches = append(n.batches, batch)
			n.Start()
		}
		want := describe(n, true)
		for _, rebuilt := range []*node{replay(t, n.batches...), replay(t, n.Snapshot())} {
			if got := describe(rebuilt, false); !slices.Equal(got, want) {
				t.Fatalf("rebuilt\n%v\nwant\n%v", got, want)
			}
		}
	})
}

// A cluster's snapshot is known by the stamp at its end.
func TestNoKindInASnapshotSortsAfterTheStamp(t *testing.T) {
	neverInASnapshot := []record.Kind{kindOf(new(deleteShovel)), kindOf(new(advanceShovel)), kindOf(new(addAuditEntry))}
	for kind := range record.Kind(len(kinds)) {
		if cmp.Or(ranks[kind], kind) > kindOf(new(stamp)) && !slices.Contains(neverInASnapshot, kind) {
			t.Errorf("kind %d needs a rank", kind)
		}
	}
}
