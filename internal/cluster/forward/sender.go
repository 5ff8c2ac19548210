package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// sendWindow is the bytes of unconfirmed batches beyond which publishers wait.
	sendWindow = 8 << 20
	// recheckEvery is how often a caller that waits for a shard checks whether to give up.
	recheckEvery = 250 * time.Millisecond
	// localShardTimeout is how long batches wait for another node's local shard. No other node can take that over, and its
	// queues must not hold up the confirms for other queues.
	localShardTimeout = 2 * time.Second
)

// A Sender forwards this node's batches and requests to the leader of one shard.
type Sender struct {
	forwarder *Forwarder
	shard     uint32
	source    uint64 // random; with a batch's number it makes the batch sequence

	mu     sync.Mutex
	leader *leaderLink  // nil while there is no link
	lostAt time.Time    // when the last link ended
	linked notify.Event // a link is up

	confirmed   uint64         // the number of the last batch that was confirmed or given up
	unconfirmed []pendingBatch // numbered from confirmed+1
	bytes       int
	progress    notify.Event // a batch is confirmed
}

type pendingBatch struct {
	batch shard.ForwardedBatch
	done  Done
}

// Done receives a batch's outcome: the tokens of the messages that a full queue refused, or lost if the batch was for the
// local shard of a node that cannot be reached. It must not block.
type Done func(refused []uint64, lost bool)

// Send forwards a batch, resets it, and returns its number. done may be nil.
func (s *Sender) Send(b *shard.Batch, done Done) (number uint64) {
	return s.SendEncoded(b.EncodeAndReset(s.forwarder.catalog.Revision()), done)
}

// SendEncoded is Send for a caller that may need the batch again when done is called. Nobody changes its bytes, but its spare
// capacity is the leader's to use.
func (s *Sender) SendEncoded(batch shard.ForwardedBatch, done Done) (number uint64) {
	s.mu.Lock()
	s.unconfirmed, s.bytes = append(s.unconfirmed, pendingBatch{batch, done}), s.bytes+len(batch)
	number = s.confirmed + uint64(len(s.unconfirmed))
	linked := s.leader != nil
	if linked {
		s.transmitLocked(number)
	}
	s.mu.Unlock()
	if !linked {
		s.failUnreachable()
	}
	return number
}

// transmitLocked puts an unconfirmed batch on the link. The caller holds the sender's mu.
func (s *Sender) transmitLocked(number uint64) {
	pending := &s.unconfirmed[number-s.confirmed-1]
	s.leader.link.Send(frameOf(kindBatch, number, s.confirmed), pending.batch)
	pending.batch = slices.Clip(pending.batch) // if this node leads, its log may now hold the spare capacity
}

// removeOldestLocked forgets the n oldest unconfirmed batches. The caller holds the sender's mu.
func (s *Sender) removeOldestLocked(n int) {
	for i := range n {
		s.bytes -= len(s.unconfirmed[i].batch)
	}
	clear(s.unconfirmed[:n])
	s.unconfirmed, s.confirmed = s.unconfirmed[n:], s.confirmed+uint64(n)
	s.progress.Broadcast()
}

func (s *Sender) handleConfirm(fields *record.Reader) {
	number := fields.Uint()
	var refused []uint64
	for fields.Len() > 0 {
		refused = append(refused, fields.Uint())
	}
	var done Done
	s.mu.Lock()
	if len(s.unconfirmed) > 0 && number == s.confirmed+1 {
		done = s.unconfirmed[0].done
		s.removeOldestLocked(1)
	}
	s.mu.Unlock()
	if done != nil {
		done(refused, false)
	}
}

// failUnreachable reports all unconfirmed batches lost, if they are for a local shard that has had no link for
// localShardTimeout.
func (s *Sender) failUnreachable() {
	var lost []pendingBatch
	s.mu.Lock()
	if _, local := catalog.NodeOf(s.shard); local && s.leader == nil && time.Since(s.lostAt) >= localShardTimeout {
		lost = slices.Clone(s.unconfirmed)
		s.removeOldestLocked(len(lost))
	}
	s.mu.Unlock()
	for _, p := range lost {
		if p.done != nil {
			p.done(nil, true)
		}
	}
}

