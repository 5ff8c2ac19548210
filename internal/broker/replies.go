package broker

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// ReplyQueue is the pseudo-queue of direct reply-to. A client that consumes from it gets an
// address, and what is published to that address goes straight to it, through no queue.
const ReplyQueue = "amq.rabbitmq.reply-to"

// An address is the prefix and a random text. In a cluster, its node's number and a dot come between them.
const replyPrefix = ReplyQueue + "."

type replies struct {
	count     atomic.Int64
	mu        sync.RWMutex
	addresses map[replyAddress]func(message.Stored) (hadRoom bool)

	senders   sync.Map // a *replySender for each node that has been sent any
	receivers sync.Map // the latest *replyReceiver of each node
}

type replyAddress struct{ Vhost, Name string }

type reply struct {
	to      replyAddress
	node    uint64 // zero for this one
	message message.Stored
}

var addressCall = NewNodeCall("broker.address", func(b *Broker, a replyAddress) bool { return b.replies.find(a) != nil })

func isReplyAddress(name string) bool {
	return name == ReplyQueue || strings.HasPrefix(name, replyPrefix)
}

func (r *replies) any() bool { return r.count.Load() > 0 }

func (r *replies) find(address replyAddress) (deliver func(message.Stored) bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.addresses[address]
}

// nodeOfAddress returns the other member of the cluster that a reply address names, or zero.
func (c *Client) nodeOfAddress(address string) (node uint64) {
	number, _, named := strings.Cut(strings.TrimPrefix(address, replyPrefix), ".")
	node, _ = strconv.ParseUint(number, 10, 64) // on an error it is no member's number
	if cluster := c.broker.cluster; !named || !c.clustered || node == cluster.ID() || cluster.Layout().Member(node) == nil {
		return 0
	}
	return node
}

// OpenReplyAddress returns an address that nobody can guess, and the function that closes it.
// deliver is called on others' goroutines, possibly just after that, and must not block. It may
// keep the message.
func (c *Client) OpenReplyAddress(deliver func(message.Stored) (hadRoom bool)) (name string, closeAddress func()) {
	r, prefix := &c.broker.replies, replyPrefix
	if c.clustered {
		prefix += strconv.FormatUint(c.broker.cluster.ID(), 10) + "."
	}
	address := replyAddress{c.Vhost(), prefix + rand.Text()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.addresses == nil {
		r.addresses = map[replyAddress]func(message.Stored) bool{}
	}
	r.addresses[address] = deliver
	r.count.Add(1)
	return address.Name, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.addresses, address)
		r.count.Add(-1)
	}
}

// checkReplyAddress lets a server ask, by declaring it, whether its client is still there.
func (c *Client) checkReplyAddress(name string) error {
	address := replyAddress{c.Vhost(), name}
	there := name == ReplyQueue || c.broker.replies.find(address) != nil
	if node := c.nodeOfAddress(name); node != 0 {
		there, _ = addressCall.ask(c.broker, node, address) // if that cannot be reached, neither can its client
	}
	if !there {
		return refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, c.Vhost())
	}
	return nil
}

// addReplies adds a message of the default exchange for each reply address among its keys. Another node's
// is taken on trust, as RabbitMQ takes any.
func (c *Client) addReplies(batch *Batch, m *message.Message, headers fieldtable.Table) (found bool) {
	first := len(batch.replies)
	var stored message.Stored
	add := func(key []byte) {
		if !bytes.HasPrefix(key, []byte(replyPrefix)) {
			return
		}
		to := replyAddress{c.Vhost(), string(key)}
		node := c.nodeOfAddress(to.Name)
		if node == 0 && c.broker.replies.find(to) == nil || slices.ContainsFunc(batch.replies[first:], func(r reply) bool { return r.to == to }) {
			return
		}
		if stored == nil {
			stored = m.Append(nil)
			batch.weight += len(stored)
		}
		batch.replies = append(batch.replies, reply{to, node, stored})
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

// sendReply never blocks.
func (b *Broker) sendReply(r reply) {
	if r.node != 0 {
		b.replySenderTo(r.node).send(r)
	} else if deliver := b.replies.find(r.to); deliver == nil {
		b.dropReply(r, drops.Unroutable)
	} else if !deliver(r.message) {
		b.dropReply(r, drops.Overflow)
	}
}

// dropReply counts a reply that was not delivered. If its client has gone, that is as unroutable at the default
// exchange.
func (b *Broker) dropReply(r reply, cause drops.Cause) {
	m, place := r.message.Message(), drops.Place{Name: ReplyQueue}
	if cause == drops.Unroutable {
		m.Key, place = []byte(r.to.Name), drops.Place{Exchange: true}
	}
	b.discarded.Record(r.to.Vhost, place, cause, 1, &m, m.Time)
}
