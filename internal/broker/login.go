package broker

import (
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// refusalTime is the least that a refused login takes. It is several times a slow hash, so a stranger cannot
// time one to learn that a user exists, and it keeps clients that retry at once from using up the processor.
const refusalTime = 500 * time.Millisecond

// Authenticate checks a login from a peer's address. The text of a refusal is for the log, not for the peer.
func (b *Broker) Authenticate(user, password, peer string) error {
	began := time.Now()
	err := b.admit(user, listener.IsLoopback(peer))
	if err == nil {
		host, _, _ := net.SplitHostPort(peer) // peers that have no host count as one
		err = b.catalog.AuthenticateFrom(host, user, password)
	}
	if err != nil {
		clock.Pause(b.ctx, refusalTime-time.Since(began))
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
