package console

import (
	"crypto/rand"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Past either limit, a login ends the oldest session. The first keeps one user from ending the others'.
const (
	maxSessionsOfUser = 32
	maxSessions       = 4096
)

// A session is one login.
type session struct {
	id      string // in the cookie
	token   string // in each form, which another site's page cannot read
	user    string
	api     http.Handler
	expires time.Time
	// notice says, on the next page, what a form has done.
	notice atomic.Pointer[string]
	// draft is the form that the login has interrupted, for the next page.
	draft atomic.Pointer[url.Values]
}

type sessions struct {
	lifetime time.Duration

	mu   sync.Mutex
	byID map[string]*session
}

func (all *sessions) start(user string, api http.Handler) *session {
	now := time.Now()
	s := &session{id: rand.Text(), token: rand.Text(), user: user, api: api, expires: now.Add(all.lifetime)}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]*session{}
	}
	maps.DeleteFunc(all.byID, func(_ string, other *session) bool { return !now.Before(other.expires) })
	all.makeRoom(maxSessionsOfUser, func(other *session) bool { return other.user == user })
	all.makeRoom(maxSessions, func(*session) bool { return true })
	all.byID[s.id] = s
	return s
}

// makeRoom ends the oldest of the sessions that count, if they are at their limit. The caller holds all.mu.
func (all *sessions) makeRoom(limit int, counts func(*session) bool) {
	var oldest *session
	for _, s := range all.byID {
		if counts(s) {
			limit--
			if oldest == nil || s.expires.Before(oldest.expires) {
				oldest = s
			}
		}
	}
	if limit <= 0 {
		delete(all.byID, oldest.id)
	}
}

func (all *sessions) find(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byID[id]; s != nil && time.Now().Before(s.expires) {
		return s
	}
	return nil
}

func (all *sessions) end(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, id)
}
