package broker

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The mover executes the shards' pending moves: dead letters, retries, and held messages that have fallen due. It is a
// client like any other, on one goroutine. Each move is a publish and an ack in one batch, so it is atomic.
type mover struct {
	*Client
	batch   Batch
	pending shard.MoveBatch
	acks    conditionalAcks
	routers map[string]*catalog.Router // by vhost
	now     int64

	limits      shard.MoveLimits
	restPerByte float64 // in nanoseconds; see RoomForMoves
	interrupted bool    // the rest of the pending moves are to be returned to their shard
	stalled     bool    // some moves wait for room
	warnings    rate.Sometimes

	// Scratch.
	reached           []*catalog.Queue
	current, original move
}

// keptRouters bounds the routers that outlast a round. Their vhosts may have been deleted, and each holds on
// to the last exchange and queues that it has seen.
const keptRouters = 16

// A move is a pending move with its message unpacked.
type move struct {
	*shard.PendingMove
	token      uint64 // see conditionalAcks
	from       *shardQueue
	message    message.Message
	extras     message.Extras
	properties message.Properties
}

func (b *Broker) runMover() {
	c := &mover{Client: b.newClient(nil, func() {}), routers: map[string]*catalog.Router{}}
	c.warnings.Interval = b.warnings.Interval
	for {
		moved, err := c.round()
		var again <-chan time.Time
		switch {
		case err != nil: // if it is a fault, whatever met it stops the node
			again = time.After(b.options.Sizes.Tick)
		case moved && b.ctx.Err() == nil:
			continue
		case c.stalled:
			c.warnings.Do(func() {
				b.logger.Warn("dead letters, retries or delayed messages wait for disk space; consume or purge some queue to let them go on")
			})
			again = time.After(min(alarms.CheckEvery, b.options.Sizes.Tick))
		}
		select {
		case <-again:
		case <-b.movesPending:
		case <-b.ctx.Done():
			return
		}
	}
}

// round takes one batch of moves from each shard. It waits for each to be committed, so that however
// much is due, publishers find little of it ahead of them in the log.
func (c *mover) round() (moved bool, err error) {
	c.stalled = false
	if len(c.routers) > keptRouters {
		clear(c.routers)
	}
	for _, s := range c.broker.allShards() {
		if err := c.broker.AwaitCatalog(); err != nil {
			return false, err
		}
		c.limits, c.restPerByte = c.broker.alarms.RoomForMoves()
		unread := s.TakeMoves(&c.pending, c.limits)
		c.now, c.stalled = clock.Now(), c.stalled || c.pending.Stalled
		if len(c.pending.Moves) > 0 {
			c.acks.begin(c.Client, &c.batch)
		}
		c.executeAll(s)
		c.submit()
		if !c.Throttle(c.broker.ctx.Done()) {
			return false, shard.ErrStopped
		}
		if err := errors.Join(unread, c.conclude()); err != nil {
			return false, err
		}
		moved = moved || len(c.pending.Moves) > 0
	}
	return moved, nil
}

// executeAll submits as it goes, and looks at the disk again, since an exchange can multiply what was taken.
func (c *mover) executeAll(s *shard.Shard) {
	c.interrupted = false
	for i := range c.pending.Moves {
		c.execute(i)
		if int64(c.batch.Weight()) >= c.broker.alarms.MoveStep() {
			c.submitAndThrottle()
		}
		if c.interrupted {
			s.ReturnMoves(c.pending.Moves[i+1:])
			return
		}
	}
}

func (c *mover) submit() {
	rest := time.Duration(c.restPerByte * float64(c.batch.Weight()))
	for _, router := range c.routers {
		router.Count()
	}
	_, refused := c.Submit(&c.batch)
	for _, token := range c.acks.takeVerdicts(refused) {
		c.broker.reportDropped(c.pending.Moves[indexOf(token)].Owner.(*shardQueue), drops.Overflow)
	}
	if rest > 0 {
		clock.Pause(c.broker.ctx, min(rest, c.broker.options.Sizes.Tick))
	}
}

// submitAndThrottle is for the midst of a batch of moves. It does not wait for long, since a deletion may wait for the rest.
func (c *mover) submitAndThrottle() {
	c.submit()
	timeout, cancel := context.WithTimeout(c.broker.ctx, c.broker.options.Sizes.Tick)
	defer cancel()
	flowing := c.Throttle(timeout.Done())
	room, _ := c.broker.alarms.RoomForMoves()
	c.interrupted = !flowing || room.Stages < c.limits.Stages || room.BatchBytes != c.limits.BatchBytes
}

