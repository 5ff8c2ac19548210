package doctor

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/drops"
)

func (e *exam) exists(vhost, exchange string) bool {
	_, found := e.catalog.Exchange(vhost, exchange)
	return found || exchange == "amq.default"
}

// declareOrCorrect is the fix for an exchange that is named by a setting, and does not exist. An
// exchange cannot have meant itself, so own is its name if the setting is an exchange's.
func (e *exam) declareOrCorrect(vhost, exchange, setting, own string) string {
	if meant := e.catalog.ExchangeLike(vhost, exchange); meant != "" && meant != own {
		return fmt.Sprintf("Did you mean '%s'? Correct %s, or declare '%s' and bind a queue to it.", meant, setting, exchange)
	}
	return fmt.Sprintf("Declare the exchange '%s' and bind a queue to it, or correct %s.", exchange, setting)
}

// origin says where an object has a setting from: an argument of that name, or else its policy.
func origin(has bool, argument string, g catalog.Governance) string {
	if has {
		return fmt.Sprintf("the argument %s", argument)
	}
	return fmt.Sprintf("the policy '%s'", g.Policy)
}

func (e *exam) missingDeadLetterExchanges() {
	lost := e.dropsAt(drops.TargetMissing, answer.Queue)
	for _, q := range e.queues {
		to := q.Settings().DeadLetter
		if to == nil || e.exists(q.Vhost, to.Exchange) {
			continue
		}
		e.reportQueue(answer.Critical, q, func() (string, string) {
			const argument = "x-dead-letter-exchange"
			_, has := q.Arguments.Get(argument)
			return fmt.Sprintf("Queue '%s' sends its dead letters to the exchange '%s', which does not exist. %s", q.Name, to.Exchange, fateOf(q, lost)),
				e.declareOrCorrect(q.Vhost, to.Exchange, origin(has, argument, q.Governance()), "")
		})
	}
}

func fateOf(q *queue, lost map[place]*drops.Tally) string {
	if q.Settings().DeadLetter.AtLeastOnce {
		return "They wait in the queue meanwhile."
	}
	if t := lost[place{q.Vhost, q.Name}]; t != nil {
		return fmt.Sprintf("That has lost %s.", messages(t.Count))
	}
	return "They would be lost."
}

// lostDeadLetters is for those that have no way out although no exchange is missing.
func (e *exam) lostDeadLetters() {
	lost, cycled, overDelivered := e.dropsAt(drops.TargetMissing, answer.Queue), e.dropsAt(drops.Cycle, answer.Queue), e.dropsAt(drops.DeliveryLimit, answer.Queue)
	for _, q := range e.queues {
		at, to := place{q.Vhost, q.Name}, q.Settings().DeadLetter
		switch {
		case to == nil && e.recent(overDelivered[at]):
			e.reportQueue(answer.Critical, q, func() (string, string) {
				return fmt.Sprintf("Queue '%s' has dropped %s that consumers gave back too often: it has a delivery limit, and no dead-letter exchange.",
					q.Name, messages(overDelivered[at].Count)), "Give it a dead-letter-exchange by a policy, so that such messages are kept."
			})
		case to == nil || !e.exists(q.Vhost, to.Exchange):
		case e.recent(cycled[at]):
			e.reportQueue(answer.Critical, q, func() (string, string) {
				return fmt.Sprintf("Queue '%s' has dropped %s that the exchange '%s' would have sent round in a cycle.", q.Name, messages(cycled[at].Count), to.Exchange),
					"Send its dead letters to a queue from which they do not come back unless a consumer rejects them."
			})
		default:
			e.checkDeadLetterRoute(q, lost)
		}
	}
}

func (e *exam) checkDeadLetterRoute(q *queue, lost map[place]*drops.Tally) {
	to, tally := q.Settings().DeadLetter, lost[place{q.Vhost, q.Name}]
	x, _ := e.catalog.Exchange(q.Vhost, to.Exchange)
	key, strands := to.Key, x.Name != "" && x.Bindings == 0 && x.Alternate == ""
	if to.HasKey && !strands {
		reaches, sure := e.reaches(q.Vhost, to.Exchange, key)
		strands = !reaches && (sure || e.recent(tally))
	} else if !strands && e.recent(tally) {
		key, strands = e.stillUnroutable(q.Vhost, to.Exchange, tally)
	}
	if !strands {
		return
	}
	e.reportQueue(answer.Critical, q, func() (string, string) {
		why, fix := fmt.Sprintf("which leads to no queue for the key '%s'", key), fmt.Sprintf("Bind a queue to '%s' with that key.", to.Exchange)
		if to.Exchange == "" {
			fix = fmt.Sprintf("Declare the queue '%s', or correct the dead-letter routing key.", key)
		} else if x.Bindings == 0 {
			why, fix = "to which nothing is bound", fmt.Sprintf("Bind a queue to '%s'.", to.Exchange)
		}
		return fmt.Sprintf("Queue '%s' sends its dead letters to %s, %s. %s", q.Name, exchangeNamed(to.Exchange), why, fateOf(q, lost)), fix
	})
}

