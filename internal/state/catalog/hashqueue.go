package catalog

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// maxFailures bounds both the wrong passwords and the hosts that are remembered for one user.
	maxFailures = 256
	// maxHashWait keeps a host that guesses faster than passwords can be hashed from filling the queue.
	maxHashWait = 30 * time.Second
)

var (
	errWrongPassword = errors.New("wrong password")
	errTooManyLogins = errors.New("too many wrong passwords from this host")
)

// A hashQueue checks passwords against slow hashes, one at a time, so that logins take one core at most. Only
// users whose password has not been seen since the node started come here.
//
// Users take turns, so any number of attempts at one name delay another user by one hash. Among the attempts at
// one name, the host with the fewest failures goes first. A password that has been tried is not hashed again.
type hashQueue struct {
	mu      sync.Mutex
	waiting []*attempt
	working bool   // a goroutine is calling hashNext
	turns   uint64 // counts the hashes
}

// failures are the wrong passwords given for one slow hash. The hashQueue's mutex guards them.
type failures struct {
	digests  map[string]bool // by fastDigestOf
	byHost   map[string]int
	lastTurn uint64
}

type attempt struct {
	secret
	password, digest, host string
	arrived                time.Time
	result                 chan error
}

func (q *hashQueue) check(s secret, password, host string) error {
	a := q.add(s, password, host)
	if q.startWorking() {
		go func() {
			for q.hashNext() {
			}
		}()
	}
	return <-a.result
}

func (q *hashQueue) add(s secret, password, host string) *attempt {
	a := &attempt{s, password, string(fastDigestOf(password)), host, time.Now(), make(chan error, 1)}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !a.resolveWithoutHashing() {
		q.waiting = append(q.waiting, a)
	}
	return a
}

// startWorking marks the queue as working, and reports whether the caller must start the goroutine.
func (q *hashQueue) startWorking() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasIdle := !q.working
	q.working = true
	return wasIdle
}

// hashNext hashes the attempt whose turn it is, and resolves every attempt that the result decides. It returns false if none
// was waiting.
func (q *hashQueue) hashNext() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.working = false
		return false
	}
	next := slices.MinFunc(q.waiting, func(a, b *attempt) int { // of equals, the first to arrive
		return cmp.Or(cmp.Compare(a.cache.lastTurn, b.cache.lastTurn), cmp.Compare(a.cache.byHost[a.host], b.cache.byHost[b.host]))
	})
	q.mu.Unlock()
	accepted := next.accepts(next.password)
	q.mu.Lock()

	q.turns++
	if accepted {
		next.cache.failures = failures{}
	} else {
		next.cache.addFailure(next.digest, next.host, q.turns)
	}
	q.waiting = slices.DeleteFunc(q.waiting, (*attempt).resolveWithoutHashing)
	return true
}

func (f *failures) addFailure(digest, host string, turn uint64) {
	if f.digests == nil || len(f.digests) >= maxFailures {
		f.digests = map[string]bool{}
	}
	if f.byHost == nil || len(f.byHost) >= maxFailures {
		f.byHost = map[string]int{}
	}
	f.digests[digest], f.lastTurn = true, turn
	f.byHost[host]++
}

// resolveWithoutHashing sends the attempt's result if that is known already, and reports whether it did. The caller holds
// hashQueue.mu.
func (a *attempt) resolveWithoutHashing() bool {
	switch {
	case !a.isSlow():
		a.result <- a.checkQuickly(a.password)
	case a.cache.digests[a.digest]:
		a.result <- errWrongPassword
	case a.cache.byHost[a.host] > 0 && time.Since(a.arrived) > maxHashWait:
		a.result <- errTooManyLogins
	default:
		return false
	}
	return true
}