// Throttle waits until the batch with a number is confirmed, or the unconfirmed ones fit in sendWindow. It returns false if
// cancel was closed first.
func (s *Sender) Throttle(number uint64, cancel <-chan struct{}) bool {
	for {
		progress := s.progressUnless(func() bool { return s.bytes <= sendWindow || s.confirmed >= number })
		if progress == nil {
			return true
		}
		select {
		case <-progress:
		case <-cancel:
			return false
		}
	}
}

// Await returns once a batch is confirmed, or with the error of Stuck. The batch is then still sent to the next leader.
func (s *Sender) Await(number uint64) error {
	for {
		progress := s.progressUnless(func() bool { return s.confirmed >= number })
		if progress == nil {
			return nil
		}
		if err := s.Stuck(number); err != nil {
			return err
		}
		pause(s.forwarder.life, recheckEvery, progress)
	}
}

// progressUnless returns nil if enough, which runs under the sender's mu, is true. Otherwise it returns a channel that is
// closed at the next confirm.
func (s *Sender) progressUnless(enough func() bool) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if enough() {
		return nil
	}
	return s.progress.Next()
}

// Stuck returns an error if a batch is unconfirmed and no longer worth waiting for: the node has stopped, or the shard has had
// no reachable leader for [membership.LeaderTimeout], though this node has not just rejoined the majority.
func (s *Sender) Stuck(number uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.confirmed >= number:
		return nil
	case s.forwarder.life.Err() != nil:
		return shard.ErrStopped
	case s.leader != nil || time.Since(s.lostAt) < membership.LeaderTimeout || s.forwarder.node.JustRejoined():
		return nil
	}
	return s.forwarder.node.Unserved(s.shard)
}

// currentLink returns the link to the leader, or nil, and a channel that is closed when the next link is up.
func (s *Sender) currentLink() (*leaderLink, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leader, s.linked.Next()
}

// run keeps a link to the shard's leader. It retries, since a newly elected node refuses links until it has caught up.
func (s *Sender) run() {
	f := s.forwarder
	timeout := time.AfterFunc(localShardTimeout, s.failUnreachable)
	defer timeout.Stop()
	const soon, late = 2 * time.Millisecond, 200 * time.Millisecond
	for wait := soon; ; wait = min(2*wait, late) {
		leader, lasts := f.node.Leader(s.shard)
		if link := s.dial(lasts, leader); link != nil {
			s.serve(lasts, link)
			timeout.Reset(localShardTimeout)
			wait = soon
		} else if f.node.Layout().Member(leader) == nil {
			wait = 5 * late
		}
		if !pause(f.life, wait, lasts.Done()) {
			return
		} else if lasts.Err() != nil {
			wait = soon
		}
	}
}

func (s *Sender) dial(ctx context.Context, leader uint64) *peernet.Link {
	if leader == 0 {
		return nil
	}
	link, err := s.forwarder.node.Mesh().Open(ctx, leader, service)
	if err != nil {
		return nil
	}
	defer context.AfterFunc(ctx, link.Close)()
	link.Send(frameOf(kindOpen, uint64(s.shard), s.source))
	if _, err := link.Receive(); err != nil {
		link.Close()
		return nil
	}
	return link
}

// serve resends the unconfirmed batches on a new link, and reads it until it or ctx ends.
func (s *Sender) serve(ctx context.Context, link *peernet.Link) {
	defer context.AfterFunc(ctx, link.Close)()
	defer context.AfterFunc(s.forwarder.life, link.Close)()
	l := &leaderLink{sender: s, link: link, waiting: map[uint64]chan record.Reader{}, subscriptions: map[uint64]*remoteSubscription{}}
	s.mu.Lock()
	s.leader = l
	for i := range s.unconfirmed {
		s.transmitLocked(s.confirmed + 1 + uint64(i))
	}
	s.linked.Broadcast()
	s.mu.Unlock()

	l.read()

	s.mu.Lock()
	s.leader, s.lostAt = nil, time.Now()
	s.mu.Unlock()
	l.close()
}
