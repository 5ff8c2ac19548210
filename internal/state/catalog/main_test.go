package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"log"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// TestMain fixes the seed of the property tests. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// tester is a *testing.T, a *testing.B or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

// node is a catalog with a log in memory and a record of what it asked the broker to do. Its client
// is the administrator guest, in the vhost /.
type node struct {
	*Catalog
	client *Access
	t      tester

	batches      [][]byte
	beforeCommit func() error
	live         map[*Queue]bool
	updated      []string
	logged       bytes.Buffer
}

func emptyNode(t tester) *node {
	n := &node{t: t, live: map[*Queue]bool{}}
	n.Catalog = New(n, n, Options{Logger: slog.New(slog.NewTextHandler(&n.logged, nil)), Hashing: SHA256})
	return n
}

func newNode(t tester) *node {
	n := emptyNode(t)
	n.ok(n.Seed(InitialDefinitions("/", "guest", "guest")))
	n.client = n.connect()
	return n
}

func (n *node) Commit(batch []byte) (err error) {
	if n.beforeCommit != nil {
		if err := n.beforeCommit(); err != nil {
			return err
		}
	}
	n.batches = append(n.batches, batch)
	var applying sync.WaitGroup
	applying.Go(func() {
		scratch := slices.Clone(batch)
		err = n.Apply(scratch)
		clear(scratch)
	})
	applying.Wait()
	return err
}

func (n *node) Create(q *Queue) { n.live[q] = true }

func (n *node) Update(q *Queue) { n.updated = append(n.updated, q.Name) }

func (n *node) Drop(q *Queue) {
	if !n.live[q] {
		n.t.Fatalf("dropped %s, which is not live", q)
	}
	delete(n.live, q)
}

// replay returns a new node that has applied batches and nothing else.
func replay(t tester, batches ...[]byte) *node {
	n := emptyNode(t)
	for _, batch := range batches {
		n.ok(n.Apply(batch))
	}
	n.Start()
	n.batches = slices.Clone(batches)
	if len(n.live) > 0 {
		t.Fatalf("a replay called Create")
	}
	for _, q := range n.Queues() {
		n.live[q] = true
	}
	return n
}

func (n *node) restart() *node {
	again := replay(n.t, n.batches...)
	again.client = again.connect()
	return again
}

func (n *node) ok(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("unexpected error: %v", err)
	}
}

// refused checks a refusal. In text, " IV" stands for " in vhost '/'".
func (n *node) refused(err error, kind refusal.Kind, text string) {
	n.t.Helper()
	text = strings.ReplaceAll(text, " IV", " in vhost '/'")
	if !refusal.Is(err, kind) || err.Error() != text {
		n.t.Fatalf("\n got %#v\nwant kind %d, %q", err, kind, text)
	}
}

// put defines one thing, and returns the cause of a refusal without the name of the entry.
func (n *node) put(d Definitions) error {
	err := n.Define(d)
	return cmp.Or(errors.Unwrap(err), err)
}

func (n *node) AddVhost(name string) error { return n.put(Definitions{Vhosts: []Vhost{{Name: name}}}) }

func (n *node) PutUser(name, password string, tags []string) error {
	return n.put(Definitions{Users: []User{{Name: name, Tags: tags, Credential: &Credential{Password: password}}}})
}

func (n *node) SetPermissions(user, vhost string, p Permissions) error {
	return n.put(Definitions{Grants: []Grant{{user, vhost, p}}})
}

func (n *node) connect() *Access {
	n.t.Helper()
	a, err := n.Connect(InternalUser("guest"), "/")
	n.ok(err)
	return a
}

func (n *node) declare(spec QueueSpec) *Queue {
	n.t.Helper()
	q, err := n.client.DeclareQueue(spec)
	n.ok(err)
	return q
}

func (n *node) exchange(name, kind string, arguments ...any) {
	n.t.Helper()
	n.ok(n.client.DeclareExchange(ExchangeSpec{Name: name, Type: kind, Durable: true, Arguments: table(arguments...)}))
}

// bound declares a durable queue and binds it.
func (n *node) bound(queue, exchange, key string, arguments ...any) {
	n.t.Helper()
	n.declare(QueueSpec{Name: queue, Durable: true})
	n.ok(n.client.Bind(Binding{Source: exchange, Destination: queue, Key: key, Arguments: table(arguments...)}))
}

func (n *node) link(source, destination, key string) {
	n.t.Helper()
	n.ok(n.client.Bind(Binding{Source: source, Destination: destination, ToExchange: true, Key: key}))
}

func (n *node) hasExchange(name string) bool {
	return n.client.DeclareExchange(ExchangeSpec{Name: name, Passive: true}) == nil
}

// routes checks which queues a message reaches. want has their names in order, between spaces.
func (n *node) routes(r *Router, want, exchange, key string, headers ...any) {
	n.t.Helper()
	queues, err := r.Route([]byte(exchange), []byte(key), table(headers...), nil)
	n.ok(err)
	if got := namesOf(queues); got != want {
		n.t.Fatalf("%q to %q reached %q, want %q", key, exchange, got, want)
	}
}

// namesOf puts the name of a hidden queue in brackets.
func namesOf(queues []*Queue) string {
	var names []string
	for _, q := range queues {
		if q.Hidden {
			names = append(names, "("+q.Name+")")
		} else {
			names = append(names, q.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// table takes names and values in turn.
func table(pairs ...any) (t fieldtable.Table) {
	for i := 0; i < len(pairs); i += 2 {
		t = t.With(pairs[i].(string), valueOf(pairs[i+1]))
	}
	return t
}

func valueOf(v any) fieldtable.Value {
	switch v := v.(type) {
	case fieldtable.Value:
		return v
	case string:
		return fieldtable.Text(v)
	case int:
		return fieldtable.Int32(int32(v))
	case int64:
		return fieldtable.Int64(v)
	case bool:
		return fieldtable.Bool(v)
	case []any:
		var items []fieldtable.Value
		for _, item := range v {
			items = append(items, valueOf(item))
		}
		return fieldtable.Array(items...)
	}
	return fieldtable.Value{Type: fieldtable.TypeVoid}
}

func errOf[T any](_ T, err error) error { return err }

func always(*Queue) error { return nil }
