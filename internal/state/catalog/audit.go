package catalog

import (
	"errors"
	"math"
	"math/rand/v2"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// This file keeps the audit trail in the catalog. A plan's entries are more changes of that plan (describe.go). What changes
// nothing here, such as a purge, is recorded by a plan that has only its entry.

// Auditing says who is told of changes. With the zero value, nothing is recorded.
type Auditing struct {
	// Node is this node's name.
	Node string
	// Recorded, unless it is nil, turns recording on. It is given each of this node's entries once that is committed.
	Recorded func(audit.Entry)
	// Announce, unless it is nil, is given each of this node's changes, also those that are not recorded. It must not block.
	Announce func(audit.Entry)
	// DescribeShovel returns the details of a shovel's value, with no password.
	DescribeShovel func(value string) []any
	// EventVhost, unless it is empty, has the EventExchange.
	EventVhost string
	// CountMessages returns how many each queue has, for those that it can reach. The mutation mutex may be held.
	CountMessages func([]*Queue) map[*Queue]int
}

// EventExchange is where RabbitMQ's plugin publishes its events.
var EventExchange = ExchangeSpec{Name: "amq.rabbitmq.event", Type: "topic", Durable: true, Internal: true}

type (
	addAuditEntry struct{ audit.Addition }
	putAuditTrail struct{ audit.Trail }
)

func (ch *addAuditEntry) fields(c *codec) {
	number(c, &ch.Kind, uint64(audit.Kinds-1))
	c.share(&ch.Share)
	c.texts(&ch.Encoded)
	c.numbers(&ch.Token)
	c.flags(&ch.Replaces)
	number(c, &ch.ReplacedKind, uint64(audit.Kinds-1))
}

func (ch *putAuditTrail) fields(c *codec) {
	number(c, &ch.LastID, math.MaxInt64)
	for kind := range ch.Lists {
		list := &ch.Lists[kind]
		c.numbers(&list.Dropped, &list.DroppedID, &list.DroppedAt)
		count(c, &list.Entries)
		for i := range list.Entries {
			c.numbers(&list.Entries[i].ID, &list.Entries[i].Token)
			c.share(&list.Entries[i].Share)
			c.texts(&list.Entries[i].Encoded)
		}
	}
}

func (c *codec) share(s *audit.Share) {
	number(c, &s.Actor, math.MaxUint32)
	number(c, &s.Action, math.MaxUint32)
}

// AuditTrail returns a copy of it.
func (c *Catalog) AuditTrail() (trail audit.Trail) {
	c.read(func() { trail = c.state.trail.Clone() })
	return trail
}

// sign completes an entry with who is acting, where and when.
func (c *Catalog) sign(e audit.Entry, by *Principal) audit.Entry {
	e.Time, e.Node = clock.Now(), c.options.Node
	if by != nil {
		e.User, e.Origin = by.Name, by.Origin
	}
	return e
}

// An AuditRecord is an entry that a later one can replace, as its outcome becomes known or as it repeats.
type AuditRecord struct {
	audit.Entry
	token    uint64
	stored   bool
	storedAs audit.Kind
}

// NewRecord returns a record in the editor's name, for [Catalog.Store].
func (e *Editor) NewRecord(entry audit.Entry) *AuditRecord {
	return &AuditRecord{Entry: e.catalog.sign(entry, &e.by), token: rand.Uint64() | 1}
}

// Store commits records as they are now, each in the place of what it was when it was last stored.
func (c *Catalog) Store(records ...*AuditRecord) error {
	if c.options.Recorded == nil {
		return nil
	}
	_, err := c.concurrently(func() (*plan, error) {
		p := new(plan)
		for _, r := range records {
			p.record(r.Entry, audit.Addition{Token: r.token, Replaces: r.stored, ReplacedKind: r.storedAs})
		}
		return p, nil
	})
	for _, r := range records { // a commit that seems to have failed may yet succeed
		r.stored, r.storedAs = true, r.Kind
	}
	return err
}

// Record commits an entry about something that is not a change of the catalog.
func (e *Editor) Record(entry audit.Entry) error { return e.catalog.Store(e.NewRecord(entry)) }

// RecordSilence says in the trail that this node records nothing, so that its readers know of the hole.
func (c *Catalog) RecordSilence() error {
	return c.mutate(func(p *plan) error {
		entry := audit.Entry{Action: "node.configured", Name: c.options.Node, Details: audit.Details("audit.enabled", "false")}
		p.record(c.sign(entry, nil), audit.Addition{})
		p.recorded = nil // there is nobody to tell
		return nil
	})
}

// RecordRestore says in an offline catalog's trail that whatever happened after its last entry may have been undone.
func (c *Catalog) RecordRestore() {
	var p plan
	p.record(c.sign(audit.Entry{Action: "backup.restored"}, nil), audit.Addition{})
	c.apply(p.durable)
}

// RecordRemoval runs something that removes messages, and records how many. The entry is committed first, as unfinished, so that
// no crash can leave the messages gone and the trail silent. If that fails, remove is not run.
func (e *Editor) RecordRemoval(entry audit.Entry, remove func() (messages int, _ error)) (int, error) {
	entry.Kind, entry.Unfinished = audit.Messages, true
	r := e.NewRecord(entry)
	if err := e.catalog.Store(r); err != nil {
		return 0, err
	}
	messages, err := remove()
	refused := messages == 0 && errors.As(err, new(*refusal.Error)) && !refusal.Is(err, refusal.Unavailable)
	r.Time, r.Messages, r.Unfinished = clock.Now(), &messages, err != nil && !refused
	if err != nil {
		r.Details = r.Details.With("error", fieldtable.Text(err.Error()))
	}
	if messages == 0 && !r.Unfinished {
		r.Kind = audit.Definitions
	}
	if failure := e.catalog.Store(r); failure != nil { // the caller must still hear what became of the messages
		e.catalog.logger.Warn("an outcome is missing from the audit trail", "action", r.Action, "vhost", r.Vhost, "name", r.Name,
			"messages", messages, "cause", failure)
	}
	return messages, err
}

func (p *plan) record(e audit.Entry, a audit.Addition) {
	e = e.Clipped()
	a.Kind, a.Share, a.Encoded = e.Kind, e.Share(), e.Encode()
	p.add(true, &addAuditEntry{a})
	p.recorded = append(p.recorded, e)
}

// report follows the commit of a plan.
func (c *Catalog) report(p *plan) {
	for _, e := range p.recorded {
		c.options.Recorded(e)
	}
	for _, e := range p.announced {
		c.options.Announce(e)
	}
}
