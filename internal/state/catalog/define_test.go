package catalog

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func site() Definitions {
	return Definitions{
		Vhosts:      []Vhost{{Name: "shop", Metadata: &VhostMetadata{Description: "d", Tags: []string{"eu"}, QueueType: Quorum}}},
		Users:       []User{{Name: "ann", Tags: []string{"management"}, Credential: &Credential{Password: "secret"}}},
		VhostLimits: []LimitsOf{{"shop", Limits{MaxQueues: 3}}},
		UserLimits:  []LimitsOf{{"ann", Limits{MaxChannels: 1}}},
		Grants:      []Grant{{"ann", "shop", Permissions{".*", ".*", ".*"}}},
		TopicGrants: []TopicGrant{{"ann", "shop", "orders", `^{username}\.`, "^$"}},
		Parameters:  []Parameter{{"team", []byte(`{"a":1}`)}},
		Policies:    []Policy{{"shop", "cap", "", "queues", 0, table("max-length", 5), false, new(Reach)}},
		Exchanges: []In[ExchangeSpec]{
			{"shop", ExchangeSpec{Name: "orders", Type: "topic", Durable: true}},
			{"shop", ExchangeSpec{Name: "later", Type: "x-delayed-message", Durable: true, Arguments: table("x-delayed-type", "direct")}},
		},
		Queues: []In[QueueSpec]{{"shop", QueueSpec{Name: "new", Durable: true}}, {"shop", QueueSpec{Name: "scratch"}}},
		Bindings: []In[Binding]{
			{"shop", Binding{Source: "orders", Destination: "new", Key: "#"}}, {"shop", Binding{Source: "orders", Destination: "scratch", Key: "#"}},
			{"shop", Binding{Source: "amq.topic", Destination: "orders", ToExchange: true}},
		},
	}
}

func TestASiteIsDefinedInOneEntryAndExportedWhole(t *testing.T) {
	n := newNode(t)
	before := len(n.batches)
	n.ok(n.Define(site()))
	if got := len(n.batches) - before; got != 1 {
		t.Errorf("it took %d entries", got)
	}
	if q := n.Queue("shop", "new"); q.Type() != Quorum || q.Settings().MaxLength != 5 || n.Queue("shop", "scratch").Type() != Classic {
		t.Errorf("the queue is %s, with %s", q.Type(), spelt(*q.Settings()))
	}
	exported := n.Export()
	n.ok(n.Define(exported))
	other := emptyNode(t)
	other.ok(other.Define(exported))
	for _, same := range []*node{n, other} {
		if got := same.Export(); !reflect.DeepEqual(got, exported) {
			t.Errorf("got\n%+v\nwant\n%+v", got, exported)
		}
	}

	again := replay(t, n.Snapshot())
	if !reflect.DeepEqual(again.Administration(Scope{}), n.Administration(Scope{})) || len(again.Export().Queues) != 1 || len(again.Export().Bindings) != 2 {
		t.Errorf("after a restart there is %+v", again.Export())
	}
	again.ok(errOf(again.Authenticate("", "ann", "secret")))
	ann, err := n.Connect(InternalUser("ann"), "shop")
	n.ok(err)
	n.routes(ann.NewRouter(), "new scratch", "orders", "ann.k")
}

func TestOneWrongEntryChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*Definitions){
		"vhost 'shop': invalid default_queue_type":                       func(d *Definitions) { d.Vhosts[0].Metadata.QueueType = "lazy" },
		"user 'ann': the password hash, of 1 bytes":                      func(d *Definitions) { d.Users[0].Credential = &Credential{Hash: []byte{1}} },
		"user 'ann': unknown hashing algorithm 'rot13'":                  func(d *Definitions) { d.Users[0].Credential.Algorithm = "rot13" },
		"limits of 'ann': unknown limit 'max-queues'":                    func(d *Definitions) { d.UserLimits[0].Limits = Limits{MaxQueues: 1} },
		"permissions of 'bob' in vhost 'shop': user 'bob'":               func(d *Definitions) { d.Grants[0].User = "bob" },
		"topic permissions of 'ann' in vhost 'shop': inval":              func(d *Definitions) { d.TopicGrants[0].Read = "(" },
		"policy 'cap' in vhost 'shoe': vhost shoe not":                   func(d *Definitions) { d.Policies[0].Vhost = "shoe" },
		"exchange 'orders' in vhost 'shop': unknown exch":                func(d *Definitions) { d.Exchanges[0].Spec.Type = "x-jms-topic" },
		"queue 'new' in vhost 'shop': invalid arg":                       func(d *Definitions) { d.Queues[0].Spec.Arguments = table("x-expires", 0) },
		"queue 'scratch' in vhost 'shop': invalid arg":                   func(d *Definitions) { d.Queues[1].Spec.Arguments = table("x-max-length", -1) },
		"binding from 'orders' to 'old' in vhost 'shop': no queue 'old'": func(d *Definitions) { d.Bindings[1].Spec.Destination = "old" },
	} {
		n, d := newNode(t), site()
		before := n.Snapshot()
		spoil(&d)
		if err := n.Define(d); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if !bytes.Equal(n.Snapshot(), before) || len(n.live) > 0 {
			t.Errorf("something came of it: %s", want)
		}
	}
}

