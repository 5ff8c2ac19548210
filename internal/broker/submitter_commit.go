package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// ErrNotHeld refuses a transaction that acks or rejects a message which another consumer may have been given since.
var ErrNotHeld = refusal.New(refusal.Precondition, "a delivery that the transaction settles has gone back to its queue, which moved, "+
	"changed its leader or lost touch with this node, so nothing in the transaction took effect")

// submitWhole chooses an anchor, since only one shard can refuse and commit in one step. The others are asked first,
// so a queue there may pass its limit by what has come in between. If a queue with a limit has left its shard, its messages are
// put in the part for its new one, and all is tried again.
func (s *clusterSubmitter) submitWhole(batch *Batch) (taken bool, err error) {
	var c commit
	for began := time.Now(); ; {
		taken, err = s.tryCommit(batch, &c)
		if c.stale == nil {
			break
		}
		err = s.followQueues(batch, c.stale, began)
		if err != nil {
			break
		}
	}
	if !taken {
		c.prepared.undo()
	}
	return taken, err
}

// A commit is what one try of submitWhole leaves for the next.
type commit struct {
	anchor   *part // stays the same while it has anything, since that includes the parts in its outbox
	prepared preparedParts
	stale    *part // has messages for a queue that has left its shard, and so the try came to nothing
}

func (s *clusterSubmitter) tryCommit(batch *Batch, c *commit) (taken bool, _ error) {
	c.stale = nil
	if c.anchor == nil || c.anchor.Empty() {
		c.anchor = chooseAnchor(batch)
	}
	for _, p := range batch.parts {
		p.Mode = shard.Forced
		if p == c.anchor || !p.Guarded() {
			continue
		}
		refuses, err := s.use(p.number).sender.Refuses(&p.Batch)
		if errors.Is(err, shard.ErrNoQueue) {
			c.stale = p
		}
		if refuses || err != nil {
			return false, err
		}
	}
	prepared, err := s.prepare(batch, c.anchor)
	c.prepared = append(c.prepared, prepared...)
	if err != nil || c.anchor == nil {
		return err == nil, err
	}
	s.putInOutbox(batch, c.anchor)
	c.anchor.Mode = shard.Atomic
	if c.anchor.Local() {
		return s.submitPart(c.anchor) == nil, nil
	}
	return s.commitAnchor(c)
}

func chooseAnchor(batch *Batch) (anchor *part) {
	for _, p := range batch.parts {
		if p.durable() && !p.Empty() && (anchor == nil || p.Removes() && !anchor.Removes()) {
			anchor = p
		}
	}
	return anchor
}

func (s *clusterSubmitter) commitAnchor(c *commit) (taken bool, _ error) {
	anchor := c.anchor
	if len(c.prepared) > 0 {
		anchor.Mode = shard.Strict
	}
	s.client.broker.alarms.SpendDisk(anchor.Weight())
	s.use(anchor.number).published = true
	replies, prepared := make(chan shard.Reply, 1), c.prepared
	if err := s.forwardAndAwait(anchor.number, &anchor.Batch, replies); err != nil {
		go func() {
			select {
			case reply := <-replies:
				if reply.Refused != nil || reply.Returned != nil {
					prepared.undo()
				}
			case <-s.client.broker.ctx.Done():
			}
		}()
		anchor.Reset()
		return true, err // it may yet be taken
	}
	reply := <-replies
	if reply.Returned != nil {
		c.stale = anchor
		return false, nil
	}
	anchor.Reset()
	if slices.Contains(reply.Refused, shard.NotHeld) {
		return false, ErrNotHeld
	}
	return reply.Refused == nil, nil
}

// followQueues moves the messages of a part's guarded queues to the parts for the shards that those are in now. If the catalog
// does not know of any change yet it waits a moment, unless the commit began too long ago.
func (s *clusterSubmitter) followQueues(batch *Batch, stale *part, began time.Time) error {
	if time.Since(began) > membership.LeaderTimeout {
		return errStillMoving
	}
	moved := slices.DeleteFunc(stale.GuardedQueues(), func(id uint64) bool { return s.shardOf(id, stale.number) == stale.number })
	if len(moved) == 0 && !clock.Pause(s.client.broker.ctx, 5*arrivalPoll) {
		return shard.ErrStopped
	}
	for _, id := range moved {
		if number := s.shardOf(id, stale.number); number != stale.number {
			stale.Readdress(id, &batch.part(number).Batch)
		}
	}
	return s.awaitArrival(batch.epoch)
}

// A preparedPart has the batch that undoes what a shard has prepared.
type preparedPart struct {
	sender *forward.Sender
	undo   *shard.Batch
}

type preparedParts []preparedPart

func (parts preparedParts) undo() {
	for _, p := range parts {
		p.sender.Send(p.undo, nil)
	}
}

// prepare has each shard but the anchor make sure of the deliveries that a transaction acks or rejects there.
func (s *clusterSubmitter) prepare(batch *Batch, anchor *part) (prepared preparedParts, _ error) {
	for _, p := range batch.parts {
		if p == anchor || p.Local() || !p.Removes() {
			continue
		}
		prepare, undo := p.Prepare()
		replies := make(chan shard.Reply, 1)
		if err := s.forwardAndAwait(p.number, prepare, replies); err != nil {
			return prepared, err
		}
		if reply := <-replies; reply.Refused != nil {
			return prepared, ErrNotHeld
		}
		prepared = append(prepared, preparedPart{s.use(p.number).sender, undo})
	}
	return prepared, nil
}

// forwardAndAwait forwards an atomic batch, which it does not reset. The shard's reply goes to replies, which must have room
// for it, even after an error has ended the wait.
func (s *clusterSubmitter) forwardAndAwait(number uint32, b *shard.Batch, replies chan<- shard.Reply) error {
	u := s.use(number)
	u.last = u.sender.SendEncoded(s.encodeReturnable(b), func(numbers []uint64, lost bool) {
		reply := s.readReply(numbers)
		if lost {
			reply.Refused = []uint64{shard.NotHeld}
		}
		replies <- reply
	})
	return u.sender.Await(u.last)
}
