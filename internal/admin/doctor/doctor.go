package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// checks are in the order in which findings of one severity are given.
var checks = []struct {
	name string
	run  func(*exam)
}{
	{"another_cluster", (*exam).calledByAnotherCluster},
	{"no_other_member", (*exam).awaitingMembers},
	{"cut_off", (*exam).cutOff},
	{"lost_quorum", (*exam).lostQuorums},
	{"alarm", (*exam).alarms},
	{"node_down", (*exam).nodesDown},
	{"under_maintenance", (*exam).maintenance},
	{"no_failure_to_spare", (*exam).noSpare},
	{"lagging_replica", (*exam).laggingReplicas},
	{"uneven_load", (*exam).unevenLoad},
	{"default_password", (*exam).defaultPasswords},
	{"shovel", (*exam).troubledShovels},
	{"kept_by_former_shovel", (*exam).orphanedKeptQueues},
	{"missing_dead_letter_exchange", (*exam).missingDeadLetterExchanges},
	{"dead_letters_lost", (*exam).lostDeadLetters},
	{"unroutable_traffic", (*exam).unroutableTraffic},
	{"missing_topic", (*exam).missingTopics},
	{"refused_topic", (*exam).refusedTopics},
	{"rejected_messages", (*exam).rejectedMessages},
	{"overflow", (*exam).overflows},
	{"lost_with_node", (*exam).lostWithNodes},
	{"missing_alternate_exchange", (*exam).missingAlternates},
	{"group_behind_retention", (*exam).groupsBehindRetention},
	{"group_near_retention", (*exam).groupsNearRetention},
	{"open_transaction", (*exam).openTransactions},
	{"stuck_consumer", (*exam).stuckConsumers},
	{"parked_messages", (*exam).parkedMessages},
	{"redelivery_loop", (*exam).redeliveryLoops},
	{"no_consumer", (*exam).unattendedQueues},
	{"persistent_in_non_durable_queue", (*exam).downgradedMessages},
	{"misspelt_argument", (*exam).misspeltArguments},
	{"hidden_policy", (*exam).hiddenPolicies},
	{"no_prefetch", (*exam).unboundedConsumers},
}

const (
	// recently is for how long something that has happened still counts as wrong.
	recently = 5 * time.Minute
	// DefaultPatience is Scope.Patience unless that is set.
	DefaultPatience = time.Minute
	// mostShown is for each check, so that one fault in 10,000 queues does not bury the others.
	mostShown = 20
)

var severities = []string{apitypes.Critical, apitypes.Warning, apitypes.Notice}

// Scope is what an examination covers. Alarms and the cluster are always part of it, since they hold up every vhost.
type Scope struct {
	Vhosts []string
	// Kind, unless it is empty, keeps the findings to those about one object, the one with the Name.
	Kind, Name string
	// User is whom it is for: it offers only remedies that they may take, and shows only headers that they may read.
	User catalog.Principal
	// Policymaker says that they may change policies and shovels.
	Policymaker bool
	// Monitor says that they may see other users' connections.
	Monitor bool
	// Unexamined is what the caller has left out of Vhosts.
	Unexamined []apitypes.Omission
	// Users includes their passwords, which only an administrator may be told about.
	Users bool
	// Shovels includes those of the vhosts.
	Shovels bool
	// Patience is how long a consumer may hold a message, and settle none, before it counts as stuck, and how long a
	// transaction may be open.
	Patience time.Duration
}

type exam struct {
	Scope
	broker  *broker.Broker
	catalog *catalog.Catalog
	rights  *catalog.Rights
	now     time.Time

	cluster     apitypes.ClusterStatus
	queues      []*queue
	exchanges   []catalog.Exchange
	connections []inspect.ClusterConnection
	topicMisses []broker.TopicMiss
	groupLags   []*groupLag
	drops       [drops.Causes]map[place]*drops.Tally
	// away are the queues that no node serves, and silent the nodes that did not answer.
	away   []*catalog.Queue
	silent []string

	found    []finding         // by the check that is running
	remedies []apitypes.Remedy // for the finding that is being put into words
}

type queue struct {
	*catalog.Queue
	shard.QueueState
}

// A finding is put into words only if it is shown. That is also when it offers its remedies.
type finding struct {
	severity          string
	vhost, kind, name string
	describe          func() (problem, fix string)
}