func TestADefinitionKeepsWhatItLeavesOut(t *testing.T) {
	n := newNode(t)
	n.ok(n.Define(site()))
	n.ok(n.Define(Definitions{
		Vhosts: []Vhost{{Name: "shop"}}, Users: []User{{Name: "ann"}},
		VhostLimits: []LimitsOf{{"shop", Limits{MaxConnections: 2}}}, UserLimits: []LimitsOf{{"ann", Limits{MaxChannels: Unset}}},
		Queues: []In[QueueSpec]{{"shop", QueueSpec{Name: "new", Durable: true, Arguments: table("x-expires", 1)}}},
	}))
	n.ok(errOf(n.Authenticate("", "ann", "secret")))
	d := n.Administration(Scope{})
	if d.Users[0].Tags[0] != "management" || d.Vhosts[1].Metadata.Description != "d" || d.UserLimits != nil ||
		!reflect.DeepEqual(d.VhostLimits[0].Limits, Limits{MaxConnections: 2, MaxQueues: 3}) {
		t.Errorf("there is %+v", d)
	}
	if !strings.Contains(n.logged.String(), "inequivalent arg 'x-expires'") || n.Queue("shop", "new").Settings().Expires > 0 {
		t.Errorf("the queue that differs was not left alone with a warning: %s", &n.logged)
	}
}

func TestVhostsGiveQueuesATypeAndALimit(t *testing.T) {
	n := newNode(t)
	n.ok(n.Define(site()))
	a, err := n.Connect(Owner, "shop")
	n.ok(err)
	for range 2 {
		if q, err := a.DeclareQueue(QueueSpec{Name: "third", Durable: true}); err != nil || q.Type() != Quorum {
			t.Fatal(q, err)
		}
	}
	n.refused(errOf(a.DeclareQueue(QueueSpec{Name: "q"})), refusal.Precondition, "cannot declare queue 'q': queue limit in vhost 'shop' (3) is reached")
	n.ok(n.Define(Definitions{Vhosts: []Vhost{{Name: "shop", Metadata: &VhostMetadata{Protected: true}}}}))
	n.refused(n.DeleteVhost("shop"), refusal.Precondition, "vhost 'shop' is protected from deletion")
}

func TestTopicPermissions(t *testing.T) {
	n := newNode(t)
	n.ok(n.PutUser("a.b", "", nil))
	n.ok(n.SetPermissions("a.b", "/", Permissions{".*", ".*", ".*"}))
	n.bound("q", "amq.topic", "#")
	a, err := n.Connect(InternalUser("a.b"), "/")
	n.ok(err)
	r := a.NewRouter()
	n.routes(r, "q", "amq.topic", "other")

	n.ok(n.Define(Definitions{TopicGrants: []TopicGrant{{"a.b", "/", "amq.topic", `^{username}\.`, "^in"}, {"a.b", "/", "amq.direct", "", ""}}}))
	const refused = "' in exchange 'amq.topic' IV refused for user 'a.b'"
	for range 2 {
		n.refused(errOf(r.Route([]byte("amq.topic"), []byte("other"), nil, nil)), refusal.Denied, "write access to topic 'other"+refused)
		n.routes(r, "q", "amq.topic", "a.b.c")
	}
	n.refused(errOf(r.Route([]byte("amq.topic"), []byte("axb.c"), nil, nil)), refusal.Denied, "write access to topic 'axb.c"+refused)
	n.refused(errOf(r.Route([]byte("amq.topic"), []byte("a.b.c"), table("BCC", []any{"k"}), nil)), refusal.Denied, "write access to topic 'k"+refused)
	n.routes(r, "", "amq.direct", "not a topic exchange")
	n.ok(a.Bind(Binding{Source: "amq.topic", Destination: "q", Key: "in.#"}))
	n.refused(a.Bind(Binding{Source: "amq.topic", Destination: "q", Key: "out"}), refusal.Denied, "read access to topic 'out"+refused)
	n.refused(a.Unbind(Binding{Source: "amq.topic", Destination: "q", Key: "#"}), refusal.Denied, "read access to topic '#"+refused)

	n.ok(n.ClearTopicPermissions("a.b", "/", "amq.topic"))
	n.routes(r, "q", "amq.topic", "other")
	n.ok(n.DeleteUsers([]string{"a.b"}, false))
	if left := n.Administration(Scope{}).TopicGrants; left != nil {
		t.Errorf("%v outlived its user", left)
	}
}

