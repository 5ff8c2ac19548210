package drops

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// These bounds are for each vhost, so that one tenant cannot push out another's.
const (
	// maxTallies bounds the pairs of a place and a cause. Beyond it, the stalest is added to a Forgotten sum.
	maxTallies = 20_000
	// A tally keeps maxSamples while there are few, and then its share of sampleBudget.
	maxSamples   = 20
	sampleBudget = 20_000
	// Likewise a sample keeps maxProperties bytes of its message's, and then its share of propertyBudget.
	maxProperties  = 4 << 10
	propertyBudget = 4 << 20
)

// Place is a queue, or else an exchange.
type Place struct {
	Name     string
	Exchange bool
}

// Tally is what has been discarded at one place for one cause.
type Tally struct {
	Vhost string
	Place
	// Forgotten says that it is for no place, but the sum of those that made room for others.
	Forgotten bool
	Cause     Cause
	Count     int64
	// Estimated says that Count rests on the last known length of a queue, which may be none.
	Estimated bool
	Last      int64 // in Unix milliseconds
	// Recent has the latest sample of each key, newest first, and then the others.
	Recent []Sample
}

// Ledger has the tallies of a node. The zero Ledger is empty.
type Ledger struct {
	vhosts sync.Map // of *vhostLedger, by name
	totals [Causes]atomic.Int64
}

type vhostLedger struct {
	mu        sync.Mutex
	tallies   *simplelru.LRU[key, *Tally]
	latest    *Tally // drops come in runs
	forgotten [Causes]Tally
	scratch   fieldtable.Table
}

type key struct {
	Place
	cause Cause
}

func (l *Ledger) ofVhost(vhost string) *vhostLedger {
	found, ok := l.vhosts.Load(vhost)
	if !ok {
		b := new(vhostLedger)
		b.tallies, _ = simplelru.NewLRU(maxTallies, func(_ key, t *Tally) { // it fails only for a size of zero
			sum := &b.forgotten[t.Cause]
			sum.Vhost, sum.Forgotten, sum.Cause = vhost, true, t.Cause
			sum.add(t)
		})
		found, _ = l.vhosts.LoadOrStore(vhost, b)
	}
	return found.(*vhostLedger)
}

// Record counts n messages that were discarded just now. m, unless it is nil, is a sample of them.
func (l *Ledger) Record(vhost string, place Place, cause Cause, n int, m *message.Message, now int64) {
	if n > 0 {
		l.record(vhost, place, cause, n, Discard{Message: m}, now)
	}
}

// RecordDiscard is Record for one message of which more is known.
func (l *Ledger) RecordDiscard(vhost string, place Place, cause Cause, d Discard, now int64) {
	l.record(vhost, place, cause, 1, d, now)
}

func (l *Ledger) record(vhost string, place Place, cause Cause, n int, d Discard, now int64) {
	l.totals[cause].Add(int64(n))
	b := l.ofVhost(vhost)
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tallyLocked(vhost, place, cause)
	t.Count, t.Last = t.Count+int64(n), max(t.Last, now)
	if d.Message == nil {
		return
	}
	tallies := b.tallies.Len()
	most := min(max(sampleBudget/tallies, 1), maxSamples)
	s := t.sampleFor(d, most)
	s.order = t.Count
	b.scratch = s.update(d, now, min(propertyBudget/(tallies*most), maxProperties), b.scratch)
}

// Add takes in a tally that has no samples, even if it counts no message.
func (l *Ledger) Add(t *Tally) {
	l.totals[t.Cause].Add(t.Count)
	b := l.ofVhost(t.Vhost)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tallyLocked(t.Vhost, t.Place, t.Cause).add(t)
}

func (t *Tally) add(other *Tally) {
	t.Count, t.Last, t.Estimated = t.Count+other.Count, max(t.Last, other.Last), t.Estimated || other.Estimated
}

func (b *vhostLedger) tallyLocked(vhost string, place Place, cause Cause) *Tally {
	if t := b.latest; t != nil && t.Cause == cause && t.Place == place {
		return t
	}
	t, known := b.tallies.Get(key{place, cause})
	if !known {
		t = &Tally{Vhost: vhost, Place: place, Cause: cause}
		b.tallies.Add(key{place, cause}, t)
	}
	b.latest = t
	return t
}

// Total counts the drops of a cause in all vhosts, past and present.
func (l *Ledger) Total(cause Cause) int64 { return l.totals[cause].Load() }

// Tallies returns copies of the wanted tallies in some vhosts, the latest first. wanted runs under the vhost's lock,
// and must be quick.
func (l *Ledger) Tallies(vhosts []string, wanted func(*Tally) bool) []Tally {
	return l.collect(vhosts, wanted, true)
}

// Counts is Tallies without their samples.
func (l *Ledger) Counts(vhosts []string, wanted func(*Tally) bool) []Tally {
	return l.collect(vhosts, wanted, false)
}

func (l *Ledger) collect(vhosts []string, wanted func(*Tally) bool, withSamples bool) (found []Tally) {
	for _, vhost := range vhosts {
		if b, ok := l.vhosts.Load(vhost); ok {
			found = b.(*vhostLedger).appendTallies(found, wanted, withSamples)
		}
	}
	for i := range found {
		slices.SortFunc(found[i].Recent, latestOfEachKeyFirst)
	}
	slices.SortStableFunc(found, latestFirst)
	return found
}

func (b *vhostLedger) appendTallies(found []Tally, wanted func(*Tally) bool, withSamples bool) []Tally {
	b.mu.Lock()
	tallies := b.tallies.Values()
	for _, sum := range &b.forgotten {
		if sum.Forgotten {
			tallies = append(tallies, &sum)
		}
	}
	b.mu.Unlock()
	for _, t := range slices.Backward(tallies) {
		b.mu.Lock() // for each alone, since a shard may be waiting
		if wanted(t) {
			found = append(found, t.copy(withSamples))
		}
		b.mu.Unlock()
	}
	return found
}

func (t *Tally) copy(withSamples bool) Tally {
	copied := *t
	copied.Recent = nil
	if withSamples {
		copied.Recent = slices.Clone(t.Recent)
	}
	for i := range copied.Recent {
		s := &copied.Recent[i]
		s.Exchange, s.Key, s.Properties = slices.Clone(s.Exchange), slices.Clone(s.Key), slices.Clone(s.Properties)
	}
	return copied
}

// Keep forgets every vhost that no longer exists, so that a new one of its name starts afresh.
func (l *Ledger) Keep(exists func(vhost string) bool) {
	for name := range l.vhosts.Range {
		if !exists(name.(string)) {
			l.vhosts.Delete(name)
		}
	}
}

// Merge adds up what [Ledger.Tallies] returned on several nodes, and keeps its order.
func Merge(ofNodes [][]Tally) (merged []Tally) {
	if len(ofNodes) == 1 {
		return ofNodes[0]
	}
	type identity struct {
		vhost string
		key
		forgotten bool
	}
	indexes := map[identity]int{}
	for _, t := range slices.Concat(ofNodes...) {
		id := identity{t.Vhost, key{t.Place, t.Cause}, t.Forgotten}
		i, known := indexes[id]
		if !known {
			indexes[id], merged = len(merged), append(merged, t)
			continue
		}
		merged[i].add(&t)
		merged[i].Recent = mergeSamples(slices.Concat(merged[i].Recent, t.Recent))
	}
	slices.SortStableFunc(merged, latestFirst)
	return merged
}

func latestFirst(a, b Tally) int { return cmp.Compare(b.Last, a.Last) }
