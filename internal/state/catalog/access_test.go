package catalog

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func TestPermissionAgainstOperation(t *testing.T) {
	type need struct{ permission, kind, name string }
	queue := func(spec QueueSpec) func(*Access) error {
		return func(a *Access) error { return errOf(a.DeclareQueue(spec)) }
	}
	exchange := func(spec ExchangeSpec) func(*Access) error {
		spec.Type = "direct"
		return func(a *Access) error { return a.DeclareExchange(spec) }
	}
	publish := func(name string) func(*Access) error {
		return func(a *Access) error { return errOf(a.NewRouter().Route([]byte(name), nil, nil, nil)) }
	}
	toQueue, toExchange := Binding{Source: "x", Destination: "q"}, Binding{Source: "x", Destination: "amq.topic", ToExchange: true}
	forQueue := []need{{"write", "queue", "q"}, {"read", "exchange", "x"}}
	forExchange := []need{{"write", "exchange", "amq.topic"}, {"read", "exchange", "x"}}
	alternate, deadLetter := table("alternate-exchange", "amq.topic"), table("x-dead-letter-exchange", "")

	for name, c := range map[string]struct {
		do    func(*Access) error
		needs []need // in the order in which they are checked
	}{
		"declare exchange":   {exchange(ExchangeSpec{Name: "new"}), []need{{"configure", "exchange", "new"}}},
		"redeclare exchange": {exchange(ExchangeSpec{Name: "x", Arguments: alternate}), []need{{"configure", "exchange", "x"}}},
		"passive exchange":   {exchange(ExchangeSpec{Name: "x", Passive: true}), nil},
		"alternate exchange": {exchange(ExchangeSpec{Name: "new", Arguments: alternate}),
			[]need{{"configure", "exchange", "new"}, {"read", "exchange", "new"}, {"write", "exchange", "amq.topic"}}},
		"delete exchange": {func(a *Access) error { return a.DeleteExchange("x", false) }, []need{{"configure", "exchange", "x"}}},
		"declare queue":   {queue(QueueSpec{Name: "new"}), []need{{"configure", "queue", "new"}}},
		"redeclare queue": {queue(QueueSpec{Name: "q", Arguments: deadLetter}), []need{{"configure", "queue", "q"}}},
		"passive queue":   {queue(QueueSpec{Name: "q", Passive: true}), nil},
		"dead-letter exchange": {queue(QueueSpec{Name: "new", Arguments: deadLetter}),
			[]need{{"configure", "queue", "new"}, {"read", "queue", "new"}, {"write", "exchange", "amq.default"}}},
		"delete queue":       {func(a *Access) error { return a.DeleteQueue("q", always) }, []need{{"configure", "queue", "q"}}},
		"read queue":         {func(a *Access) error { return errOf(a.ReadQueue("q")) }, []need{{"read", "queue", "q"}}},
		"bind queue":         {func(a *Access) error { return a.Bind(toQueue) }, forQueue},
		"unbind queue":       {func(a *Access) error { return a.Unbind(toQueue) }, forQueue},
		"bind exchange":      {func(a *Access) error { return a.Bind(toExchange) }, forExchange},
		"unbind exchange":    {func(a *Access) error { return a.Unbind(toExchange) }, forExchange},
		"publish":            {publish("x"), []need{{"write", "exchange", "x"}}},
		"publish by default": {publish(""), []need{{"write", "exchange", "amq.default"}}},
	} {
		t.Run(name, func(t *testing.T) {
			for granted := range 8 {
				// A permission covers just the name that is needed, or else every name but that.
				patterns, order := map[string]string{}, []string{"configure", "write", "read"}
				var missing []need
				for _, need := range c.needs {
					patterns[need.permission] = "^" + regexp.QuoteMeta(need.name) + "$"
					if granted>>slices.Index(order, need.permission)&1 == 0 {
						patterns[need.permission] = "^(?!" + regexp.QuoteMeta(need.name) + "$)"
						missing = append(missing, need)
					}
				}
				n := newNode(t)
				n.ok(exchange(ExchangeSpec{Name: "x", Arguments: alternate})(n.client))
				n.declare(QueueSpec{Name: "q", Arguments: deadLetter})
				n.ok(n.SetPermissions("guest", "/", Permissions{patterns["configure"], patterns["write"], patterns["read"]}))
				if err := c.do(n.client); len(missing) == 0 {
					n.ok(err)
				} else {
					first := missing[0]
					n.refused(err, refusal.Denied, first.permission+" access to "+first.kind+" '"+first.name+"' IV refused for user 'guest'")
				}
			}
		})
	}
}

func TestPatterns(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"", "q", false},
		{"^$", "q", false},
		{"job", "my-jobs", true},
		{"^job", "my-jobs", false},
		{`^(?!amq\.).*`, "jobs", true},
		{`(?i)^[[:alpha:]]+\-\d$`, "Jobs-1", true},
		{"^a.b$", "a\xffb", true},
		{`^amq\.gen-`, "", true},
	} {
		n.ok(n.SetPermissions("guest", "/", Permissions{Configure: c.pattern}))
		if err := errOf(n.client.DeclareQueue(QueueSpec{Name: c.name})); (err == nil) != c.want {
			t.Errorf("%q on %q: %v", c.pattern, c.name, err)
		}
	}
	err := n.SetPermissions("guest", "/", Permissions{Write: "("})
	if !refusal.Is(err, refusal.Precondition) || !strings.HasPrefix(err.Error(), "invalid write pattern: ") {
		t.Errorf("got %v", err)
	}
}