func TestPasswords(t *testing.T) {
	n := newNode(t)
	n.options.Hashing = ""
	for _, algorithm := range []string{"", SHA256, SHA512, MD5} {
		n.ok(n.Define(Definitions{Users: []User{{Name: "u" + algorithm, Credential: &Credential{Password: "秘密", Algorithm: algorithm}}}}))
	}
	if u, _ := n.User("u"); u.Credential.Algorithm != PBKDF2 || u.Credential.Password != "" {
		t.Errorf("a new password is kept as %+v", u.Credential)
	}
	other := emptyNode(t)
	other.ok(other.Define(n.Export()))
	for _, algorithm := range []string{"", SHA256, SHA512, MD5} {
		name := "u" + algorithm
		for _, password := range []string{"wrong", "秘密", "秘密", "wrong", ""} { // before and after it has been seen
			if err := errOf(other.Authenticate("", name, password)); (err == nil) != (password == "秘密") {
				t.Errorf("%s with %q: %v", name, password, err)
			}
		}
	}
	other.ok(other.PutUser("u", "changed", nil))
	other.refused(errOf(other.Authenticate("", "u", "秘密")), refusal.Denied, "wrong password for user 'u'")
}

func TestAScopeLeavesOutOtherVhostsAndUsers(t *testing.T) {
	n := newNode(t)
	n.ok(n.put(InitialDefinitions("shop", "ada", "guest")))
	n.ok(n.SetPermissions("guest", "shop", Permissions{}))
	n.declare(QueueSpec{Name: "q", Durable: true})
	for scope, grants := range map[Scope]int{{}: 3, {Vhost: "shop"}: 2, {User: "guest"}: 2, {"shop", "ada"}: 1, {"/", "ada"}: 0, {Vhost: "none"}: 0} {
		if got := n.Administration(scope).Grants; len(got) != grants {
			t.Errorf("%+v has %v", scope, got)
		}
	}
	if d := n.ExportVhost("shop"); len(d.Vhosts) != 1 || d.Queues != nil || d.Users != nil {
		t.Errorf("the export of one vhost is %v", d)
	}
}

func TestAnImportPassesOverRabbitMQsOwnExchanges(t *testing.T) {
	n := newNode(t)
	const log = "amq.rabbitmq.log"
	d := Definitions{Exchanges: []In[ExchangeSpec]{
		{"/", ExchangeSpec{Name: log, Type: "topic", Durable: true, Internal: true}}, {"/", ExchangeSpec{Name: "orders", Type: "topic"}},
	}}
	n.ok(n.Define(d))
	if n.hasExchange(log) || !n.hasExchange("orders") {
		t.Errorf("there are %v", n.ExchangesIn("/"))
	}
	d.Bindings = []In[Binding]{{"/", Binding{Source: log, Destination: "orders", ToExchange: true}}}
	if err := n.Define(d); !refusal.Is(err, refusal.NotFound) {
		t.Errorf("a binding from it gave %v", err)
	}
}

func TestAVhostThatIsOverItsLimitCanBeCopied(t *testing.T) {
	n, again := newNode(t), newNode(t)
	n.declare(QueueSpec{Name: "a", Durable: true})
	n.declare(QueueSpec{Name: "b", Durable: true})
	n.ok(n.Define(Definitions{VhostLimits: []LimitsOf{{"/", Limits{MaxQueues: 1}}}}))
	again.ok(again.Define(n.Export()))
	if err := again.Define(Definitions{Queues: []In[QueueSpec]{{"/", QueueSpec{Name: "c"}}}}); !refusal.Is(err, refusal.Precondition) {
		t.Errorf("one more queue gave %v", err)
	}
}
