package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// feedWindow is the bytes of unanswered shipments beyond which publishers wait.
	feedWindow = 8 << 20
	// lookEvery is how often whoever waits for a feed asks whether that is still worth it.
	lookEvery = 250 * time.Millisecond
	// localPatience is how long shipments wait for a node's local shard. Nobody else can take its place, and
	// its queues must not hold up the confirms for others.
	localPatience = 2 * time.Second
)

// A Feed is this node's way to one shard.
type Feed struct {
	relay  *Forwarder
	shard  uint32
	source uint64

	mu      sync.Mutex
	line    *line         // nil while it has no leader
	lost    time.Time     // since when
	changed chan struct{} // is closed when it next has a line

	answered   uint64
	unanswered []parcel // numbered from answered+1
	bytes      int
	progress   chan struct{} // is closed at the next answer; nil unless somebody waits for that
}

type parcel struct {
	shipment shard.ForwardedBatch
	done     Done
}

// Done is told of a shipment's verdict: the tokens of the messages that a full queue refused, or that all
// are lost with the node whose local shard they were for. It must not block.
type Done func(refused []uint64, lost bool)

// Send sends a batch and resets it, and returns the shipment's number. done may be nil.
func (f *Feed) Send(b *shard.Batch, done Done) (number uint64) {
	shipment := b.Encode(f.relay.catalog.Revision())
	b.Reset()
	f.mu.Lock()
	f.unanswered, f.bytes = append(f.unanswered, parcel{shipment, done}), f.bytes+len(shipment)
	number = f.answered + uint64(len(f.unanswered))
	linked := f.line != nil
	if linked {
		f.send(number)
	}
	f.mu.Unlock()
	if !linked {
		f.despair()
	}
	return number
}

// send needs the lock.
func (f *Feed) send(number uint64) {
	f.line.link.Send(frameOf(kindShip, number, f.answered), f.unanswered[number-f.answered-1].shipment)
}

// conclude takes the oldest shipments off the list. It needs the lock.
func (f *Feed) conclude(n int) {
	for i := range n {
		f.bytes -= len(f.unanswered[i].shipment)
	}
	clear(f.unanswered[:n])
	f.unanswered, f.answered = f.unanswered[n:], f.answered+uint64(n)
	if f.progress != nil {
		close(f.progress)
		f.progress = nil
	}
}

func (f *Feed) takeAnswer(fields *record.Reader) {
	number := fields.Uint()
	var refused []uint64
	for fields.Len() > 0 {
		refused = append(refused, fields.Uint())
	}
	var done Done
	f.mu.Lock()
	if len(f.unanswered) > 0 && number == f.answered+1 {
		done = f.unanswered[0].done
		f.conclude(1)
	}
	f.mu.Unlock()
	if done != nil {
		done(refused, false)
	}
}

// despair gives up the shipments for a local shard that has been out of reach for too long.
func (f *Feed) despair() {
	var lost []parcel
	f.mu.Lock()
	if _, local := catalog.NodeOf(f.shard); local && f.line == nil && time.Since(f.lost) >= localPatience {
		lost = slices.Clone(f.unanswered)
		f.conclude(len(lost))
	}
	f.mu.Unlock()
	for _, p := range lost {
		if p.done != nil {
			p.done(nil, true)
		}
	}
}

// Throttle holds back the sender of a shipment while that is part of too many that are unanswered. It
// returns false if cancel was closed first.
func (f *Feed) Throttle(number uint64, cancel <-chan struct{}) bool {
	for {
		progress := f.progressUnless(func() bool { return f.bytes <= feedWindow || f.answered >= number })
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

// Await returns once a shipment has been answered, or the shard has been without a leader for too long.
func (f *Feed) Await(number uint64) error {
	for {
		progress := f.progressUnless(func() bool { return f.answered >= number })
		if progress == nil {
			return nil
		}
		if err := f.Stuck(number); err != nil {
			return err
		}
		pause(f.relay.life, lookEvery, progress)
	}
}

func (f *Feed) progressUnless(enough func() bool) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if enough() {
		return nil
	}
	if f.progress == nil {
		f.progress = make(chan struct{})
	}
	return f.progress
}

// Stuck says why there is no use in waiting any longer for a shipment's answer, if so.
func (f *Feed) Stuck(number uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.answered >= number:
		return nil
	case f.relay.life.Err() != nil:
		return shard.ErrStopped
	case f.line != nil || time.Since(f.lost) < membership.LeaderTimeout:
		return nil
	}
	return f.relay.node.Unserved(f.shard)
}

// current gives the line, or else a channel that is closed when there is one.
func (f *Feed) current() (*line, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.line, f.changed
}

// run keeps a line to the leader. A node that has been elected may refuse one until it has caught up.
func (f *Feed) run() {
	r := f.relay
	alarm := time.AfterFunc(localPatience, f.despair)
	defer alarm.Stop()
	const soon, late = 2 * time.Millisecond, 200 * time.Millisecond
	for wait := soon; ; wait = min(2*wait, late) {
		leader, lasts := r.node.Leader(f.shard)
		if link := f.dial(lasts, leader); link != nil {
			f.serve(lasts, link)
			alarm.Reset(localPatience)
			wait = soon
		} else if r.node.Layout().Member(leader) == nil {
			wait = 5 * late
		}
		if !pause(r.life, wait, lasts.Done()) {
			return
		} else if lasts.Err() != nil {
			wait = soon
		}
	}
}

func (f *Feed) dial(ctx context.Context, leader uint64) *peernet.Link {
	if leader == 0 {
		return nil
	}
	link, err := f.relay.node.Mesh().Open(ctx, leader, service)
	if err != nil {
		return nil
	}
	defer context.AfterFunc(ctx, link.Close)()
	link.Send(frameOf(kindOpen, uint64(f.shard), f.source))
	if _, err := link.Receive(); err != nil {
		link.Close()
		return nil
	}
	return link
}

func (f *Feed) serve(ctx context.Context, link *peernet.Link) {
	defer context.AfterFunc(ctx, link.Close)()
	defer context.AfterFunc(f.relay.life, link.Close)()
	l := newLine(f, link)
	f.mu.Lock()
	f.line = l
	for i := range f.unanswered {
		f.send(f.answered + 1 + uint64(i))
	}
	close(f.changed)
	f.changed = make(chan struct{})
	f.mu.Unlock()

	l.read()

	f.mu.Lock()
	f.line, f.lost = nil, time.Now()
	f.mu.Unlock()
	l.close()
}
