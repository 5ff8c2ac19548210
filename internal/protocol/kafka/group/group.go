package group

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A group is a classicGroup or a consumerGroup. The coordinator's lock is held for each method.
type group interface {
	common() *base
	size() int
	heartbeat(who Identity, generation int32) error
	mayCommit(who Identity, generation int32) error
	leave(who Identity) error
	describe(withMembers bool) Description
	// restore fills a new group with what it has saved, or else leaves it as it is. Each member gets a whole session
	// in which to come back.
	restore(state []byte) error
	// unload forgets a group but leaves it stored, and tells the members that wait to find its coordinator again.
	unload()
}

// base is what both kinds of group have.
type base struct {
	*Coordinator
	name  string
	store Store
	// topics has those that any member reads.
	topics tally
}

func (b *base) common() *base { return b }

// findMember refuses a member that is not known, or whose instance id another has taken over.
func findMember[M any](members, instances map[string]*M, who Identity) (*M, error) {
	m, static := members[who.Member], instances[who.Instance]
	switch {
	case static != nil && static != m:
		return nil, kerr.FencedInstanceID
	case m == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

func newMemberID(client string) string { return fmt.Sprintf("%.128s-%s", client, rand.Text()) }

type tally map[string]int

func (t tally) add(names []string, n int) {
	for _, name := range names {
		t[name] += n
		if t[name] == 0 {
			delete(t, name)
		}
	}
}

// A lockedTimer is set, stopped and run under a lock, and so never runs after it is stopped.
type lockedTimer struct{ timer *time.Timer }

func (t *lockedTimer) set(mu *sync.Mutex, after time.Duration, run func()) {
	t.stop()
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		mu.Lock()
		defer mu.Unlock()
		if t.timer == timer {
			t.timer = nil
			run()
		}
	})
	t.timer = timer
}

func (t *lockedTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

func (t *lockedTimer) isSet() bool { return t.timer != nil }
