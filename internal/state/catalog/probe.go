package catalog

import (
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Probe is a message that is routed, but not published.
type Probe struct {
	Vhost, Exchange, Key string
	Headers              fieldtable.Table
	Properties           []byte // as on the wire
	// DiesIn, if it is set, is a queue that dead-letters the message, for the DeathReason. What is routed is then the dead
	// letter, and an x-death among the Headers is taken for the broker's own.
	DiesIn      *Queue
	DeathReason message.DeathReason
}

// deadLetter returns the probe as it is once it has been dead-lettered.
func (p Probe) deadLetter(to *backlog.DeadLetter) Probe {
	_, died := p.Headers.Get("x-death")
	m := message.Message{Exchange: []byte(p.Exchange), Key: []byte(p.Key)}
	death := message.Death{Queue: p.DiesIn.Name, DeathReason: p.DeathReason}
	p.Headers = death.Record(&m, &message.Properties{Headers: p.Headers}, &message.Extras{Died: died})
	p.Exchange = to.Exchange
	if to.HasKey {
		p.Key, p.Headers = to.Key, p.Headers.Without("CC").Without("BCC")
	}
	return p
}

// follow routes a probe as a Router would a message, without waiting for any delay, and along every binding that might be chosen
// at random. cycles are the queues that a dead letter
// is kept from, since they would make a cycle.
func (c *Catalog) follow(p Probe, onMatch func(x *exchange, keys [][]byte, headers fieldtable.Table, delay int64)) (queues, cycles []*Queue, err error) {
	var leg func(exchange string, headers fieldtable.Table, delay int64) error
	leg = func(name string, headers fieldtable.Table, delay int64) error {
		cutsCycles := p.DiesIn != nil && delay == 0
		r := c.InternalRouter(p.Vhost) // its counts are never added to the exchange's
		r.scratch.AllCandidates = true
		r.onMatch = func(x *exchange, keys [][]byte) {
			onMatch(x, keys, headers, delay)
			delay = 0
		}
		reached, err := r.Route([]byte(name), []byte(p.Key), headers, p.Properties)
		for _, q := range reached {
			switch {
			case !q.Delays && cutsCycles && message.Cycles(headers, q.Name):
				cycles = append(cycles, q)
			case !q.Delays:
				queues = append(queues, q)
			case err == nil:
				err = leg(q.Name, AfterDelay(headers), Delay(headers))
			}
		}
		return err
	}
	err = leg(p.Exchange, p.Headers, 0)
	return queues, cycles, err
}

// A Trace is a summary of an explanation, and costs no more than routing does.
type Trace struct {
	// Reaches says that the probe reaches some queue.
	Reaches bool
	// ReadsProperties says that it passes an exchange that matches by headers or other properties, and
	// DependsOnProperties that such a one has bindings.
	ReadsProperties, DependsOnProperties bool
}

// Trace follows a probe. A missing exchange leads nowhere.
func (c *Catalog) Trace(p Probe) Trace {
	var to *backlog.DeadLetter
	if p.DiesIn != nil {
		to = p.DiesIn.Settings().DeadLetter
	}
	_, t := c.trace(p, to)
	return t
}

// Targets returns the queues that a probe reaches, and whether they may depend on its properties. A dead letter follows to,
// which need not be its queue's setting yet.
func (c *Catalog) Targets(p Probe, to *backlog.DeadLetter) (queues []*Queue, byProperties bool) {
	queues, t := c.trace(p, to)
	return queues, t.DependsOnProperties
}

func (c *Catalog) trace(p Probe, to *backlog.DeadLetter) (_ []*Queue, t Trace) {
	if p.DiesIn != nil {
		if to == nil {
			return nil, t
		}
		p = p.deadLetter(to)
	}
	queues, _, _ := c.follow(p, func(x *exchange, _ [][]byte, _ fieldtable.Table, _ int64) {
		if x != nil && x.kind.ReadsProperties {
			t.ReadsProperties, t.DependsOnProperties = true, t.DependsOnProperties || len(x.outgoing) > 0
		}
	})
	t.Reaches = len(queues) > 0
	return queues, t
}
