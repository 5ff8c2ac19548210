package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// In a cluster a batch's parts go to their shards' leaders through the forwarder, even if this node leads.
// Only the broker's own moves and Kafka's appends, which are made on the leader, are submitted directly.

const pollEvery = 250 * time.Millisecond

// A clusterSubmitter is the [submitter] in a cluster, and has what one client has under way there.
type clusterSubmitter struct {
	client  *Client
	cluster *clusterMember
	used    []shardUse
	epoch   uint64 // see Batch

	mu        sync.Mutex // guards the rest, which the shards' responses change
	completed []bool     // for each sequence after the committed one
	refused   []uint64
	fault     error // ErrElsewhere, if this node ceased to lead before a direct submission was committed
	resends   resends
	restUntil time.Time // see restFor
}

func (c *clusterMember) newSubmitter(client *Client) submitter {
	return &clusterSubmitter{client: client, cluster: c}
}

// A shardUse is what a client has sent to one shard.
type shardUse struct {
	number uint32
	sender *forward.Sender
	last   uint64 // its latest forwarded batch
	// published says that it may have passed on some message of the client's, rather than give it back.
	published bool
	// These are cleared once the client has waited for them.
	direct    bool // it has submitted to the shard itself
	viaOutbox bool // it has put something in an outbox
}

func (s *clusterSubmitter) use(number uint32) *shardUse {
	i := slices.IndexFunc(s.used, func(u shardUse) bool { return u.number == number })
	if i < 0 {
		i, s.used = len(s.used), append(s.used, shardUse{number: number, sender: s.cluster.forwarder.Sender(number)})
	}
	return &s.used[i]
}

func (s *clusterSubmitter) stuck() (err error) {
	for _, u := range s.used {
		err = cmp.Or(err, u.sender.Stuck(u.last))
	}
	return cmp.Or(err, s.stuckResending())
}

func (s *clusterSubmitter) throttle(cancel <-chan struct{}) bool {
	return !slices.ContainsFunc(s.used, func(u shardUse) bool { return !u.sender.Throttle(u.last, cancel) }) && s.yieldToRelocations(cancel)
}

func (s *clusterSubmitter) takeRefused() (tokens []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens, s.refused = s.refused, nil
	return tokens
}

func (s *clusterSubmitter) await() (fault error) {
	for c := s.client; c.Committed() < c.submitted; {
		if err := s.stuck(); err != nil {
			return err
		}
		select {
		case <-c.progress:
		case <-time.After(pollEvery):
		case <-c.broker.stopped:
			return shard.ErrStopped
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fault, s.fault = s.fault, nil
	return fault
}

// nextSeq issues a sequence, which may be completed out of order.
func (s *clusterSubmitter) nextSeq() PublishSeq {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.completed = append(s.completed, false)
	s.client.submitted++
	return s.client.submitted
}

// completeSeq records a shard's response, and commits every sequence up to the first that has none yet.
func (s *clusterSubmitter) completeSeq(seq PublishSeq, refused []uint64, fault error) {
	s.mu.Lock()
	s.completed[seq-s.client.Committed()-1], s.refused, s.fault = true, append(s.refused, refused...), cmp.Or(s.fault, fault)
	n := 0
	for n < len(s.completed) && s.completed[n] {
		n++
	}
	s.completed = s.completed[n:]
	s.client.committed.Add(uint64(n))
	s.mu.Unlock()
	if n > 0 {
		s.client.announce()
	}
}

func (s *clusterSubmitter) submit(batch *Batch) (refused []uint64) {
	for _, p := range batch.parts {
		if p.Settles() && p.Local() && p.durable() { // a move between two shards must be atomic
			s.putInOutbox(batch, p)
		}
	}
	for _, p := range batch.parts {
		if !p.Empty() {
			refused = append(refused, s.submitPart(p)...)
		}
	}
	return refused
}

func (s *clusterSubmitter) submitPart(p *part) (refused []uint64) {
	b := s.client.broker
	defer b.alarms.SpendDisk(p.Weight())
	if p.number == s.cluster.LocalShard() {
		_, refused = b.local.Submit(&p.Batch, nil)
		return refused
	}
	u := s.use(p.number)
	// The mover has no epoch. It must not wait for the catalog, since a change of that may be waiting for the mover.
	if s.epoch != 0 && p.durable() && !p.Local() && p.Weight() > 0 {
		s.forwardReturnable(u, p)
		return nil
	}
	u.published = u.published || p.Weight() > 0
	if p.Local() {
		u.direct = true
		return s.submitDirectly(p)
	}
	var done forward.Done
	if p.Weight() > 0 {
		seq, tokens := s.nextSeq(), p.tokens
		done = func(refused []uint64, lost bool) {
			if lost {
				refused = tokens
			}
			s.completeSeq(seq, refused, nil)
		}
	}
	u.last, p.tokens = u.sender.Send(&p.Batch, done), nil
	return nil
}

func (s *clusterSubmitter) submitDirectly(p *part) (refused []uint64) {
	seq, replica := s.nextSeq(), s.cluster.Shard(p.number)
	if replica == nil {
		p.Abandon()
		s.completeSeq(seq, nil, shard.ErrElsewhere)
		return nil
	}
	if !p.Settles() { // the mover must not rest, since it works for all queues
		s.restFor(replica.Pace(&p.Batch))
	}
	waiting, refused := replica.Submit(&p.Batch, func(err error) { s.completeSeq(seq, nil, err) })
	if !waiting {
		s.completeSeq(seq, nil, nil)
	}
	return refused
}

// putInOutbox puts a batch's other durable parts in the outbox of one, so that they are committed with it.
func (s *clusterSubmitter) putInOutbox(batch *Batch, anchor *part) {
	for _, p := range batch.parts {
		if p != anchor && p.durable() && !p.Empty() {
			anchor.Forward(p.number, p.Encode(s.client.broker.catalog.Revision()))
			p.Reset()
			s.use(p.number).published = true
			s.use(anchor.number).viaOutbox = true
		}
	}
}

func (s *clusterSubmitter) sync() error {
	for i := range s.used {
		u := &s.used[i]
		if err := u.sender.Await(u.last); err != nil {
			return err
		}
		if replica := s.cluster.Shard(u.number); u.direct && replica != nil {
			if err := replica.Sync(); err != nil {
				return err
			}
		}
		u.direct = false
	}
	return s.awaitArrival(0)
}
