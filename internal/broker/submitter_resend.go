package broker

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A shard gives back what is published to a queue that has left it. The publisher's node keeps those messages until its catalog
// says where the queue is, and sends them there. Their sequences complete only then, so a confirm or a refusal is always that of
// the shard which serves the queue. The client sends nothing there itself before that (see begin), which keeps its order.

// arrivalPoll is how often the catalog is looked at while a queue is between two shards.
const arrivalPoll = 2 * time.Millisecond

// A returnedBatch is a forwarded batch, some of whose messages its shard has given back.
type returnedBatch struct {
	batch  shard.ForwardedBatch
	from   uint32
	queues []uint64
}

// resends are a client's returned batches. The submitter's mutex guards them.
type resends struct {
	waiting []returnedBatch // in the order of sending
	seqs    []PublishSeq    // those batches'
	running bool            // resendAll is
	since   time.Time       // when its present round began
}

// forwardReturnable sends a durable shard a part with messages.
func (s *clusterSubmitter) forwardReturnable(u *shardUse, p *part) {
	p.Returnable = true
	seq, number, batch := s.nextSeq(), p.number, p.EncodeAndReset(s.client.broker.catalog.Revision())
	u.last = u.sender.SendEncoded(batch, func(numbers []uint64, _ bool) {
		reply := s.readReply(numbers)
		if reply.Returned == nil {
			s.completeSeq(seq, reply.Refused, nil)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		r := &s.resends
		s.refused, r.waiting, r.seqs = append(s.refused, reply.Refused...), append(r.waiting, returnedBatch{batch, number, reply.Returned}), append(r.seqs, seq)
		if !r.running {
			r.running, r.since = true, time.Now()
			go s.resendAll()
		}
	})
}

func (s *clusterSubmitter) encodeReturnable(b *shard.Batch) shard.ForwardedBatch {
	b.Returnable = true
	defer func() { b.Returnable = false }()
	return b.Encode(s.client.broker.catalog.Revision())
}

// readReply decodes a shard's reply, and notes any wait that it asks for.
func (s *clusterSubmitter) readReply(numbers []uint64) shard.Reply {
	reply := shard.ReadReply(numbers)
	s.restFor(reply.Wait)
	return reply
}

// resendAll works in rounds, each of which ends before the next begins, until no batch is left or the node stops.
func (s *clusterSubmitter) resendAll() {
	for r := &s.resends; ; {
		s.mu.Lock()
		returned, seqs := r.waiting, r.seqs
		r.waiting, r.seqs, r.running, r.since = nil, nil, len(returned) > 0, time.Now()
		s.mu.Unlock()
		if len(returned) == 0 {
			return
		}

		var refused []uint64
		for len(returned) > 0 { // the queue may have moved on again
			if !s.awaitNewShards(returned) {
				return
			}
			returned, refused = s.resend(returned, refused)
		}
		if s.client.broker.ctx.Err() != nil {
			return
		}
		for _, seq := range seqs {
			s.completeSeq(seq, refused, nil)
			refused = nil
		}
	}
}

// awaitNewShards waits until the catalog has news of each returned queue. It returns false if the node has stopped.
func (s *clusterSubmitter) awaitNewShards(returned []returnedBatch) bool {
	for _, r := range returned {
		unchanged := func(id uint64) bool {
			q := s.queueByID(id)
			return q != nil && q.Shard() == r.from && q.Placement().Relocation <= r.batch.Revision()
		}
		for slices.ContainsFunc(r.queues, unchanged) {
			if !clock.Pause(s.client.broker.ctx, arrivalPoll) {
				return false
			}
		}
	}
	return true
}

// resend sends returned messages to their queues' shards, and waits for the replies. It adds to refused.
func (s *clusterSubmitter) resend(returned []returnedBatch, refused []uint64) (again []returnedBatch, _ []uint64) {
	var batch Batch
	parts := map[uint64]*part{} // so that a queue's messages stay together even if it moves meanwhile
	for _, r := range returned {
		r.batch.Readdress(r.queues, func(id uint64) *shard.Batch {
			if parts[id] == nil {
				parts[id] = batch.part(s.shardOf(id, r.from))
			}
			return &parts[id].Batch
		})
	}
	for _, p := range batch.parts {
		encoded, replies := s.encodeReturnable(&p.Batch), make(chan shard.Reply, 1)
		p.Reset()
		s.cluster.forwarder.Sender(p.number).SendEncoded(encoded, func(numbers []uint64, _ bool) { replies <- s.readReply(numbers) })
		select {
		case reply := <-replies:
			refused = append(refused, reply.Refused...)
			if reply.Returned != nil {
				again = append(again, returnedBatch{encoded, p.number, reply.Returned})
			}
		case <-s.client.broker.ctx.Done():
			return nil, nil
		}
	}
	return again, refused
}

// queueByID returns a durable queue, or nil if it has been deleted.
func (s *clusterSubmitter) queueByID(id uint64) *catalog.Queue {
	if q, _ := s.cluster.Owner(id).(*shardQueue); q != nil {
		return q.Queue
	}
	return nil
}

// shardOf returns the shard that a durable queue is in, or last if it has been deleted.
func (s *clusterSubmitter) shardOf(id uint64, last uint32) uint32 {
	if q := s.queueByID(id); q != nil {
		return q.Shard()
	}
	return last
}

var errStillMoving = refusal.New(refusal.Unavailable, "a queue is changing its shard, and one of the two has no leader that this node can reach")

// stuckResending returns an error if returned messages have waited for longer than a failover takes.
func (s *clusterSubmitter) stuckResending() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resends.running && time.Since(s.resends.since) > membership.LeaderTimeout {
		return errStillMoving
	}
	return nil
}
