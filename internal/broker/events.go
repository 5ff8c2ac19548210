package broker

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Whatever causes an event never waits for it. Events that come faster than their queues take them are dropped, and logged.
const (
	// maxWaitingEvents bounds, in bytes, those that are yet to be published.
	maxWaitingEvents = 8 << 20
	// maxEventsInAlarm bounds, in bytes, those that are published while other publishers are blocked.
	maxEventsInAlarm = 1 << 20
	// Past maxEventSize, long headers are cut short: no client may make an event that another cannot receive.
	maxEventSize   = 4000
	eventsPerBatch = 256
)

// events publishes what happens on this node to [catalog.EventExchange]. A nil *events publishes nothing.
type events struct {
	broker  *Broker
	waiting chan event
	bytes   atomic.Int64
	dropped atomic.Int64
}

// An event is a message with no body.
type event struct {
	key     string
	headers fieldtable.Table
	time    int64
}

// size counts something for an event's place in the channel too, which therefore cannot fill.
func (e event) size() int64 { return int64(len(e.headers)) + minEventSize }

const minEventSize = 128

func newEvents(b *Broker) *events {
	if b.options.EventVhost == "" {
		return nil
	}
	return &events{broker: b, waiting: make(chan event, maxWaitingEvents/minEventSize)}
}

// addExchange adds its vhost too, if that is missing, as RabbitMQ does.
func (e *events) addExchange() error {
	if e == nil {
		return nil
	}
	if err := e.broker.catalog.Define(catalog.Definitions{Vhosts: []catalog.Vhost{{Name: e.broker.options.EventVhost}}}); err != nil {
		return fmt.Errorf("cannot add the event exchange: %w", err)
	}
	return nil
}

// add may be called under any lock.
func (e *events) add(key string, headers fieldtable.Table) {
	if len(headers) > maxEventSize {
		headers = audit.Entry{Details: headers}.Clipped().Details
	}
	next := event{key, headers, clock.Now()}
	if e.bytes.Add(next.size()) > maxWaitingEvents {
		e.bytes.Add(-next.size())
		e.dropped.Add(1)
		return
	}
	e.waiting <- next
}

// An eventPublisher is the goroutine's part of events.
type eventPublisher struct {
	*Client
	events  *events
	router  *catalog.Router
	batch   Batch
	inAlarm int64 // the bytes published since the alarm began
}

// run publishes until the broker stops.
func (e *events) run() {
	b := e.broker
	p := eventPublisher{Client: b.newClient(nil, func() {}), events: e, router: b.catalog.InternalRouter(b.options.EventVhost)}
	var warned time.Time
	for {
		select {
		case first := <-e.waiting:
			p.publishFrom(first)
		case <-b.ctx.Done():
			return
		}
		if e.dropped.Load() > 0 && (len(e.waiting) == 0 && b.alarms.Current() == nil || time.Since(warned) >= b.warnings.Interval) {
			b.logger.Warn("events were dropped: too many came at once, or during an alarm", "events", e.dropped.Swap(0))
			warned = time.Now()
		}
	}
}

// publishFrom submits one batch. It waits out a node's being cut off.
func (p *eventPublisher) publishFrom(next event) {
	b := p.broker
	for b.AwaitCatalog() != nil || p.submitter.begin(&p.batch) != nil {
		if !clock.Pause(b.ctx, b.options.Sizes.Tick) {
			return
		}
	}
	p.publish(next)
	for range min(len(p.events.waiting), eventsPerBatch) {
		p.publish(<-p.events.waiting)
	}
	p.router.Count()
	p.Submit(&p.batch)
	p.Throttle(b.ctx.Done())
	p.Refused() // a full queue has counted what it refused
}

// publish counts no drop for an event that no queue wants.
func (p *eventPublisher) publish(e event) {
	p.events.bytes.Add(-e.size())
	headers := e.headers.With(timestampHeader, fieldtable.Int64(e.time))
	m := message.Message{
		Exchange: []byte(catalog.EventExchange.Name), Key: []byte(e.key), Time: clock.Now(), Properties: message.AppendPersistent(nil, headers, e.time),
	}
	queues, _ := p.router.Route(m.Exchange, m.Key, headers, m.Properties) // there are none if the vhost has been deleted
	if len(queues) == 0 {
		return
	}
	switch {
	case p.broker.alarms.Current() == nil:
		p.inAlarm = 0
	case p.inAlarm < maxEventsInAlarm:
		p.inAlarm += e.size() * int64(len(queues))
	case !strings.HasPrefix(e.key, "alarm."):
		p.events.dropped.Add(1)
		return
	}
	p.place(&p.batch, &m, &message.Properties{Headers: headers, Persistent: true}, queues, placement{persistent: true})
}
