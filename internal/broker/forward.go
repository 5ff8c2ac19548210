package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// In a cluster a batch's parts go to their shards' leaders through the relay, even if this node leads.
// Only the broker's own moves and Kafka's appends, which are made on the leader, are submitted directly.

const pollEvery = 250 * time.Millisecond

// remoteState is what a client has under way in a cluster.
type remoteState struct {
	used  []shardUse
	epoch uint64 // see Batch

	mu       sync.Mutex
	answered []bool // for each sequence after the committed one
	refused  []uint64
	fault    error
}

// A shardUse is a client's dealings with one shard.
type shardUse struct {
	number uint32
	sender *forward.Sender
	last   uint64 // its latest shipment
	// published says that some message of the client's has gone there, by whatever way.
	published bool
	// These are cleared once the client has waited for them.
	direct bool // it has submitted to the shard itself
	folded bool // it has put something in an outbox
}

func (c *Client) use(number uint32) *shardUse {
	i := slices.IndexFunc(c.remote.used, func(u shardUse) bool { return u.number == number })
	if i < 0 {
		i, c.remote.used = len(c.remote.used), append(c.remote.used, shardUse{number: number, sender: c.broker.cluster.forwarder.Sender(number)})
	}
	return &c.remote.used[i]
}

func (f *remoteState) stuck() (err error) {
	for _, u := range f.used {
		err = cmp.Or(err, u.sender.Stuck(u.last))
	}
	return err
}

func (f *remoteState) throttle(cancel <-chan struct{}) bool {
	return !slices.ContainsFunc(f.used, func(u shardUse) bool { return !u.sender.Throttle(u.last, cancel) })
}

// takeFault gives ErrElsewhere if this node has ceased to lead before a direct submission was committed.
func (f *remoteState) takeFault() (fault error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fault, f.fault = f.fault, nil
	return fault
}

func (c *Client) forward(p *part) (refused []uint64) {
	b := c.broker
	if p.number == b.cluster.LocalShard() {
		_, refused = b.local.Submit(&p.Batch, nil)
		return refused
	}
	u := c.use(p.number)
	u.published = u.published || p.Weight() > 0
	if p.Local() {
		u.direct = true
		return c.submitDirectly(p)
	}
	var done forward.Done
	if p.Weight() > 0 {
		seq, tokens := c.nextSeq(), p.tokens
		done = func(refused []uint64, lost bool) {
			if lost {
				refused = tokens
			}
			c.completeSeq(seq, refused, nil)
		}
	}
	u.last, p.tokens = u.sender.Send(&p.Batch, done), nil
	return nil
}

func (c *Client) submitDirectly(p *part) (refused []uint64) {
	seq, s := c.nextSeq(), c.broker.cluster.Shard(p.number)
	if s == nil {
		p.Abandon()
		c.completeSeq(seq, nil, shard.ErrElsewhere)
		return nil
	}
	waiting, refused := s.Submit(&p.Batch, func(err error) { c.completeSeq(seq, nil, err) })
	if !waiting {
		c.completeSeq(seq, nil, nil)
	}
	return refused
}

// fold puts a batch's other durable parts in the outbox of one, so that they are committed with it.
func (c *Client) fold(batch *Batch, anchor *part) {
	for _, p := range batch.parts {
		if p != anchor && p.durable() && !p.Empty() {
			anchor.Forward(p.number, p.Encode(c.broker.catalog.Revision()))
			p.Reset()
			c.use(p.number).published = true
			c.use(anchor.number).folded = true
		}
	}
}

// foldMoves keeps a move between two shards atomic.
func (c *Client) foldMoves(batch *Batch) {
	for _, p := range batch.parts {
		if p.Settles() && p.Local() && p.durable() {
			c.fold(batch, p)
		}
	}
}

func (c *Client) syncRemote() error {
	for i := range c.remote.used {
		u := &c.remote.used[i]
		if err := u.sender.Await(u.last); err != nil {
			return err
		}
		if s := c.broker.cluster.Shard(u.number); u.direct && s != nil {
			if err := s.Sync(); err != nil {
				return err
			}
		}
		u.direct = false
	}
	return c.awaitArrival(nil)
}
