package session

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// pollEvery is how often to look whether an obstacle has gone, if nobody announces that. The alarms are checked as often.
const pollEvery = 100 * time.Millisecond

// AwaitUntil waits for an obstacle to go, and returns its refusal if ctx ends first. It is for a client that knows
// the other nodes: if this one is cut off meanwhile, it returns [shard.ErrElsewhere].
func AwaitUntil(ctx context.Context, b *broker.Broker, o *broker.Obstacle) error {
	for b.AwaitCatalogBriefly() == nil {
		if o.Gone() {
			return nil
		}
		if !clock.Pause(ctx, pollEvery) {
			return broker.Refuse(o)
		}
	}
	return shard.ErrElsewhere
}

// block is a session's [broker.Wait]. It leaves the socket unread, and tells the client why.
func (s *Session) block(o *broker.Obstacle) error {
	s.Submit() // the acks in it may be what ends the shortage
	ctx := s.conn.Context()
	switch o.Kind {
	case broker.NoLease: // a failover is too short to be worth telling
		select {
		case <-o.Cleared:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(broker.Failover):
		}
	case broker.NoDiskSpace:
		s.options.Logger.Warn("publisher blocked: the disk has no room for its message or transaction", "peer", s.options.Peer, "bytes", o.Bytes)
	case broker.NoQuorum:
		s.warnRarely("publisher blocked", "cause", o.Reason)
	}
	s.blocked.Store(true)
	defer func() {
		s.blocked.Store(false)
		s.unblocked = time.Now()
	}()
	s.protocol.Blocked(o.Reason)
	defer s.conn.Probe()()
	for gone := false; !gone; gone = o.Gone() {
		var poll <-chan time.Time
		if o.Cleared == nil {
			poll = time.After(pollEvery)
		}
		select {
		case <-o.Cleared:
		case <-poll:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	s.protocol.Unblocked()
	return nil
}

// HeldUpLately reports that the broker has just been paused, or has had the client blocked. What the client did
// meanwhile is only now being read.
func (s *Session) HeldUpLately() bool {
	return time.Since(s.unblocked) < alarms.Aftermath || s.publisher.broker.Alarms().PausedLately()
}
