package shovel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/bridge/loader"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// What a shovel holds is requeued at its source whenever it stops or loses that connection, and RabbitMQ drops a
// message that is requeued too often. So the shovel spools such messages: it writes them to a local durable queue,
// which has "kept" in its name, and acks them at the source. It spools all that it holds when it stops in order, and
// one that the destination refuses if that has been requeued before. It then reads from the spool, and leaves the real
// source alone, until the spool is empty.

// errNextSource ends a session that is to be followed at once by another.
var errNextSource = errors.New("the next message is in another queue")

// shouldSpoolFirst says that the first held message should be spooled if the destination does not take it. That is
// false while others are held, since they would have to be requeued.
func (s *source) shouldSpoolFirst() bool {
	return s.countsReturns() && len(s.held) == 1 && len(s.inbox) == 0 && s.held[0].returns > 0 && !s.held[0].spoolFailed
}

// spoolFirst spools the first held message, and says whether that worked. If so, it is acked at the source.
func (s *source) spoolFirst(ctx context.Context) bool {
	r, msg := s.runner, s.held[0]
	if err := r.spool(ctx, []message.Portable{msg.Portable}); err != nil {
		msg.spoolFailed = true
		r.logger.Warn("a refused message, whose source counts its deliveries, could not be kept here", "queue", r.shovel.SpoolQueue(), "cause", err.Error())
		return false
	}
	r.logger.Warn("a refused message, whose source counts its deliveries, is kept here until the destination takes it", "queue", r.shovel.SpoolQueue())
	s.ackSpooled()
	s.held = nil
	return true
}

// spoolAll spools the held messages of a session that ends while it can still ack them. It does not for a shovel that
// has been deleted or given another source, which would never read the spool.
func (s *source) spoolAll() {
	r := s.runner
	now, exists := r.supervisor.catalog.Shovel(r.shovel.Vhost, r.shovel.Name)
	if !s.countsReturns() || !exists || now.Lineage != r.shovel.Lineage || !s.Listening() {
		return
	}
	s.drain()
	s.takeInFlight()
	if len(s.held) == 0 {
		return
	}
	messages := make([]message.Portable, len(s.held))
	for i, msg := range s.held {
		messages[i] = msg.Portable
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastConfirmsTimeout)
	defer cancel()
	if err := r.spool(ctx, messages); err != nil {
		r.logger.Warn("a shovel's messages go back to a source that counts their deliveries, since they could not be kept here",
			"queue", r.shovel.SpoolQueue(), "cause", err.Error())
		return
	}
	r.logger.Info("a shovel's messages are kept here until it goes on", "queue", r.shovel.SpoolQueue(), "messages", len(messages))
	s.ackSpooled()
}

// takeInFlight takes the deliveries that are still arriving from a source which is draining.
func (s *source) takeInFlight() {
	for len(s.inbox) > 0 || len(s.held) > 0 && !s.holdsWindow() {
		select {
		case msg := <-s.inbox:
			s.held = append(s.held, msg)
		case <-time.After(quietAfter):
			return
		}
	}
}

func (s *source) holdsWindow() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.full() && s.held[len(s.held)-1].Tag == s.window.received
}

func (s *source) ackSpooled() {
	s.updateWindow(func(w *window) []amqpwire.Method {
		return append(w.cancel(), w.confirm(s.held[len(s.held)-1].Tag, 0, 0)...)
	})
}

// spoolAppeared says that the shovel's previous runner, on another node, has spooled messages since this session began.
func (s *source) spoolAppeared() bool {
	r := s.runner
	return s.countsReturns() && r.supervisor.catalog.Queue(r.shovel.Vhost, r.shovel.SpoolQueue()) != nil
}

func (r *runner) spool(ctx context.Context, messages []message.Portable) error {
	c, err := r.supervisor.broker.Connect(r.shovel.Definer.Principal(), r.shovel.Vhost, func() {})
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.CheckRead(r.shovel.SpoolQueue()); err != nil { // or it could not forward them
		return err
	}
	spec := catalog.QueueSpec{Name: r.shovel.SpoolQueue(), Durable: true, Arguments: classic}
	if err := r.supervisor.catalog.Define(catalog.Definitions{Queues: []catalog.In[catalog.QueueSpec]{{Vhost: r.shovel.Vhost, Spec: spec}}}); err != nil {
		return err
	}
	loader, err := loader.New(r.supervisor.broker, r.shovel.Vhost, r.shovel.SpoolQueue(), "")
	if err != nil {
		return err
	}
	_, err = loader.Load(ctx, messages)
	return err
}

// hasSpooled says whether the spool has a message, and deletes a spool that has none.
func (r *runner) hasSpooled() (bool, error) {
	q := r.supervisor.catalog.Queue(r.shovel.Vhost, r.shovel.SpoolQueue())
	if q == nil || r.spec.Source.Queue == "" {
		return false, nil
	}
	if state, found := r.supervisor.broker.InspectNow(q); !found || state.Away || state.Ready+state.Unacked > 0 {
		return true, nil
	}
	c, err := r.supervisor.broker.Connect(catalog.Owner, r.shovel.Vhost, func() {})
	if err != nil {
		return false, err
	}
	defer c.Close()
	_, err = c.DeleteQueue(r.shovel.SpoolQueue(), false, true)
	return false, err
}

func (r *runner) openSpool(ctx context.Context, end context.CancelCauseFunc) (*source, error) {
	ep := &endpoint{role: fmt.Sprintf("its queue '%s' at", r.shovel.SpoolQueue()), uri: definitions.LocalURI(r.shovel.Vhost)}
	if err := r.open(ctx, ep); err != nil {
		return nil, ep.wrap(err)
	}
	s := r.newSource(ep, end)
	s.fromSpool = true
	return s, nil
}

// getSpooled takes the first message of a session from the spool. Each confirm then asks for the next.
func (s *source) getSpooled() error {
	m, err := call[amqpwire.Method](s.endpoint, &amqpwire.BasicGet{Queue: s.runner.shovel.SpoolQueue()})
	if err != nil {
		return err
	}
	d, found := m.(*amqpclient.Delivery)
	if !found {
		return errNextSource
	}
	s.held = append(s.held, newHeldMessage(d))
	s.Listen(s.receive, func(err error) { s.end(s.wrap(err)) })
	return nil
}