// Examine runs every check. It refuses a scope whose object it knows nothing of.
func Examine(b *broker.Broker, scope Scope) (apitypes.Diagnosis, error) {
	e := newExam(b, scope)
	diagnosis := apitypes.Diagnosis{Healthy: true, Findings: []apitypes.Finding{}}
	for _, check := range checks {
		e.found = e.found[:0]
		check.run(e)
		slices.SortStableFunc(e.found, func(a, b finding) int { return compareSeverities(a.severity, b.severity) })
		for _, f := range e.found[:min(len(e.found), mostShown)] {
			e.remedies = nil
			problem, fix := f.describe()
			diagnosis.Healthy = diagnosis.Healthy && f.severity == apitypes.Notice
			diagnosis.Findings = append(diagnosis.Findings, apitypes.Finding{
				Check: check.name, Severity: f.severity, Vhost: f.vhost, Kind: f.kind, Name: f.name, Problem: problem, Fix: fix, Remedies: e.remedies,
			})
		}
		if len(e.found) > mostShown {
			diagnosis.Findings[len(diagnosis.Findings)-1].More = len(e.found) - mostShown
		}
	}
	slices.SortStableFunc(diagnosis.Findings, func(a, b apitypes.Finding) int { return compareSeverities(a.Severity, b.Severity) })
	if len(diagnosis.Findings) == 0 && !e.hasObject() {
		return diagnosis, refusal.New(refusal.NotFound, "no %s '%s' in the vhosts that were examined", e.Kind, e.Name)
	}
	diagnosis.Discarded, diagnosis.Unexamined = e.discardedLately(), e.omissions()
	diagnosis.Summary = e.summarise(&diagnosis)
	return diagnosis, nil
}

func compareSeverities(a, b string) int {
	return slices.Index(severities, a) - slices.Index(severities, b)
}

func newExam(b *broker.Broker, scope Scope) *exam {
	e := &exam{Scope: scope, broker: b, catalog: b.Catalog(), rights: b.Catalog().RightsOf(scope.User), now: time.Now()}
	e.Patience = cmp.Or(e.Patience, DefaultPatience)
	if b.Cluster() != nil {
		e.cluster = inspect.ClusterStatus(b)
	}
	covered := map[string]bool{}
	for _, vhost := range scope.Vhosts {
		covered[vhost] = true
		for _, q := range e.catalog.QueuesIn(vhost) {
			if e.covers(apitypes.Queue, q.Name) || e.Kind == apitypes.Connection || e.Kind == apitypes.Channel {
				e.inspect(q)
			}
		}
		for _, x := range e.catalog.ExchangesIn(vhost) {
			if e.covers(apitypes.Exchange, x.Name) {
				e.exchanges = append(e.exchanges, x)
			}
		}
	}
	e.readDrops()
	e.readTopicMisses()
	e.readGroupLags()
	wanted := inspect.ConnectionQuery{HeldFor: e.Patience}
	if len(scope.Vhosts) == 1 {
		wanted.Vhost = scope.Vhosts[0]
	}
	e.connections, _ = inspect.Connections(b, wanted)
	e.connections = slices.DeleteFunc(e.connections, func(s inspect.ClusterConnection) bool { return !covered[s.Vhost] })
	return e
}

func (e *exam) inspect(q *catalog.Queue) {
	switch state, exists := e.broker.InspectSince(q, e.now); {
	case state.Away:
		e.away = append(e.away, q)
	case exists:
		e.queues = append(e.queues, &queue{q, state})
	}
}

// covers reports whether findings about an object are wanted.
func (e *exam) covers(kind, name string) bool {
	return e.Kind == "" || e.Kind == kind && e.Name == name
}

// coversConsumer reports whether findings about a consumer are wanted. They concern its queue, its channel and its
// connection.
func (e *exam) coversConsumer(s *inspect.ClusterConnection, channel int, queue string) bool {
	return e.covers(apitypes.Queue, queue) || e.covers(apitypes.Connection, s.Name) || e.covers(apitypes.Channel, apitypes.ChannelName(s.Name, channel))
}

func (e *exam) hasObject() bool {
	switch e.Kind {
	case apitypes.Queue:
		return len(e.queues)+len(e.away) > 0
	case apitypes.Exchange:
		return len(e.exchanges) > 0
	case apitypes.Connection, apitypes.Channel:
		return slices.ContainsFunc(e.connections, func(s inspect.ClusterConnection) bool {
			return e.covers(apitypes.Connection, s.Name) ||
				slices.ContainsFunc(s.Channels, func(ch connections.Channel) bool { return e.coversConsumer(&s, ch.Number, "") })
		})
	}
	return true
}

// report skips a finding about another object than the scope's.
func (e *exam) report(severity, vhost, kind, name string, describe func() (problem, fix string)) {
	if e.covers(kind, name) {
		e.reportRelated(severity, vhost, kind, name, describe)
	}
}

// reportRelated is for a finding that the caller knows to concern the scope's object, although it may name another.
func (e *exam) reportRelated(severity, vhost, kind, name string, describe func() (problem, fix string)) {
	e.found = append(e.found, finding{severity, vhost, kind, name, describe})
}

func (e *exam) reportQueue(severity string, q *queue, describe func() (problem, fix string)) {
	e.report(severity, q.Vhost, apitypes.Queue, q.Name, describe)
}

// within reports whether a time, in Unix milliseconds, is at most so long ago.
func (e *exam) within(span time.Duration, millis int64) bool {
	return millis != 0 && e.now.Sub(time.UnixMilli(millis)) <= span
}
