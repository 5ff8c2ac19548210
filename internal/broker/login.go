package broker

import (
	"slices"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/refusal"
)

// Authenticate checks a login. The text of a refusal is for the log, not for the peer.
func (b *Broker) Authenticate(user, password string, loopback bool) error {
	err := b.admit(user, loopback)
	if err == nil {
		err = b.catalog.Authenticate(user, password)
	}
	return b.logins.count(err)
}

// Recognise is Authenticate for a user who has proved who they are in another way.
func (b *Broker) Recognise(user string, loopback bool) error {
	return b.logins.count(b.admit(user, loopback))
}

func (b *Broker) admit(user string, loopback bool) error {
	if !loopback && slices.Contains(b.options.LoopbackUsers, user) {
		return refusal.New(refusal.Denied, "user '%s' can only connect via localhost", user)
	}
	if _, found := b.catalog.User(user); !found {
		return refusal.New(refusal.Denied, "user '%s' not found", user)
	}
	return nil
}

type logins struct{ accepted, refused atomic.Uint64 }

func (l *logins) count(err error) error {
	if err == nil {
		l.accepted.Add(1)
	} else {
		l.refused.Add(1)
	}
	return err
}

// Logins counts the attempts to log in since the broker started, at every door.
func (b *Broker) Logins() (accepted, refused uint64) {
	return b.logins.accepted.Load(), b.logins.refused.Load()
}
