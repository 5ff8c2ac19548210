package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
)

// checks are in the order in which findings of one severity are given.
var checks = []struct {
	name string
	run  func(*exam)
}{
	{"cut_off", (*exam).cutOff},
	{"lost_quorum", (*exam).lostQuorums},
	{"alarm", (*exam).alarms},
	{"node_down", (*exam).nodesDown},
	{"no_failure_to_spare", (*exam).noSpare},
	{"lagging_replica", (*exam).laggingReplicas},
	{"uneven_load", (*exam).unevenLoad},
	{"default_password", (*exam).defaultPasswords},
	{"shovel", (*exam).troubledShovels},
	{"kept_by_former_shovel", (*exam).orphanedKeptQueues},
	{"missing_dead_letter_exchange", (*exam).missingDeadLetterExchanges},
	{"dead_letters_lost", (*exam).lostDeadLetters},
	{"unroutable_traffic", (*exam).unroutableTraffic},
	{"missing_alternate_exchange", (*exam).missingAlternates},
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
	// lately is for how long something that has happened counts as wrong now.
	lately = 5 * time.Minute
	// DefaultPatience is Scope.Patience unless that is set.
	DefaultPatience = time.Minute
	// mostShown is for each check, so that one fault in 10,000 queues does not bury the others.
	mostShown = 20
)

var severities = []string{answer.Critical, answer.Warning, answer.Notice}

// Scope is what an examination covers. Alarms and the cluster are always part of it, since they hold up every vhost.
type Scope struct {
	Vhosts []string
	// Users includes their passwords, which only an administrator may be told about.
	Users bool
	// Shovels includes those of the vhosts.
	Shovels bool
	// Patience is how long a consumer may hold a message, and settle none, before it counts as stuck.
	Patience time.Duration
}

type exam struct {
	Scope
	broker  *broker.Broker
	catalog *catalog.Catalog
	now     time.Time

	cluster   answer.ClusterStatus
	queues    []*queue
	exchanges []catalog.Exchange
	sessions  []broker.Presence
	paths     map[path]outcome
	found     []finding // by the check that is running
}

type queue struct {
	*catalog.Queue
	shard.State
}

// A finding is put into words only if it is shown.
type finding struct {
	severity          string
	vhost, kind, name string
	words             func() (problem, fix string)
}

// Examine runs every check.
func Examine(b *broker.Broker, scope Scope) answer.Diagnosis {
	e := newExam(b, scope)
	diagnosis := answer.Diagnosis{Healthy: true, Findings: []answer.Finding{}}
	for _, check := range checks {
		e.found = e.found[:0]
		check.run(e)
		slices.SortStableFunc(e.found, func(a, b finding) int { return compareSeverities(a.severity, b.severity) })
		for _, f := range e.found[:min(len(e.found), mostShown)] {
			problem, fix := f.words()
			diagnosis.Healthy = diagnosis.Healthy && f.severity == answer.Notice
			diagnosis.Findings = append(diagnosis.Findings, answer.Finding{
				Check: check.name, Severity: f.severity, Vhost: f.vhost, Kind: f.kind, Name: f.name, Problem: problem, Fix: fix,
			})
		}
		if len(e.found) > mostShown {
			diagnosis.Findings[len(diagnosis.Findings)-1].More = len(e.found) - mostShown
		}
	}
	slices.SortStableFunc(diagnosis.Findings, func(a, b answer.Finding) int { return compareSeverities(a.Severity, b.Severity) })
	return diagnosis
}

func compareSeverities(a, b string) int {
	return slices.Index(severities, a) - slices.Index(severities, b)
}

func newExam(b *broker.Broker, scope Scope) *exam {
	e := &exam{Scope: scope, broker: b, catalog: b.Catalog(), now: time.Now(), paths: map[path]outcome{}}
	e.Patience = cmp.Or(e.Patience, DefaultPatience)
	if b.Cluster() != nil {
		e.cluster = b.ClusterStatus()
	}
	covered := map[string]bool{}
	for _, vhost := range scope.Vhosts {
		covered[vhost] = true
		for _, q := range e.catalog.QueuesIn(vhost) {
			if state, exists := b.InspectSince(q, e.now); exists && !state.Away {
				e.queues = append(e.queues, &queue{q, state})
			}
		}
		e.exchanges = append(e.exchanges, e.catalog.ExchangesIn(vhost)...)
	}
	wanted := broker.Inquiry{HeldFor: e.Patience}
	if len(scope.Vhosts) == 1 {
		wanted.Vhost = scope.Vhosts[0]
	}
	e.sessions = slices.DeleteFunc(b.Presences(wanted), func(s broker.Presence) bool { return !covered[s.Vhost] })
	return e
}

func (e *exam) report(severity, vhost, kind, name string, words func() (problem, fix string)) {
	e.found = append(e.found, finding{severity, vhost, kind, name, words})
}

func (e *exam) reportQueue(severity string, q *queue, words func() (problem, fix string)) {
	e.report(severity, q.Vhost, answer.Queue, q.Name, words)
}

// within says whether a time, in Unix milliseconds, is at most so long ago.
func (e *exam) within(span time.Duration, millis int64) bool {
	return millis != 0 && e.now.Sub(time.UnixMilli(millis)) <= span
}
