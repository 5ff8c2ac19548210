package shard

import (
	"errors"
	"slices"
	"time"
)

// A handover is the end of a relocation, and the only part of it that clients wait for.

// longestYield bounds the wait of a chunk for other queues' handovers, whose new shard may have no leader.
const longestYield = 500 * time.Millisecond

// handOver seals the queue, puts the rest of it in the outbox, and logs that it has left. A batch for a sealed queue holds
// up all that its node sends to this shard, so this waits for a few of the shard's own commits, and never for the other shard.
// The seal is not logged: if it ends early, or with the leadership, the queue is served here again.
func (d *departure) handOver(served *liveQueue) error {
	d.proposeGathered()
	for _, l := range served.lanes {
		if !l.IsStream() { // nothing more is delivered here, so the mark can be exact
			d.proposeMark(l, l.Taken())
		}
	}
	q := d.dropLeaderState(served)
	d.sealed, d.handingOver = true, true
	d.handovers++
	defer func() {
		d.sealed = false
		d.handoverProgress.Broadcast()
		d.reconcile(d.id)
	}()
	for applied := false; !d.hasLeft(q); applied = true {
		var err error
		if applied && q.uncopied() == 0 {
			d.proposeForward(d.state.to, q.appendOwnState(q.appendNotes(q.appendLaneStates(nil))))
			d.enter(relocated)
		} else {
			_, err = d.copyChunk(q)
		}
		if err := errors.Join(err, d.syncLocked(q)); err != nil {
			return err
		}
		if q.closed {
			return q.closedError()
		}
	}
	return nil
}

func (s *Shard) isSealed(id uint64) bool {
	d := s.departures[id]
	return d != nil && d.sealed
}

// meetsSeal says whether a batch has a message or a settlement for a sealed queue.
func (s *Shard) meetsSeal(b *Batch, remote []remoteSettlement) bool {
	return len(s.departures) > 0 &&
		(b.hasTarget(s.isSealed) || slices.ContainsFunc(remote, func(r remoteSettlement) bool { return s.isSealed(r.queue) }))
}

// meetsArrival says whether a batch has a guard or a settlement for an arriving queue. Those need the queue to be served, which
// the batches just before it may bring about.
func (s *Shard) meetsArrival(b *Batch, remote []remoteSettlement) bool {
	arriving := func(id uint64) bool {
		q := s.lookup(id)
		return q != nil && q.relocation.arriving
	}
	return slices.ContainsFunc(b.guards, func(g guard) bool { return arriving(g.target.Queue) }) ||
		slices.ContainsFunc(remote, func(r remoteSettlement) bool { return arriving(r.queue) })
}

// awaitUnsealed returns once none of a batch's queues is sealed. It releases the lock meanwhile.
func (s *Shard) awaitUnsealed(b *Batch) {
	for s.meetsSeal(b, nil) {
		unsealed := s.handoverProgress.Next()
		s.unlock()
		<-unsealed
		s.lock()
	}
}

// yield keeps further chunks out of the way of the queues that are being handed over, whose clients wait. It releases the lock.
func (d *departure) yield() {
	giveUp := time.After(longestYield)
	for d.handovers > 0 {
		ended := d.handoverProgress.Next()
		d.unlock()
		select {
		case <-ended:
			d.lock()
		case <-giveUp:
			d.lock()
			return
		}
	}
}
