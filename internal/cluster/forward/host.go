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

// A guest is a feed, as the node that leads its shard sees it. One goroutine takes its frames in order, and
// each request gets another, since it may wait for the disk.
type guest struct {
	*Forwarder
	link  *peernet.Link
	id    uint64 // names the link in its loans
	shard *shard.Shard
	stay  context.Context
	gone  chan struct{} // is closed once it holds nothing

	mu        sync.Mutex
	borrowers map[uint64]*borrower // by token
}

// host serves a link for as long as this node leads the shard.
func (r *Forwarder) host(link *peernet.Link) {
	frame, err := link.Receive()
	fields := record.NewReader(frame)
	kind, number, source := fields.Uint(), uint32(fields.Uint()), fields.Uint()
	s := r.node.Shard(number)
	if err != nil || kind != kindOpen || s == nil {
		return
	}
	tenure := s.LeadershipEnded()
	if tenure == nil && number != r.node.LocalShard() {
		return
	}
	stay, leave := context.WithCancel(r.life)
	defer leave()
	g := &guest{Forwarder: r, link: link, id: newToken(), shard: s, stay: stay, gone: make(chan struct{}), borrowers: map[uint64]*borrower{}}
	go func() {
		select {
		case <-tenure:
		case <-stay.Done():
		case <-link.Done():
		}
		leave()
		link.Close()
	}()

	// Its last link may not have been missed yet, and could keep out its own exclusive consumer.
	r.mu.Lock()
	earlier := r.guests[source]
	r.guests[source] = g
	r.mu.Unlock()
	if earlier != nil {
		earlier.link.Close()
		<-earlier.gone
	}
	link.Send(frameOf(kindOpen))
	for err == nil {
		err = g.take(source)
	}
	if errors.Is(err, record.ErrMalformed) {
		r.node.Logger().Error("a node has sent what this one cannot read", "from", link.Peer().Name, "shard", number)
	}
	leave()
	g.recall()
	close(g.gone)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.guests[source] == g {
		delete(r.guests, source)
	}
}

// take handles the next frame. After any error the feed must begin again.
func (g *guest) take(source uint64) error {
	frame, err := g.link.Receive()
	if err != nil {
		return err
	}
	switch fields := record.NewReader(frame); fields.Uint() {
	case kindShip:
		w := shard.BatchSeq{Source: source, Number: fields.Uint(), Answered: fields.Uint()}
		shipment, err := g.link.Receive()
		if err != nil {
			return err
		}
		return g.node.Accept(g.stay, g.shard, w, shipment, func(refused []uint64, err error) {
			if err == nil { // or else the tenure is over
				g.link.Send(record.AppendUints(frameOf(kindAnswer, w.Number), refused...))
			}
		})
	case kindCredit:
		if b := g.borrower(fields.Uint()); b != nil {
			b.credit(int64(fields.Uint()), fields.Uint())
		}
	case kindRequest:
		id, r := readRequest(&fields)
		g.spawn(func() { g.answer(id, r) })
	default:
		return record.ErrMalformed
	}
	return nil
}

func (g *guest) answer(id uint64, r request) {
	var given []byte
	err := g.node.AwaitRevision(g.stay, r.revision)
	if err == nil {
		given, err = g.perform(r)
	}
	g.link.Send(replyFrame(id, given, err))
	if g.stay.Err() != nil { // it may have been lent something too late
		g.recall()
	}
}

func (g *guest) perform(r request) (given []byte, err error) {
	switch s := g.shard; r.verb {
	case verbCount:
		counts, err := s.Counts(r.queue)
		if err == nil {
			err = g.node.ConfirmLeadership(g.stay, s.Number())
		}
		return frameOf(uint64(counts.Ready), uint64(counts.Held), uint64(counts.Consumers), uint64(counts.Bytes)), err
	case verbPurge:
		purged, err := s.Purge(r.queue)
		return frameOf(uint64(purged)), err
	case verbClose:
		closed, err := s.CloseQueue(r.queue, r.first == 1, r.second == 1)
		return frameOf(uint64(closed.Messages), flag(closed.Remnant)), err
	case verbFinishMoves:
		return nil, s.FinishMoves(r.queue)
	case verbGet:
		_, err = s.GetRemote(r.queue, r.second == 1, shard.RemoteSubscription{Token: r.first, Link: g.id}, func(d *shard.Delivery, remaining int) {
			given = appendDelivery(frameOf(uint64(remaining)), d)
		})
		if err == nil && given == nil {
			err = g.node.ConfirmLeadership(g.stay, s.Number())
		}
		return given, err
	case verbConsume:
		var t terms
		if err := json.Unmarshal(r.data, &t); err != nil {
			return nil, err
		}
		t.Remote = shard.RemoteSubscription{Token: r.first, Link: g.id}
		b := &borrower{guest: g, token: r.first}
		_, err := s.Consume(r.queue, t.subscription(), b)
		return b.start, err
	case verbHalt:
		if b := g.borrower(r.first); b != nil {
			b.halt()
		}
		return nil, nil
	case verbCancel:
		b := g.borrower(r.first)
		g.forget(r.first)
		return frameOf(flag(b != nil && b.consumer.Cancel())), nil
	case verbRefuses:
		refuses, err := s.RefusesForwarded(r.data)
		return frameOf(flag(refuses)), err
	case verbAwaitOutboxes:
		ctx, cancel := context.WithTimeout(g.stay, membership.LeaderTimeout+2*lookEvery)
		defer cancel()
		return nil, s.AwaitOutboxes(ctx)
	}
	return nil, fmt.Errorf("node %s does not know request %d", g.node.Name(), r.verb)
}

func (g *guest) borrower(token uint64) *borrower {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.borrowers[token]
}

func (g *guest) forget(token uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.borrowers, token)
}

// recall cancels the guest's consumers, and takes back all that they and its gets hold.
func (g *guest) recall() {
	g.mu.Lock()
	borrowers := slices.Collect(maps.Values(g.borrowers))
	clear(g.borrowers)
	g.mu.Unlock()
	for _, b := range borrowers {
		if b.consumer.Cancel() {
			g.abandoned(b.consumer.Owner())
		}
	}
	g.shard.RequeueRemote(g.id)
}
