package broker

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/wire"
)

// ReplyQueue is the pseudo-queue of direct reply-to. A client that consumes from it gets an
// address, and what is published to that address goes straight to it, through no queue.
const ReplyQueue = "amq.rabbitmq.reply-to"

type replies struct {
	count     atomic.Int64
	mu        sync.RWMutex
	addresses map[string]*replyAddress
}

type replyAddress struct {
	vhost   string
	deliver func(message.Stored) (hadRoom bool)
}

type reply struct {
	*replyAddress
	message message.Stored
}

func isReplyAddress(name string) bool {
	return name == ReplyQueue || strings.HasPrefix(name, ReplyQueue+".")
}

func (r *replies) any() bool { return r.count.Load() > 0 }

func (r *replies) find(vhost string, address []byte) *replyAddress {
	if len(address) <= len(ReplyQueue) || string(address[:len(ReplyQueue)]) != ReplyQueue {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found := r.addresses[string(address)]; found != nil && found.vhost == vhost {
		return found
	}
	return nil
}

// OpenReplyAddress returns an address that nobody can guess, and the function that closes it.
// deliver is called on publishers' goroutines, possibly just after that, and must not block. It may
// keep the message.
func (c *Client) OpenReplyAddress(deliver func(message.Stored) (hadRoom bool)) (address string, closeAddress func()) {
	r := &c.broker.replies
	address = ReplyQueue + "." + rand.Text()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.addresses == nil {
		r.addresses = map[string]*replyAddress{}
	}
	r.addresses[address] = &replyAddress{vhost: c.Vhost(), deliver: deliver}
	r.count.Add(1)
	return address, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.addresses, address)
		r.count.Add(-1)
	}
}

// checkReplyAddress lets a server ask, by declaring it, whether its client is still there.
func (c *Client) checkReplyAddress(name string) error {
	if name != ReplyQueue && c.broker.replies.find(c.Vhost(), []byte(name)) == nil {
		return refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, c.Vhost())
	}
	return nil
}

// addReplies adds a message of the default exchange for each reply address among its keys.
func (c *Client) addReplies(batch *Batch, m *message.Message, headers wire.Table) (found bool) {
	first := len(batch.replies)
	var stored message.Stored
	add := func(key []byte) {
		to := c.broker.replies.find(c.Vhost(), key)
		if to == nil || slices.ContainsFunc(batch.replies[first:], func(r reply) bool { return r.replyAddress == to }) {
			return
		}
		if stored == nil {
			stored = m.Append(nil)
			batch.weight += len(stored)
		}
		batch.replies = append(batch.replies, reply{to, stored})
	}
	add(m.Key)
	for _, name := range []string{"CC", "BCC"} {
		value, _ := headers.Get(name)
		for key := range value.Items() {
			text, _ := key.Text()
			add(text)
		}
	}
	return stored != nil
}