func (c *mover) unpack(m *move, index int) *move {
	p := &c.pending.Moves[index]
	*m = move{PendingMove: p, token: c.acks.token(index), from: p.Owner.(*shardQueue), message: p.Message.Message(), extras: p.Message.Extras()}
	m.message.Extras, m.extras.ID = &m.extras, p.ID()
	return m
}

func (c *mover) execute(index int) {
	m := c.unpack(&c.current, index)
	p := m.PendingMove
	if p.Finer != 0 {
		c.changeLane(m, p.Finer)
		return
	}
	_ = m.properties.Parse(m.message.Properties) // they were checked when they were published
	switch {
	case p.DeathReason == message.Retried:
		retry := p.Settings.Retry                                        // zero, if a restart finds its policy gone
		attempts := min(int64(p.Returns), retry.Max/max(retry.Min, 1)+1) // more would make no difference, but could overflow
		m.extras.Returns = p.Returns
		c.hold(m, min(retry.Min*attempts, retry.Max))
	case p.DeathReason != 0 && p.DeathReason != message.OverDelivered && p.Settings.DeadLetter == nil:
		c.discard(m, shard.CauseOf(p.DeathReason))
	case m.parks(p.DeathReason) && p.Settings.DeadLetter == nil:
		c.park(m, drops.DeliveryLimit)
	case p.DeathReason != 0:
		c.broker.deaths[p.DeathReason].Add(1)
		c.deadLetter(m, p.DeathReason)
	case m.extras.DeathReason != 0:
		c.deadLetter(m, m.extras.DeathReason)
	case m.from.Delays:
		c.routeDue(m)
	default:
		retried := m.extras.Returns > 0
		m.extras.Due = 0
		if !retried {
			m.message.Time = c.now // its time to live begins
		}
		if p.Settings.Stream != nil {
			m.extras.ID = message.LocalID{} // its offset names it from now on
		}
		c.changeLane(m, shard.ReadyLane(p.Settings, m.properties.Priority, retried))
	}
}

// changeLane moves a message to another lane of its queue.
func (c *mover) changeLane(m *move, lane uint64) {
	enqueue(&c.batch, m.from.Queue, lane, &m.message, m.Persistent())
	c.Settle(&c.batch, m.Receipt, shard.Acked)
}

func (c *mover) hold(m *move, delay int64) {
	m.extras.Due = c.now + delay
	c.changeLane(m, c.broker.budget.HeldLane(m.extras.Due, c.now))
}

func (c *mover) discard(m *move, cause drops.Cause) {
	c.recordDiscard(m, cause)
	c.Settle(&c.batch, m.Receipt, shard.Acked)
}

// route finds the queues for a message as its publisher's headers and keys would have. cause applies only if there are
// none. The histories on its way get it too, unless it is being routed again.
func (c *mover) route(m *move, exchange []byte, again bool) (queues []*catalog.Queue, cause drops.Cause) {
	router := c.routers[m.from.Vhost]
	if router == nil {
		router = c.broker.catalog.RouterFor(m.from.Queue)
		c.routers[m.from.Vhost] = router
	}
	queues, err := router.Route(exchange, m.message.Key, routingHeaders(m.properties.Headers, &m.extras), m.message.Properties)
	if refusal.Is(err, refusal.NotFound) {
		return nil, drops.TargetMissing
	}
	if err == nil && !again {
		keepInHistories(&c.batch, m.message, router.Histories())
	}
	return queues, drops.Unroutable
}

// routingHeaders returns the headers by which a stored message is routed again.
func routingHeaders(headers fieldtable.Table, extras *message.Extras) fieldtable.Table {
	if extras.SoleKey {
		return headers.Without("CC")
	}
	if extras.BCC != nil {
		return headers.With("BCC", fieldtable.Value{Type: fieldtable.TypeArray, Data: extras.BCC})
	}
	return headers
}

func (m *move) setHeaders(headers fieldtable.Table) {
	m.message.Properties, m.properties.Headers = message.WithHeaders(m.message.Properties, headers), headers
}

// routeDue routes a message that a delaying exchange has held.
func (c *mover) routeDue(m *move) {
	m.setHeaders(catalog.AfterDelay(m.properties.Headers))
	queues, cause := c.route(m, []byte(m.from.Name), false)
	if len(queues) == 0 {
		c.broker.reportDropped(m.from, cause)
		c.discard(m, drops.Unroutable)
		return
	}
	m.extras.Due = 0
	if !m.extras.Died {
		m.extras.Due, _ = dueTime(m.properties.Headers, m.message.Time, c.now) // checked when it was published
	}
	m.message.Time, m.extras.ID = c.now, message.LocalID{}
	how := placement{persistent: m.properties.Persistent, deduplicate: !m.extras.Died, token: m.token}
	c.publishAndAck(m, queues, how)
}
