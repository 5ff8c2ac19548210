package console

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestASessionExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &New(Options{}).sessions
		s := all.start("ada", nil)
		time.Sleep(8*time.Hour - time.Second)
		if all.find(s.id) != s {
			t.Error("it has ended early")
		}
		time.Sleep(time.Second)
		if all.find(s.id) != nil {
			t.Error("it has outlived its time")
		}
		all.start("bob", nil)
		if len(all.byID) != 1 {
			t.Error("it is still in memory")
		}
	})
}

func TestSessionsAreBoundedAndTheOldestGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &New(Options{}).sessions
		start := func(user string) *session {
			time.Sleep(time.Millisecond)
			return all.start(user, nil)
		}
		bob, first := start("bob"), start("ada")
		for range maxSessionsOfUser {
			start("ada")
		}
		if all.find(first.id) != nil || all.find(bob.id) == nil || len(all.byID) != maxSessionsOfUser+1 {
			t.Errorf("one user's logins leave %d sessions, or the wrong ones", len(all.byID))
		}
		for i := range maxSessions - maxSessionsOfUser {
			start(strconv.Itoa(i))
		}
		if all.find(bob.id) != nil || len(all.byID) != maxSessions {
			t.Errorf("many users' logins leave %d sessions, or the wrong ones", len(all.byID))
		}
	})
}
