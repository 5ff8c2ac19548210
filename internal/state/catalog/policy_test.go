package catalog

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

func (n *node) policy(p Policy) error {
	p.Vhost = "/"
	if p.ApplyTo == "" {
		p.ApplyTo = "queues"
	}
	return n.put(Definitions{Policies: []Policy{p}})
}

func TestArgumentsPoliciesAndOperatorPoliciesTogether(t *testing.T) {
	type limits struct{ own, policy, operator any }
	for name, c := range map[string]struct {
		key string
		limits
		want func(*backlog.Settings) bool
	}{
		"the policy is lower":   {"max-length", limits{9, 5, 7}, func(s *backlog.Settings) bool { return s.MaxLength == 5 }},
		"the argument is lower": {"message-ttl", limits{3, 5, 7}, func(s *backlog.Settings) bool { return s.MessageTTL == 3 }},
		"the operator's is":     {"expires", limits{9, 8, 7}, func(s *backlog.Settings) bool { return s.Expires == 7 }},
		"no limit is no limit":  {"delivery-limit", limits{-1, 4, -1}, func(s *backlog.Settings) bool { return s.DeliveryLimit == 4 }},
		"the argument wins":     {"dead-letter-exchange", limits{"a", "b", nil}, func(s *backlog.Settings) bool { return s.DeadLetter.Exchange == "a" }},
		"the operator wins":     {"overflow", limits{nil, "drop-head", "reject-publish"}, func(s *backlog.Settings) bool { return s.RejectPublish }},
		"retry":                 {"delayed-retry-min", limits{nil, 5, nil}, func(s *backlog.Settings) bool { return s.Retry.Min == 5 && s.Retry.Failed }},
		"de-duplication":        {"message-deduplication", limits{nil, true, nil}, func(s *backlog.Settings) bool { return s.Deduplication != nil }},
		"a key for streams":     {"max-age", limits{nil, "1D", nil}, func(s *backlog.Settings) bool { return s.Stream == nil }},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			spec := QueueSpec{Name: "before", Durable: true}
			if c.own != nil {
				spec.Arguments = table("x-"+c.key, c.own)
			}
			n.declare(spec)
			n.ok(n.policy(Policy{Name: "p", Definition: table(c.key, c.policy)}))
			if c.operator != nil {
				n.ok(n.policy(Policy{Name: "p", Definition: table(c.key, c.operator), Operator: true}))
			}
			spec.Name = "after"
			n.declare(spec)
			for _, q := range slices.Concat(n.Queues(), n.restart().Queues(), replay(t, n.Snapshot()).Queues()) {
				if !c.want(q.Settings()) {
					t.Errorf("%s has %s", q, spelt(*q.Settings()))
				}
			}
		})
	}
}

func TestAPolicysOverflowBeatsTheArgumentOnQuorumQueuesOnly(t *testing.T) {
	n := newNode(t)
	n.ok(n.policy(Policy{Name: "p", Definition: table("overflow", "reject-publish")}))
	for _, kind := range []string{Classic, Quorum} {
		q := n.declare(QueueSpec{Name: kind, Durable: true, Arguments: table("x-queue-type", kind, "x-overflow", "drop-head")})
		if q.Settings().RejectPublish != (kind == Quorum) {
			t.Errorf("%s has %s", q, spelt(*q.Settings()))
		}
	}
}