func TestRunawayPatternDeniesAndLogs(t *testing.T) {
	n := newNode(t)
	n.ok(n.SetPermissions("guest", "/", Permissions{Read: `^(a|aa|a?a)+\1$`}))
	name := strings.Repeat("a", 200) + "!"
	n.refused(errOf(n.client.ReadQueue(name)), refusal.Denied, "read access to queue '"+name+"' IV refused for user 'guest'")
	if log := n.logged.String(); !strings.Contains(log, "timeout") {
		t.Errorf("log %q", log)
	}
}

func TestLossOfAccessTakesEffectOnOpenConnections(t *testing.T) {
	for name, revoke := range map[string]func(*node) error{
		"set":   func(n *node) error { return n.SetPermissions("guest", "/", Permissions{Write: "other"}) },
		"clear": func(n *node) error { return n.ClearPermissions("guest", "/") },
		"delete user": func(n *node) error {
			n.ok(n.DeleteUsers([]string{"guest"}, false))
			return n.PutUser("guest", "new", nil)
		},
		"delete vhost": func(n *node) error {
			n.ok(n.DeleteVhost("/"))
			n.ok(n.AddVhost("/"))
			return n.SetPermissions("guest", "/", Permissions{".*", ".*", ".*"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.ok(n.SetPermissions("guest", "/", Permissions{"q", "default", "q"}))
			n.declare(QueueSpec{Name: "q", Exclusive: true})
			r := n.client.NewRouter()
			n.routes(r, "q", "", "q")
			n.ok(errOf(n.client.ReadQueue("q")))

			n.ok(revoke(n))
			n.refused(errOf(r.Route(nil, []byte("q"), nil, nil)), refusal.Denied, "write access to exchange 'amq.default' IV refused for user 'guest'")
			n.refused(errOf(n.client.ReadQueue("q")), refusal.Denied, "read access to queue 'q' IV refused for user 'guest'")
			n.ok(n.client.Close())
			if len(n.live) > 0 {
				t.Error("the exclusive queue was left behind")
			}
		})
	}
}

func TestUsersAndVhosts(t *testing.T) {
	n := newNode(t)
	n.ok(n.PutUser("ann", "secret", []string{"impersonator"}))
	n.ok(n.PutUser("bob", "", nil))
	n.ok(n.AddVhost("shop"))
	n = n.restart()
	n.ok(errOf(n.Authenticate("", "ann", "secret")))
	n.refused(errOf(n.Authenticate("", "ann", "Secret")), refusal.Denied, "wrong password for user 'ann'")
	n.refused(errOf(n.Authenticate("", "bob", "")), refusal.Denied, "user 'bob' has no password")
	n.refused(errOf(n.Authenticate("", "eve", "")), refusal.Denied, "user 'eve' not found")
	if strings.Contains(string(n.Snapshot()), "secret") {
		t.Error("the password is stored")
	}

	n.refused(errOf(n.Connect(InternalUser("ann"), "x")), refusal.NotAllowed, "vhost x not found")
	n.refused(errOf(n.Connect(InternalUser("ann"), "shop")), refusal.NotAllowed, "access to vhost 'shop' refused for user 'ann'")
	n.refused(n.SetPermissions("eve", "/", Permissions{}), refusal.NotFound, "user 'eve' not found")
	n.refused(n.SetPermissions("ann", "x", Permissions{}), refusal.NotFound, "vhost x not found")
	n.refused(n.AddVhost(""), refusal.Precondition, "vhost name is empty")

	n.ok(n.SetPermissions("ann", "shop", Permissions{".*", ".*", ".*"}))
	ann, err := n.Connect(InternalUser("ann"), "shop")
	n.ok(err)
	n.bound("q", "amq.fanout", "")
	n.routes(ann.NewRouter(), "", "amq.fanout", "")
	if !ann.MayImpersonate() || n.client.MayImpersonate() || ann.User() != "ann" || ann.Vhost() != "shop" {
		t.Errorf("%s in %s may impersonate: %v", ann.User(), ann.Vhost(), ann.MayImpersonate())
	}
}

// The hash is the worked example in RabbitMQ's documentation of passwords.
func TestHashIsRabbitMQs(t *testing.T) {
	got := base64.StdEncoding.EncodeToString([]byte(hashPassword(SHA256, "\x90\x8d\xc6\x0a", "test12")))
	if want := "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSeedHappensOnce(t *testing.T) {
	n := newNode(t)
	if len(n.batches) != 1 {
		t.Errorf("seeding took %d commits", len(n.batches))
	}
	n.ok(n.DeleteUsers([]string{"guest"}, false))
	n.ok(n.DeleteVhost("/"))
	n = replay(t, n.Snapshot())
	n.ok(n.Seed(InitialDefinitions("/", "guest", "guest")))
	n.refused(errOf(n.Authenticate("", "guest", "guest")), refusal.Denied, "user 'guest' not found")
}

func TestAChangeOfPasswordDoesNotBringBackADeletedUser(t *testing.T) {
	n := newNode(t)
	n.ok(n.DeleteUsers([]string{"guest"}, false))
	n.refused(n.put(Definitions{Users: []User{{Name: "guest", Credential: &Credential{Password: "guest"}, Only: IfKnown}}}), refusal.NotFound, "user 'guest' not found")
	if _, found := n.User("guest"); found {
		t.Error("the user is back")
	}
}

func TestManyUsersGoInOneEntryOfTheLog(t *testing.T) {
	n := newNode(t)
	n.ok(n.put(Definitions{Users: []User{{Name: "a"}, {Name: "b"}}}))
	before := len(n.batches)
	n.ok(n.DeleteUsers([]string{"a", "missing", "b", "a"}, false))
	if left := n.restart().Accounts("").Users; len(n.batches) != before+1 || len(left) != 1 {
		t.Errorf("%d entries left %v", len(n.batches)-before, left)
	}
}
