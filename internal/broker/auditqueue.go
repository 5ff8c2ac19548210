package broker

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Nobody waits for the entry about a refused login, a get over HTTP, or what a node must do even when it is cut off. Those are stored
// in the background, together, and what repeats shares an entry. So a storm of them costs a few commits a second.
const (
	storeEvery = 250 * time.Millisecond
	// repeatWindow is how often the counting of repeats begins anew.
	repeatWindow = 10 * time.Minute
	// With so many tallies of a kind, a new one is told apart only by its host, and with twice as many by nothing.
	distinctTallies = 100
	// maxQueuedEntries bounds those that wait while the cluster has no majority.
	maxQueuedEntries = 1000
	// lastStoreWithin bounds the wait for them of a node that stops.
	lastStoreWithin = time.Second
)

// An auditQueue has the entries that are yet to be stored.
type auditQueue struct {
	wake    chan struct{}
	storing sync.Mutex // held across a commit, and taken before mu

	mu       sync.Mutex
	entries  []*catalog.AuditRecord
	unstored map[*tally]bool
	// counting has the tallies of each kind since windowBegan.
	counting    [audit.Kinds]map[tallyKey]*tally
	windowBegan time.Time
}

// A tallyKey is what the repeats that share an entry have in common.
type tallyKey struct{ action, protocol, host, user, vhost, name, cause string }

type tally struct {
	record          *catalog.AuditRecord // only the holder of storing touches it
	times, messages int
	last            int64 // in Unix milliseconds
}

// RecordLater adds an entry to the audit trail without waiting for it.
func (b *Broker) RecordLater(by catalog.Principal, entry audit.Entry) {
	q := &b.auditQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == maxQueuedEntries {
		b.logger.Warn("an entry is missing from the audit trail, since too many wait for a majority", "action", entry.Action, "user", by.Name)
		return
	}
	q.entries = append(q.entries, b.catalog.As(by).NewRecord(entry))
	notify.Signal(q.wake)
}

// loginDecided is told of every attempt to log in.
func (b *Broker) loginDecided(user string, from audit.Origin, refused string) {
	if refused != "" {
		b.RecordRefusal(catalog.Principal{Name: user, Origin: from}, "", refused)
	}
	b.events.announceLogin(user, from, refused)
}

// ConnectAtLogin is Connect for a client that is logging in, whose refusal is recorded.
func (b *Broker) ConnectAtLogin(who catalog.Principal, vhost string, committed func()) (*Client, error) {
	c, err := b.Connect(who, vhost, committed)
	if refusal.Is(err, refusal.NotAllowed) {
		b.RecordRefusal(who, vhost, err.Error())
	}
	return c, err
}

// RecordRefusal adds a refused login to the audit trail, without waiting.
func (b *Broker) RecordRefusal(who catalog.Principal, vhost, cause string) {
	key := tallyKey{action: loginRefused, user: strangersText(who.Name), vhost: strangersText(vhost), cause: strangersText(cause)}
	b.count(audit.Logins, key, who.Origin, 0)
}

// recordTaken adds to the audit trail that a client with no connection has taken messages out of a queue.
func (c *Client) recordTaken(queue string, messages int) {
	c.broker.count(audit.Messages, tallyKey{action: "messages.taken", user: c.User(), vhost: c.Vhost(), name: queue}, c.Principal().Origin, messages)
}

func (b *Broker) count(kind audit.Kind, exact tallyKey, from audit.Origin, messages int) {
	exact.protocol = from.Protocol
	exact.host, _, _ = net.SplitHostPort(from.Address)
	all := tallyKey{action: exact.action, protocol: exact.protocol, cause: "too many to list each"}
	ofHost := all
	ofHost.host = exact.host

	q := &b.auditQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.windowBegan) >= repeatWindow {
		q.windowBegan = time.Now()
		for kind := range q.counting {
			q.counting[kind] = map[tallyKey]*tally{}
		}
	}
	counting, key := q.counting[kind], all
	if counting[exact] != nil || len(counting) < distinctTallies {
		key = exact
	} else if counting[ofHost] != nil || len(counting) < 2*distinctTallies {
		key = ofHost
	}
	if counting[key] == nil {
		entry := audit.Entry{Kind: kind, Action: key.action, Vhost: key.vhost, Name: key.name}
		if key.cause != "" {
			entry.Details = audit.Details("error", key.cause)
		}
		by := catalog.Principal{Name: key.user, Origin: audit.Origin{Protocol: key.protocol, Address: key.host}}
		counting[key] = &tally{record: b.catalog.As(by).NewRecord(entry)}
	}
	t := counting[key]
	t.times, t.messages, t.last = t.times+1, t.messages+messages, clock.Now()
	if len(q.unstored) < maxQueuedEntries {
		q.unstored[t] = true
	}
	notify.Signal(q.wake)
}

// strangersText bounds what somebody who has not logged in may have chosen. Without control characters it also cannot pass
// for a record with a salvage, which searches a damaged file for them.
func strangersText(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.Clone(text[:min(len(text), 200)]))
}

// storeQueuedEntries runs until the broker stops.
func (b *Broker) storeQueuedEntries() {
	q := &b.auditQueue
	for {
		select {
		case <-q.wake:
		case <-b.ctx.Done():
			return
		}
		if q.store(b.catalog) != nil {
			notify.Signal(q.wake)
		}
		clock.Pause(b.ctx, storeEvery)
	}
}

// store keeps whatever it fails to commit.
func (q *auditQueue) store(c *catalog.Catalog) error {
	q.storing.Lock()
	defer q.storing.Unlock()
	q.mu.Lock()
	records, entries := slices.Clone(q.entries), len(q.entries)
	tallies := q.unstored
	q.unstored = map[*tally]bool{}
	for t := range tallies {
		t.record.Repeats, t.record.Time = t.times-1, t.last
		if t.messages > 0 {
			t.record.Messages = new(t.messages)
		}
		records = append(records, t.record)
	}
	q.mu.Unlock()

	slices.SortStableFunc(records, func(a, b *catalog.AuditRecord) int { return cmp.Compare(a.Time, b.Time) })
	err := c.Store(records...)

	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		q.entries = slices.Delete(q.entries, 0, entries)
	} else {
		maps.Copy(q.unstored, tallies)
	}
	return err
}

// storeLastEntries is for a node that is about to stop.
func (b *Broker) storeLastEntries() {
	stored := make(chan struct{})
	b.workers.Go(func() {
		defer close(stored)
		if err := b.auditQueue.store(b.catalog); err != nil {
			b.logger.Warn("the last entries are missing from the audit trail", "cause", err)
		}
	})
	select {
	case <-stored:
	case <-time.After(lastStoreWithin):
	}
}