func TestOnlyTheHighestPolicyThatFitsCounts(t *testing.T) {
	n := newNode(t)
	classic := n.declare(QueueSpec{Name: "a.classic"})
	quorum := n.declare(QueueSpec{Name: "a.quorum", Durable: true, Arguments: table("x-queue-type", "quorum")})
	stream := n.declare(QueueSpec{Name: "b", Durable: true, Arguments: table("x-queue-type", "stream", "x-max-age", "1s")})
	expect := func(governed, updated string) {
		t.Helper()
		slices.Sort(n.updated)
		got := classic.EffectivePolicy().Policy + "," + quorum.EffectivePolicy().Policy + "," + stream.EffectivePolicy().Policy
		if got != governed || strings.Join(n.updated, " ") != updated {
			t.Fatalf("governed by %s after updates of %v; want %s and %s", got, n.updated, governed, updated)
		}
		n.updated = nil
	}
	n.ok(n.policy(Policy{Name: "low", Pattern: `^a\.`, Definition: table("max-length", 1)}))
	expect("low,low,", "a.classic a.quorum")
	n.ok(n.policy(Policy{Name: "high", ApplyTo: "quorum_queues", Priority: 1, Definition: table("message-ttl", 1)}))
	expect("low,high,", "a.quorum")
	if s := quorum.Settings(); s.MaxLength != backlog.Unlimited || s.MessageTTL != 1 {
		t.Errorf("the two policies were merged: %s", spelt(*s))
	}
	n.ok(n.policy(Policy{Name: "all", ApplyTo: "all", Priority: -1, Definition: table("max-age", "2m", "max-length-bytes", 5)}))
	expect("low,high,all", "b")
	if s := stream.Settings(); *s.Stream != (backlog.Retention{MaxAge: 120_000, MaxBytes: 5, SegmentBytes: 500_000_000}) || s.MessageTTL != backlog.Unlimited {
		t.Errorf("the stream has %+v and %+v", s, s.Stream)
	}
	n.ok(n.DeletePolicy("/", "low", false))
	expect(",high,all", "a.classic")
	n.refused(n.DeletePolicy("/", "high", true), refusal.NotFound, "no operator policy 'high' IV")
}

func TestAPolicyGivesAnAlternateExchange(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.exchange("old", "direct")
	n.exchange("own", "direct", alternateExchange, "absent")
	n.bound("caught", "amq.fanout", "")
	n.routes(r, "", "old", "k")
	n.ok(n.policy(Policy{Name: "p", ApplyTo: "exchanges", Pattern: "^(?!amq)", Definition: table(alternateExchange, "amq.fanout")}))
	n.routes(r, "caught", "old", "k")
	n.exchange("new", "direct")
	n.routes(r, "caught", "new", "k")
	n.routes(r, "", "own", "k")
	again := n.restart()
	again.routes(again.client.NewRouter(), "caught", "new", "k")
	n.ok(n.DeletePolicy("/", "p", false))
	n.routes(r, "", "new", "k")
}

