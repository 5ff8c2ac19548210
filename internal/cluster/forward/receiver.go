package forward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A receiver is the leader's end of a sender's link. One goroutine handles its frames in order, and each request gets another,
// since it may wait for the disk.
type receiver struct {
	*Forwarder
	link     *peernet.Link
	id       uint64 // tells the shard which deliveries to requeue when the link ends
	shard    *shard.Shard
	linkLife context.Context
	released chan struct{} // closed once its consumers are cancelled and their deliveries requeued

	mu    sync.Mutex
	sinks map[uint64]*remoteSink // by token
}

// serveLink serves a sender's link for as long as this node leads the shard.
func (f *Forwarder) serveLink(link *peernet.Link) {
	frame, err := link.Receive()
	fields := record.NewReader(frame)
	kind, number, source := fields.Uint(), uint32(fields.Uint()), fields.Uint()
	s := f.node.Shard(number)
	if err != nil || kind != kindOpen || s == nil {
		return
	}
	leadershipEnded := s.LeadershipEnded()
	if leadershipEnded == nil && number != f.node.LocalShard() {
		return
	}
	linkLife, endLink := context.WithCancel(f.life)
	defer endLink()
	r := &receiver{Forwarder: f, link: link, id: newToken(), shard: s, linkLife: linkLife, released: make(chan struct{}), sinks: map[uint64]*remoteSink{}}
	go func() {
		select {
		case <-leadershipEnded:
		case <-linkLife.Done():
		case <-link.Done():
		}
		endLink()
		link.Close()
	}()

	// The sender's previous link may not have timed out yet, and an exclusive consumer on it could not subscribe again.
	f.mu.Lock()
	earlier := f.receivers[source]
	f.receivers[source] = r
	f.mu.Unlock()
	if earlier != nil {
		earlier.link.Close()
		<-earlier.released
	}
	link.Send(frameOf(kindOpen))
	for err == nil {
		err = r.handleFrame(source)
	}
	if errors.Is(err, record.ErrMalformed) {
		f.node.Logger().Error("a node has sent what this one cannot read", "from", link.Peer().Name, "shard", number)
	}
	endLink()
	r.requeueAll()
	close(r.released)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.receivers[source] == r {
		delete(f.receivers, source)
	}
}

// handleFrame waits for the next frame and handles it. Any error ends the link, and the sender dials again.
func (r *receiver) handleFrame(source uint64) error {
	frame, err := r.link.Receive()
	if err != nil {
		return err
	}
	switch fields := record.NewReader(frame); fields.Uint() {
	case kindBatch:
		seq := shard.BatchSeq{Source: source, Number: fields.Uint(), Answered: fields.Uint()}
		batch, err := r.link.Receive()
		if err != nil {
			return err
		}
		return r.node.Accept(r.linkLife, r.shard, seq, batch, func(refused []uint64, err error) {
			if err == nil { // otherwise this node no longer leads, and the link is about to end
				r.link.Send(record.AppendUints(frameOf(kindConfirm, seq.Number), refused...))
			}
		})
	case kindCredit:
		if sink := r.sink(fields.Uint()); sink != nil {
			sink.addCredit(int64(fields.Uint()), fields.Uint(), fields.Bool())
		}
	case kindRequest:
		id, req := readRequest(&fields)
		r.spawn(func() { r.handleRequest(id, req) })
	default:
		return record.ErrMalformed
	}
	return nil
}

func (r *receiver) handleRequest(id uint64, req request) {
	var result []byte
	err := r.node.AwaitRevision(r.linkLife, req.revision)
	if err == nil {
		result, err = r.perform(req)
	}
	r.link.Send(replyFrame(id, result, err))
	if r.linkLife.Err() != nil { // the request may have taken deliveries after serveLink requeued the rest
		r.requeueAll()
	}
}

func (r *receiver) perform(req request) (result []byte, err error) {
	switch s := r.shard; req.operation {
	case opCount:
		counts, err := s.Counts(req.queue)
		if err == nil {
			err = r.node.ConfirmLeadership(r.linkLife, s.Number())
		}
		return frameOf(uint64(counts.Ready), uint64(counts.Held), uint64(counts.Consumers), uint64(counts.Bytes)), err
	case opPurge:
		purged, err := s.Purge(req.queue)
		return frameOf(uint64(purged)), err
	case opClose:
		closed, err := s.CloseQueue(req.queue, req.first == 1, req.second == 1)
		return frameOf(uint64(closed.Messages), uint64(closed.Unacked), flag(closed.Remnant)), err
	case opFinishMoves:
		return nil, s.FinishMoves(req.queue)
	case opGet:
		_, err = s.GetRemote(req.queue, req.second == 1, shard.RemoteSubscription{Token: req.first, Link: r.id}, func(d *shard.Delivery, remaining int) {
			wire := toWire(d)
			result = wire.append(frameOf(uint64(remaining)))
		})
		if err == nil && result == nil {
			err = r.node.ConfirmLeadership(r.linkLife, s.Number())
		}
		return result, err
	case opConsume:
		var asked subscriptionJSON
		if err := json.Unmarshal(req.data, &asked); err != nil {
			return nil, err
		}
		asked.Remote = shard.RemoteSubscription{Token: req.first, Link: r.id}
		sink := &remoteSink{receiver: r, token: req.first}
		_, err := s.Consume(req.queue, asked.subscription(), sink)
		return sink.started, err
	case opFillIn:
		return r.fillInForConsumer(req)
	case opHalt:
		if sink := r.sink(req.first); sink != nil {
			sink.halt()
		}
		return nil, nil
	case opCancel:
		sink := r.sink(req.first)
		r.forget(req.first)
		return frameOf(flag(sink != nil && sink.consumer.Cancel())), nil
	case opRefuses:
		refuses, err := s.RefusesForwarded(req.data)
		return frameOf(flag(refuses)), err
	case opAwaitOutboxes:
		ctx, cancel := context.WithTimeout(r.linkLife, membership.LeaderTimeout+2*recheckEvery)
		defer cancel()
		return nil, s.AwaitOutboxes(ctx)
	}
	return nil, fmt.Errorf("node %s does not know request %d", r.node.Name(), req.operation)
}

func (r *receiver) sink(token uint64) *remoteSink {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sinks[token]
}

func (r *receiver) forget(token uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sinks, token)
}

// requeueAll cancels the link's consumers, and requeues the unsettled deliveries of those and of its gets.
func (r *receiver) requeueAll() {
	r.mu.Lock()
	sinks := slices.Collect(maps.Values(r.sinks))
	clear(r.sinks)
	r.mu.Unlock()
	for _, sink := range sinks {
		if sink.consumer.Cancel() {
			r.abandoned(sink.consumer.Owner())
		}
	}
	r.shard.RequeueRemote(r.id)
}
