package catalog

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// unseen is a slow hash of the password "right" as a restart leaves it, but of one round.
func unseen() secret {
	return secret{algorithm: PBKDF2, hash: hashPassword(PBKDF2, "\x00\x00\x00\x01sixteen bytes...", "right"), cache: new(loginCache)}
}

// wantAnswer works through the queue until an attempt is answered, which may take so many hashes at most.
func wantAnswer(t *testing.T, q *hashQueue, a *attempt, want error, hashes uint64) {
	t.Helper()
	before := q.turns
	for len(a.result) == 0 {
		if !q.hashNext() {
			t.Fatal("the login was dropped without an answer")
		}
	}
	if got := <-a.result; !errors.Is(got, want) || q.turns-before > hashes {
		t.Errorf("the login gives %v after %d hashes, want %v after %d at most", got, q.turns-before, want, hashes)
	}
}

func TestWrongPasswordsDelayACorrectLoginByOneHash(t *testing.T) {
	same, different := func(int) string { return "old" }, func(n int) string { return fmt.Sprint("guess ", n) }
	for name, c := range map[string]struct {
		wrong      func(int) string
		user, host string
	}{
		"one old password, and another user":     {same, "bob", "here"},
		"one old password, and the same user":    {same, "ann", "here"},
		"guesses, and another user":              {different, "bob", "here"},
		"guesses, and the same user at its host": {different, "ann", "elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			var q hashQueue
			users := map[string]secret{"ann": unseen(), "bob": unseen()}
			var wrong []*attempt
			for n := range 100 {
				wrong = append(wrong, q.add(users["ann"], c.wrong(n), "here"))
			}
			wantAnswer(t, &q, q.add(users[c.user], "right", c.host), nil, 2)
			for _, a := range wrong {
				wantAnswer(t, &q, a, errWrongPassword, 1)
			}
			wantAnswer(t, &q, q.add(users["ann"], c.wrong(0), "here"), errWrongPassword, 0)
			wantAnswer(t, &q, q.add(users["ann"], "right", "here"), nil, 1)
		})
	}
}

func TestGuessesAtManyUsersDoNotDelayAnother(t *testing.T) {
	var q hashQueue
	for range 100 {
		user := unseen()
		wantAnswer(t, &q, q.add(user, "first guess", "here"), errWrongPassword, 1)
		defer wantAnswer(t, &q, q.add(user, "second guess", "here"), errWrongPassword, 100)
	}
	wantAnswer(t, &q, q.add(unseen(), "right", "here"), nil, 1)
}

func TestGuessesTakeBoundedMemoryAndWaitForABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q hashQueue
		user := unseen()
		for n := range 3 * maxFailures {
			wantAnswer(t, &q, q.add(user, fmt.Sprint(n), fmt.Sprint("host ", n)), errWrongPassword, 1)
		}
		if len(user.cache.digests) > maxFailures || len(user.cache.byHost) > maxFailures {
			t.Errorf("%d passwords and %d hosts are remembered", len(user.cache.digests), len(user.cache.byHost))
		}
		q.add(user, "a guess", "here")
		late, innocent := q.add(user, "another", "here"), q.add(user, "right", "elsewhere")
		time.Sleep(maxHashWait + time.Second)
		wantAnswer(t, &q, late, errTooManyLogins, 1)
		wantAnswer(t, &q, innocent, nil, 1)
	})
}

func TestConcurrentLoginsHashEachPasswordOnce(t *testing.T) {
	var q hashQueue
	var clients sync.WaitGroup
	user := unseen()
	for n := range 100 {
		password := []string{"old", "right"}[n%2]
		clients.Go(func() {
			if err := q.check(user, password, "here"); (err == nil) != (password == "right") {
				t.Errorf("the password %q gives %v", password, err)
			}
		})
	}
	clients.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.turns > 2 {
		t.Errorf("two passwords took %d hashes", q.turns)
	}
}
