package forward

import (
	"sync"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A leaderLink is a sender's link to one leader, with the requests and the remote subscriptions that end with it.
type leaderLink struct {
	sender *Sender
	link   *peernet.Link

	mu            sync.Mutex
	lastRequest   uint64
	waiting       map[uint64]chan record.Reader // by request id; both maps are nil once it is closed
	subscriptions map[uint64]*remoteSubscription
}

// read handles the leader's frames until the link ends.
func (l *leaderLink) read() {
	for {
		frame, err := l.link.Receive()
		if err != nil {
			return
		}
		fields := record.NewReader(frame)
		kind := fields.Uint()
		if kind == kindConfirm {
			l.sender.handleConfirm(&fields)
			continue
		}
		id := fields.Uint()
		l.mu.Lock()
		waiter, remote := l.waiting[id], l.subscriptions[id]
		if kind == kindReply {
			delete(l.waiting, id)
		}
		l.mu.Unlock()
		switch {
		case kind == kindReply && waiter != nil:
			waiter <- fields
		case remote == nil:
		case kind == kindDeliver:
			remote.receive(fields)
		case kind == kindDeleted:
			remote.end(shard.ErrNoQueue)
		case kind == kindEvicted:
			remote.end(shard.ErrElsewhere)
		}
	}
}

func (l *leaderLink) close() {
	l.link.Close()
	l.mu.Lock()
	waiting, subscriptions := l.waiting, l.subscriptions
	l.waiting, l.subscriptions = nil, nil
	l.mu.Unlock()
	for _, waiter := range waiting {
		close(waiter)
	}
	for _, remote := range subscriptions {
		remote.end(shard.ErrElsewhere)
	}
}

// call makes a request and waits for its reply. If the link ends first it returns ErrElsewhere, and the request may or may not
// have been carried out.
func (l *leaderLink) call(r request) (result record.Reader, _ error) {
	r.revision = l.sender.forwarder.catalog.Revision()
	waiter := make(chan record.Reader, 1)
	l.mu.Lock()
	if l.waiting == nil {
		l.mu.Unlock()
		return result, shard.ErrElsewhere
	}
	l.lastRequest++
	id := l.lastRequest
	l.waiting[id] = waiter
	l.mu.Unlock()
	l.link.Send(r.frame(id))
	result, replied := <-waiter
	if !replied {
		return result, shard.ErrElsewhere
	}
	err := readError(&result)
	return result, err
}

// register routes the frames for a token to a remote subscription. With nil it stops doing so.
func (l *leaderLink) register(token uint64, remote *remoteSubscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.subscriptions, token)
	if remote != nil && l.subscriptions != nil {
		l.subscriptions[token] = remote
	}
}