func (e *exam) missingAlternates() {
	for _, x := range e.exchanges {
		if x.Alternate == "" || e.exists(x.Vhost, x.Alternate) {
			continue
		}
		e.report(answer.Warning, x.Vhost, answer.Exchange, x.Name, func() (string, string) {
			const argument = "alternate-exchange"
			_, has := x.Arguments.Get(argument)
			return fmt.Sprintf("Exchange '%s' has the alternate exchange '%s', which does not exist, so a message that matches no binding is lost.", x.Name, x.Alternate),
				e.declareOrCorrect(x.Vhost, x.Alternate, origin(has, argument, x.Governance), x.Name)
		})
	}
}

func (e *exam) unroutableTraffic() {
	unroutable := e.dropsAt(drops.Unroutable, answer.Exchange)
	for _, x := range e.exchanges {
		tally := unroutable[place{x.Vhost, x.Name}]
		if !e.recent(tally) {
			continue
		}
		if x.Name == "" {
			e.setLateRepliesAside(tally)
		}
		key, still := e.stillUnroutable(x.Vhost, x.Name, tally)
		if !still {
			continue
		}
		e.report(answer.Critical, x.Vhost, answer.Exchange, x.Name, func() (string, string) {
			problem := fmt.Sprintf("%s published to %s reached no queue, lately with the key '%s'.", messages(tally.Count), exchangeNamed(x.Name), key)
			fix := "Bind a queue with that key, correct the publisher, or give the exchange an alternate-exchange."
			if x.Name == "" {
				fix = "Declare a queue of that name, or correct the publisher."
			}
			return problem, e.nearest(x, key) + fix
		})
	}
}

// setLateRepliesAside takes them out of the default exchange's samples. Only the broker gives out names
// that begin with "amq.", each for one client, and a caller that gives up and leaves is no fault.
func (e *exam) setLateRepliesAside(t *drops.Tally) {
	isReply := func(s drops.Sample) bool { return bytes.HasPrefix(s.Key, []byte("amq.")) }
	if i := slices.IndexFunc(t.Recent, isReply); i >= 0 && e.within(lately, t.Recent[i].Time) {
		key := t.Recent[i].Key
		e.report(answer.Notice, t.Vhost, answer.Exchange, "", func() (string, string) {
			return fmt.Sprintf("A reply to '%s' reached no queue: the client that asked had gone.", key),
				"If that is not rare, have callers wait longer, or answer them sooner."
		})
	}
	t.Recent = slices.DeleteFunc(t.Recent, isReply)
}

// nearest is a sentence about the binding that comes closest to a key, if keys decide.
func (e *exam) nearest(x catalog.Exchange, key string) string {
	explained, err := e.catalog.Explain(catalog.Probe{Vhost: x.Vhost, Exchange: x.Name, Key: key})
	if err != nil || len(explained.Nearest) == 0 || explained.Nearest[0].Word == 0 {
		return ""
	}
	what := "binding"
	if x.Name == "" {
		what = "queue"
	}
	return fmt.Sprintf("The nearest %s is '%s': %s. ", what, explained.Nearest[0].Key, explained.Nearest[0].Reason)
}

// stillUnroutable finds a recent sample that no binding made since would save. So a finding goes as
// soon as it is mended.
func (e *exam) stillUnroutable(vhost, exchange string, t *drops.Tally) (key string, found bool) {
	i := slices.IndexFunc(t.Recent, func(s drops.Sample) bool {
		if !e.within(lately, s.Time) {
			return false
		}
		reaches, _ := e.reaches(vhost, exchange, string(s.Key))
		return !reaches
	})
	if i < 0 {
		return "", false
	}
	return string(t.Recent[i].Key), true
}

// A path is where a key leads from an exchange. Thousands of queues may share one for their dead letters.
type (
	path    struct{ vhost, exchange, key string }
	outcome struct{ reaches, sure bool }
)

func (e *exam) reaches(vhost, exchange, key string) (reaches, sure bool) {
	o, known := e.paths[path{vhost, exchange, key}]
	if !known {
		t := e.catalog.Trace(catalog.Probe{Vhost: vhost, Exchange: exchange, Key: key})
		o.reaches, o.sure = t.Reaches, !t.DependsOnProperties
		e.paths[path{vhost, exchange, key}] = o
	}
	return o.reaches, o.sure
}

type place struct{ vhost, name string }

// dropsAt gives the tallies of a cause for one kind of place.
func (e *exam) dropsAt(cause drops.Cause, kind string) map[place]*drops.Tally {
	tallies := map[place]*drops.Tally{}
	for _, t := range e.broker.Discards(broker.DropFilter{Vhosts: e.Vhosts, Cause: cause.String(), Kind: kind}) {
		tallies[place{t.Vhost, t.Name}] = &t
	}
	return tallies
}

func (e *exam) recent(t *drops.Tally) bool { return t != nil && e.within(lately, t.Last) }
