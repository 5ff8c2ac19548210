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

// Nobody waits for the entry about a refused login, or about what a node must do even when it is cut off. Those are stored in
// the background, together, and refusals that repeat share an entry. So a storm of them costs a few commits a second.
const (
	storeEvery = 250 * time.Millisecond
	// repeatWindow is how often the counting of refusals begins anew.
	repeatWindow = 10 * time.Minute
	// With so many refusals being counted, a new one is told apart only by its host, and with twice as many by nothing.
	distinctRefusals = 100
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
	unstored map[*repeatedRefusal]bool
	// counting has the refusals since windowBegan.
	counting    map[refusalKey]*repeatedRefusal
	windowBegan time.Time
}

type refusalKey struct{ user, host, protocol, vhost, cause string }

type repeatedRefusal struct {
	record *catalog.AuditRecord // only the holder of storing touches it
	times  int
	last   int64 // in Unix milliseconds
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
	host, _, _ := net.SplitHostPort(who.Origin.Address)
	exact := refusalKey{strangersText(who.Name), host, who.Origin.Protocol, strangersText(vhost), strangersText(cause)}
	const many = "too many logins were refused to list each"
	keys := []refusalKey{exact, {host: host, protocol: exact.protocol, cause: many}, {protocol: exact.protocol, cause: many}}

	q := &b.auditQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	defer notify.Signal(q.wake)
	if time.Since(q.windowBegan) >= repeatWindow {
		q.windowBegan, q.counting = time.Now(), map[refusalKey]*repeatedRefusal{}
	}
	var r *repeatedRefusal
	for i, key := range keys {
		r = q.counting[key]
		if r == nil && (len(q.counting) < (i+1)*distinctRefusals || i == len(keys)-1) {
			by := catalog.Principal{Name: key.user, Origin: audit.Origin{Protocol: key.protocol, Address: key.host}}
			entry := audit.Entry{Kind: audit.Logins, Action: loginRefused, Vhost: key.vhost, Details: audit.Details("error", key.cause)}
			r = &repeatedRefusal{record: b.catalog.As(by).NewRecord(entry)}
			q.counting[key] = r
		}
		if r != nil {
			break
		}
	}
	r.times, r.last = r.times+1, clock.Now()
	if len(q.unstored) < maxQueuedEntries {
		q.unstored[r] = true
	}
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
	refusals := q.unstored
	q.unstored = map[*repeatedRefusal]bool{}
	for r := range refusals {
		r.record.Repeats, r.record.Time = r.times-1, r.last
		records = append(records, r.record)
	}
	q.mu.Unlock()

	slices.SortStableFunc(records, func(a, b *catalog.AuditRecord) int { return cmp.Compare(a.Time, b.Time) })
	err := c.Store(records...)

	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		q.entries = slices.Delete(q.entries, 0, entries)
	} else {
		maps.Copy(q.unstored, refusals)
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
