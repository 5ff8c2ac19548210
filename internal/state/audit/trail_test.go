package audit

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var allKinds = []Kind{Administration, Messages, Exports, Definitions, Logins}

func add(t *Trail, e Entry) { t.Add(Addition{Kind: e.Kind, Share: e.Share(), Encoded: e.Encode()}) }

func oldest(t *Trail, kind Kind) Entry { return t.Lists[kind].Entries[0].decode(kind) }

func names(t *Trail, before uint64, kinds ...Kind) (names []string) {
	for e := range t.Newest(kinds, before) {
		names = append(names, e.Name)
	}
	return names
}

func TestAnEntryComesBackAsItWasStored(t *testing.T) {
	for _, messages := range []*int{nil, new(0), new(7)} {
		want := Entry{
			ID: 1, Kind: Messages, Time: 5, Node: "n", User: "u", Origin: Origin{HTTP, "a:1"}, Action: "x.y", Vhost: "v", Name: "q\xff",
			Details: Details("to", "r", "tags", []string{"a"}), Messages: messages, Repeats: 3, Unfinished: true,
		}
		var trail Trail
		add(&trail, want)
		if got := oldest(&trail, Messages); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestAFloodOfOneKindCostsTheOthersNothing(t *testing.T) {
	for _, flooded := range allKinds {
		var trail Trail
		for _, kind := range allKinds {
			add(&trail, Entry{Kind: kind, Name: "first"})
		}
		const flood = 30_000
		for range flood {
			add(&trail, Entry{Kind: flooded, Name: strings.Repeat("x", 200)})
		}
		for _, kind := range allKinds {
			if oldest := oldest(&trail, kind); (oldest.Name == "first") == (kind == flooded) {
				t.Errorf("after a flood of %s, the oldest of %s is %.9s", flooded, kind, oldest.Name)
			}
		}
		list := trail.Clone().Lists[flooded]
		if list.size > kinds[flooded].room || list.size != trail.Lists[flooded].size || int(list.Dropped)+len(list.Entries) != flood+1 {
			t.Errorf("%s has %d entries in %d bytes, and has dropped %d", flooded, len(list.Entries), list.size, list.Dropped)
		}
	}
}

func TestAFloodPushesOutOnlyItself(t *testing.T) {
	for name, flood := range map[string]func(int) Entry{
		"another user's":                 func(int) Entry { return Entry{User: "eve", Action: "user.created"} },
		"another user's of many actions": func(i int) Entry { return Entry{User: "eve", Action: strconv.Itoa(i % 20)} },
		"the same user's of another":     func(int) Entry { return Entry{User: "ann", Action: "policy.set"} },
	} {
		var trail Trail
		const kept = 1000
		for range kept {
			add(&trail, Entry{User: "ann", Action: "user.created", Name: "kept"})
		}
		for i := range 40_000 {
			e := flood(i)
			e.Name, e.Time = strings.Repeat("x", 200), int64(i)
			add(&trail, e)
		}
		list := trail.Lists[Administration]
		if list.Entries[kept-1].ID != kept || list.Dropped < 20_000 || list.DroppedAt != list.DroppedID-kept-1 {
			t.Errorf("%s: entry %d has the id %d; %d are dropped, up to %d at %d", name, kept, list.Entries[kept-1].ID, list.Dropped, list.DroppedID, list.DroppedAt)
		}
	}
}

func TestAmongManyUsersTheOldestGo(t *testing.T) {
	var trail Trail
	for i := range 20_000 {
		add(&trail, Entry{Kind: Exports, User: strconv.Itoa(i / 10), Name: strings.Repeat("x", i%200)})
	}
	if list := trail.Lists[Exports]; list.Dropped == 0 || list.Entries[0].ID != list.Dropped+1 {
		t.Errorf("%d are dropped, and the oldest is %d", list.Dropped, list.Entries[0].ID)
	}
}

func TestAnEntryIsReplacedByItsToken(t *testing.T) {
	var trail Trail
	trail.Add(Addition{Kind: Messages, Token: 1, Encoded: (&Entry{Name: "begun"}).Encode()})
	trail.Add(Addition{Kind: Messages, Token: 3, Encoded: (&Entry{Name: "other"}).Encode()})
	add(&trail, Entry{Kind: Logins, Name: "login"})
	earlier := trail.Clone()
	trail.Add(Addition{Kind: Definitions, Token: 1, Replaces: true, ReplacedKind: Messages, Encoded: (&Entry{Name: "done"}).Encode()})
	for _, c := range [][2][]string{
		{names(&trail, math.MaxInt, allKinds...), {"done", "login", "other"}},
		{names(&trail, 4, Messages, Definitions), {"other"}},
		{names(&earlier, math.MaxInt, allKinds...), {"login", "other", "begun"}},
	} {
		if !slices.Equal(c[0], c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAHugeEntryIsCutShort(t *testing.T) {
	huge := strings.Repeat("é", 1<<20)
	e := Entry{Name: huge, Details: Details("small", "kept", "pattern", huge, "arguments", Details("a", huge))}.Clipped()
	small, _ := e.Details.Get("small")
	if len(e.Encode()) > 3000 || small.String() != "kept" || !strings.HasSuffix(e.Name, "é…") {
		t.Errorf("%d bytes: %+v", len(e.Encode()), e)
	}
}

func TestTheStoredFormOfAnEntry(t *testing.T) {
	e := Entry{Time: 5, Node: "n", User: "u", Origin: Origin{"p", "a"}, Action: "x", Vhost: "v", Name: "q", Details: Details("k", true), Messages: new(7), Repeats: 3}
	if got, want := e.Encode(), "\x05\x01n\x01u\x01p\x01a\x01x\x01v\x01q\x04\x01kt\x01\x08\x03\x00"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
