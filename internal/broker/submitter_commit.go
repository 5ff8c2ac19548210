package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// ErrNotHeld refuses a transaction that acks or rejects a message which another consumer may have been given since.
var ErrNotHeld = refusal.New(refusal.Precondition, "a delivery that the transaction settles has gone back to its queue, which moved, "+
	"changed its leader or lost touch with this node, so nothing in the transaction took effect")

// submitWhole chooses an anchor, since only one shard can refuse and commit in one step. The others are asked first,
// so a queue there may pass its limit by what has come in between.
func (s *clusterSubmitter) submitWhole(batch *Batch) (taken bool, _ error) {
	var anchor *part
	for _, p := range batch.parts {
		if p.durable() && !p.Empty() && (anchor == nil || p.Removes() && !anchor.Removes()) {
			anchor = p
		}
	}
	for _, p := range batch.parts {
		p.Mode = shard.Forced
		if p != anchor && p.Guarded() {
			if refuses, err := s.use(p.number).sender.Refuses(&p.Batch); refuses || err != nil {
				return false, err
			}
		}
	}
	prepared, err := s.prepare(batch, anchor)
	if err != nil {
		prepared.undo()
		return false, err
	}
	if anchor == nil {
		return true, nil
	}
	s.putInOutbox(batch, anchor)
	anchor.Mode = shard.Atomic
	if anchor.Local() {
		return s.submitPart(anchor) == nil, nil
	}
	if len(prepared) > 0 {
		anchor.Mode = shard.Strict
	}
	s.client.broker.alarms.SpendDisk(anchor.Weight())
	s.use(anchor.number).published = true
	refused, err := s.forwardAndAwait(anchor.number, &anchor.Batch, prepared.undo)
	switch {
	case err != nil:
		return true, err // it may yet be taken
	case slices.Contains(refused, shard.NotHeld):
		return false, ErrNotHeld
	}
	return refused == nil, nil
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
		refused, err := s.forwardAndAwait(p.number, prepare, func() {})
		if err != nil {
			return prepared, err
		}
		if refused != nil {
			return prepared, ErrNotHeld
		}
		prepared = append(prepared, preparedPart{s.use(p.number).sender, undo})
	}
	return prepared, nil
}

// forwardAndAwait returns the tokens that a shard refuses. If there are any it calls onRefusal, even after it has
// given up waiting.
func (s *clusterSubmitter) forwardAndAwait(number uint32, b *shard.Batch, onRefusal func()) (refused []uint64, _ error) {
	verdict, u := make(chan []uint64, 1), s.use(number)
	u.last = u.sender.Send(b, func(refused []uint64, lost bool) {
		if lost {
			refused = []uint64{shard.NotHeld}
		}
		if refused != nil {
			onRefusal()
		}
		verdict <- refused
	})
	if err := u.sender.Await(u.last); err != nil {
		return nil, err
	}
	return <-verdict, nil
}