func TestInvalidPolicies(t *testing.T) {
	n := newNode(t)
	for want, p := range map[string]Policy{
		"'max-lngth' is not a recognised policy setting; did you mean 'max-length'?": {Definition: table("max-lngth", 1)},
		"'x-expires' is not a recognised policy setting; did you mean 'expires'?":    {Definition: table("x-expires", 1)},
		"'max-priority' is not a recognised policy setting":                          {Definition: table("max-priority", 1)},
		"'max-age' is not a recognised policy setting for an operator policy":        {Definition: table("max-age", "1D"), Operator: true},
		"invalid policy setting 'max-length': got -1, but it must be":                {Definition: table("max-length", -1)},
		"invalid policy setting 'alternate-exchange': got 1 (type signedint)":        {Definition: table(alternateExchange, 1)},
		"no policy provided":      {},
		"apply-to is 'queue'":     {ApplyTo: "queue"},
		"apply-to is 'exchanges'": {ApplyTo: "exchanges", Operator: true},
		"invalid pattern":         {Pattern: "("},
	} {
		p.Name = "p"
		if err := n.policy(p); !refusal.Is(err, refusal.Precondition) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMirroringKeysAreAcceptedAndReported(t *testing.T) {
	n := newNode(t)
	n.ok(n.policy(Policy{Name: "ha", Definition: table("ha-mode", "exactly", "ha-params", 2, "max-length", 1, "dead-letter-routing-key", "k")}))
	if log := n.logged.String(); !strings.Contains(log, `no effect" vhost=/ policy=ha keys="ha-mode, ha-params"`) {
		t.Errorf("logged %s", log)
	}
}

func TestAPolicyWhosePatternRunsOutOfTimeIsSetAside(t *testing.T) {
	n := newNode(t)
	for _, suffix := range []string{"!", "?"} {
		n.declare(QueueSpec{Name: strings.Repeat("a", 100) + suffix})
	}
	n.ok(n.policy(Policy{Name: "slow", Pattern: `^(a|aa|a?a)+\1$`, Definition: table("max-length", 1)}))
	if got := strings.Count(n.logged.String(), "set aside"); got != 1 || len(n.updated) > 0 {
		t.Errorf("it was reported %d times, and governs %v", got, n.updated)
	}
}

func TestAChangeOfPolicyDoesNotMatchTheOthersAgain(t *testing.T) {
	n := newNode(t)
	n.declare(QueueSpec{Name: "orders", Durable: true})
	n.ok(n.policy(Policy{Name: "old", Pattern: "orders$", Definition: table("max-length", 1)}))
	old, matches := n.state.vhosts["/"].policies.named[policyName{name: "old"}], 0
	compile := old.pattern.compile
	old.pattern.compile = func() (*regexp2.Regexp, error) { matches++; return compile() }
	n.ok(n.policy(Policy{Name: "new", Pattern: "^jobs$", Definition: table("max-length", 2)}))
	n.ok(n.DeletePolicy("/", "new", false))
	if matches != 0 {
		t.Errorf("the old pattern was matched %d times", matches)
	}
}

func TestPoliciesChangedOneByOneGovernAsAfterARestart(t *testing.T) {
	n, rng := newNode(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "ab", "b", "c"}
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	for _, name := range names {
		n.declare(QueueSpec{Name: name, Durable: true})
		n.ok(n.put(Definitions{Exchanges: []In[ExchangeSpec]{{"/", ExchangeSpec{Name: name, Type: "direct", Durable: true}}}}))
	}
	for step := range 300 {
		p := Policy{
			Name: pick(names...), Pattern: pick("", "^") + pick(names...), ApplyTo: pick("all", "queues", "streams"),
			Priority: rng.Int64N(3), Operator: rng.IntN(3) == 0, Definition: table("max-length", step),
		}
		if rng.IntN(2) == 0 || n.DeletePolicy("/", p.Name, p.Operator) != nil {
			n.ok(n.policy(p))
		}
		afresh := replay(t, n.Snapshot())
		for _, name := range names {
			x, _ := n.Exchange("/", name)
			wanted, _ := afresh.Exchange("/", name)
			if !x.EffectivePolicy.equal(wanted.EffectivePolicy) || !n.Queue("/", name).EffectivePolicy().equal(afresh.Queue("/", name).EffectivePolicy()) {
				t.Fatalf("step %d: %s is governed otherwise than after a restart", step, name)
			}
		}
	}
}

func TestAPatternsPrefix(t *testing.T) {
	for source, want := range map[string]string{
		`^orders$`: "orders", `^shop\.eu\-1.*`: "shop.eu-1", `^jobs+`: "jobs", `^jobs?$`: "job", `^a\.*`: "a", `^a\d`: "a", `^ab(?#c)*`: "a",
		`orders`: "", `^a|b`: "", `(?i)^a`: "", `^(?!amq)`: "", `^a{0}`: "", `^é`: "", ``: "",
	} {
		if got := newPattern(source).prefix(); got != want {
			t.Errorf("%q has the prefix %q, want %q", source, got, want)
		}
	}
}

func TestEveryNameThatMatchesHasThePatternsPrefix(t *testing.T) {
	names := []string{""}
	for i := 0; len(names[i]) < 3; i++ {
		for _, c := range "abA.\n" {
			names = append(names, names[i]+string(c))
		}
	}
	piece := rapid.SampledFrom(strings.Fields(`a b \. . * + ? {0} {0,1} | $ ^ (b) (?i) (?m) (?x) (?#) (?<=a) [ab] \b`))
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			p := newPattern(oneFrom(t, "^a", "^ab", `^a\.`, "^") + strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "pieces"), ""))
			prefix := p.prefix()
			for _, name := range names {
				if matches, _ := p.matches(name); matches && !strings.HasPrefix(name, prefix) {
					t.Fatalf("%q matches %q, which lacks %q", p.source, name, prefix)
				}
			}
		}
	})
}
