package drops

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/usagi-mq/usagi/internal/message"
)

// These bounds are for each vhost, so that one tenant cannot push out another's.
const (
	// maxTallies is of a place and a cause each. Beyond it, the stalest loses its place.
	maxTallies = 20_000
	// A tally keeps maxSamples while there are few, and then its share of sampleBudget.
	maxSamples   = 20
	sampleBudget = 20_000
)

// Place is a queue, or else an exchange.
type Place struct {
	Name     string
	Exchange bool
}

// Sample is one discarded message.
type Sample struct {
	Time          int64
	Exchange, Key []byte
	Publisher     uint32
}

// Tally is what has been discarded at one place for one cause.
type Tally struct {
	Vhost string
	Place
	// Forgotten says that it is for no place, but the sum of those that made room for others.
	Forgotten bool
	Cause     Cause
	Count     int64
	Last      int64    // in Unix milliseconds
	Recent    []Sample // newest first
}

// Ledger has the tallies of a node. The zero Ledger is empty.
type Ledger struct {
	vhosts sync.Map // of *book, by name
	totals [Causes]atomic.Int64
}

type book struct {
	mu        sync.Mutex
	tallies   *simplelru.LRU[key, *tally]
	latest    *tally // drops come in runs
	forgotten [Causes]Tally
}

type key struct {
	Place
	cause Cause
}

// A tally's Recent is a ring, in which next is the oldest.
type tally struct {
	Tally
	next int
}

func (l *Ledger) book(vhost string) *book {
	found, ok := l.vhosts.Load(vhost)
	if !ok {
		b := new(book)
		b.tallies, _ = simplelru.NewLRU(maxTallies, func(_ key, t *tally) { // it fails only for a size of zero
			sum := &b.forgotten[t.Cause]
			*sum = Tally{Vhost: vhost, Forgotten: true, Cause: t.Cause, Count: sum.Count + t.Count, Last: max(sum.Last, t.Last)}
		})
		found, _ = l.vhosts.LoadOrStore(vhost, b)
	}
	return found.(*book)
}

// Note counts n messages that were discarded just now. m, unless it is nil, is a sample of them.
func (l *Ledger) Note(vhost string, place Place, cause Cause, n int, m *message.Message, now int64) {
	if n == 0 {
		return
	}
	l.totals[cause].Add(int64(n))
	b := l.book(vhost)
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.latest
	if t == nil || t.Cause != cause || t.Place != place {
		var known bool
		if t, known = b.tallies.Get(key{place, cause}); !known {
			t = &tally{Tally: Tally{Vhost: vhost, Place: place, Cause: cause}}
			b.tallies.Add(key{place, cause}, t)
		}
		b.latest = t
	}
	if t.Count, t.Last = t.Count+int64(n), max(t.Last, now); m != nil {
		s := t.slot(min(max(sampleBudget/b.tallies.Len(), 1), maxSamples))
		*s = Sample{now, append(s.Exchange[:0], m.Exchange...), append(s.Key[:0], m.Key...), m.Publisher}
	}
}

// slot returns the place for a new sample, among at most so many.
func (t *tally) slot(most int) *Sample {
	if len(t.Recent) > most {
		t.Recent, t.next = slices.Clone(t.inOrder()[len(t.Recent)-most:]), 0
	}
	if len(t.Recent) < most && t.next == 0 {
		t.Recent = append(t.Recent, Sample{})
		return &t.Recent[len(t.Recent)-1]
	}
	oldest := &t.Recent[t.next]
	t.next = (t.next + 1) % len(t.Recent)
	return oldest
}

// inOrder gives the samples, oldest first.
func (t *tally) inOrder() []Sample { return slices.Concat(t.Recent[t.next:], t.Recent[:t.next]) }

// Total counts the drops of a cause in all vhosts, past and present.
func (l *Ledger) Total(cause Cause) int64 { return l.totals[cause].Load() }

// Tallies gives copies of those that are wanted in some vhosts, the latest first. wanted must be quick.
func (l *Ledger) Tallies(vhosts []string, wanted func(*Tally) bool) (found []Tally) {
	for _, vhost := range vhosts {
		if b, ok := l.vhosts.Load(vhost); ok {
			found = b.(*book).appendTallies(found, wanted)
		}
	}
	slices.SortStableFunc(found, latestFirst)
	return found
}

func (b *book) appendTallies(found []Tally, wanted func(*Tally) bool) []Tally {
	b.mu.Lock()
	tallies := b.tallies.Values()
	for _, sum := range &b.forgotten {
		if sum.Count > 0 {
			tallies = append(tallies, &tally{Tally: sum})
		}
	}
	b.mu.Unlock()
	for _, t := range slices.Backward(tallies) {
		b.mu.Lock() // for each alone, since a shard may be waiting
		if wanted(&t.Tally) {
			found = append(found, t.copy())
		}
		b.mu.Unlock()
	}
	return found
}

func (t *tally) copy() Tally {
	copied := t.Tally
	copied.Recent = t.inOrder()
	slices.Reverse(copied.Recent)
	for i := range copied.Recent {
		s := &copied.Recent[i]
		s.Exchange, s.Key = slices.Clone(s.Exchange), slices.Clone(s.Key)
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
