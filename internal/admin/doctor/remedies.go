package doctor

import (
	"encoding/json"
	"regexp"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// These are called by a finding's describe. All but offer itself skip a remedy that the user may not take.

func (e *exam) offer(r apitypes.Remedy) { e.remedies = append(e.remedies, r) }

// offerExchange suggests a fanout, which takes whatever comes to it.
func (e *exam) offerExchange(vhost, name string) {
	if e.rights.MayDeclare(vhost, apitypes.Exchange, name) {
		e.offer(apitypes.Remedy{Action: apitypes.DeclareExchange, Text: "Declare the exchange", Name: name, Type: "fanout"})
	}
}

// offerRoute offers a binding for a key or, at the default exchange, a queue of that name.
func (e *exam) offerRoute(vhost, exchange, key string) {
	if exchange == "" && e.rights.MayDeclare(vhost, apitypes.Queue, key) {
		e.offer(apitypes.Remedy{Action: apitypes.DeclareQueue, Text: "Declare the queue", Name: key})
	} else if e.rights.MayBind(vhost, exchange, key) {
		e.offer(apitypes.Remedy{Action: apitypes.Bind, Text: "Bind a queue", Name: exchange, Key: key})
	}
}

func (e *exam) offerPeek(q *queue, state, text string) {
	if !q.IsExclusive() && e.rights.MayReadQueue(q.Vhost, q.Name) {
		e.offer(apitypes.Remedy{Action: apitypes.Peek, Text: text, Name: q.Name, State: state})
	}
}

func (e *exam) offerExplanation(t *drops.Tally, s *drops.Sample) {
	if probe, _ := inspect.DescribeProbe(e.broker, t, s, e.rights); probe != nil {
		e.offer(apitypes.Remedy{Action: apitypes.Explain, Text: "Explain", Probe: probe})
	}
}

func (e *exam) offerDrops(t *drops.Tally) {
	e.offer(apitypes.Remedy{Action: apitypes.ListDrops, Text: "See the drops", Cause: t.Cause.String()})
}

// offerEditOfPolicy does nothing for an empty name. An operator policy is offered only to an administrator, for whom
// Scope.Users is set.
func (e *exam) offerEditOfPolicy(name string, operator bool) {
	remedy, may := apitypes.Remedy{Action: apitypes.EditPolicy, Text: "Edit the policy '" + name + "'", Name: name}, e.Policymaker
	if operator {
		remedy.Action, may = apitypes.EditOperatorPolicy, e.Users
	}
	if may && name != "" {
		e.offer(remedy)
	}
}

// offerPolicy gives a queue some settings. Only one policy applies to a queue, so if it has one, that is the place for them.
func (e *exam) offerPolicy(q *queue, text string, definition fieldtable.Table) {
	if policy := q.EffectivePolicy().Policy; policy != "" {
		e.offerEditOfPolicy(policy, false)
	} else if e.Policymaker {
		encoded, _ := json.Marshal(definition) // every table has a form in JSON
		e.offer(apitypes.Remedy{Action: apitypes.AddPolicy, Text: text, Name: q.Name, Pattern: "^" + regexp.QuoteMeta(q.Name) + "$", Definition: encoded})
	}
}

// offerDeadLetterQueue has a queue's dead letters go to one that is named after it. That must be there first.
func (e *exam) offerDeadLetterQueue(q *queue) {
	target := q.Name + ".dead"
	if !catalog.IsDeclarable(target) {
		return
	}
	if e.catalog.Queue(q.Vhost, target) != nil || q.EffectivePolicy().Policy != "" {
		e.offerPolicy(q, "Send them to '"+target+"'",
			fieldtable.Table(nil).With("dead-letter-exchange", fieldtable.Text(catalog.DefaultExchangeAlias)).With("dead-letter-routing-key", fieldtable.Text(target)))
	} else if e.Policymaker && e.rights.MayDeclare(q.Vhost, apitypes.Queue, target) {
		e.offer(apitypes.Remedy{Action: apitypes.DeclareQueue, Text: "Declare a queue for them", Name: target})
	}
}
