package shovel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// What a shovel holds goes back to its source whenever it stops or loses that connection, and a RabbitMQ would in the end
// drop it. So messages are kept in a queue here instead, and acked there: all that it holds when it stops in order, and
// one that the destination refuses if that has gone back before. That queue is then the shovel's source, and the real one is
// left alone, until it is empty.

// errNextSource ends a session that is to be followed at once by another.
var errNextSource = errors.New("the next message is in another queue")

// atRisk says that the first parcel should be kept, if the destination does not take it. Not while others are held,
// which would have to go back.
func (s *source) atRisk() bool {
	return s.countsReturns() && len(s.held) == 1 && len(s.inbox) == 0 && s.held[0].returns > 0 && !s.held[0].unkeepable
}

// keepFirst says whether the first parcel is now on disk here. If so, it is acked as the source closes.
func (s *source) keepFirst(ctx context.Context) bool {
	r, p := s.runner, s.held[0]
	if err := r.keep(ctx, []message.Portable{p.Portable}); err != nil {
		p.unkeepable = true
		r.logger.Warn("a refused message, whose source counts its deliveries, could not be kept here", "queue", r.shovel.KeptQueue(), "cause", err.Error())
		return false
	}
	r.logger.Warn("a refused message, whose source counts its deliveries, is kept here until the destination takes it", "queue", r.shovel.KeptQueue())
	s.ackKept()
	s.held = nil
	return true
}

// keepAll is for a session that ends while its source can still be told. A shovel that has been deleted, or given another
// source, would never come back for them.
func (s *source) keepAll() {
	r := s.runner
	now, exists := r.crew.catalog.Shovel(r.shovel.Vhost, r.shovel.Name)
	if !s.countsReturns() || !exists || now.Lineage != r.shovel.Lineage || !s.Listening() {
		return
	}
	s.drain()
	s.takeStragglers()
	if len(s.held) == 0 {
		return
	}
	messages := make([]message.Portable, len(s.held))
	for i, p := range s.held {
		messages[i] = p.Portable
	}
	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	if err := r.keep(ctx, messages); err != nil {
		r.logger.Warn("a shovel's messages go back to a source that counts their deliveries, since they could not be kept here",
			"queue", r.shovel.KeptQueue(), "cause", err.Error())
		return
	}
	r.logger.Info("a shovel's messages are kept here until it goes on", "queue", r.shovel.KeptQueue(), "messages", len(messages))
	s.ackKept()
}

// takeStragglers takes the deliveries that are on their way to a source which is draining.
func (s *source) takeStragglers() {
	for len(s.inbox) > 0 || len(s.held) > 0 && !s.holdsWindow() {
		select {
		case p := <-s.inbox:
			s.held = append(s.held, p)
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

func (s *source) ackKept() {
	s.tell(func(w *window) []amqpwire.Method {
		return append(w.cancel(), w.confirm(s.held[len(s.held)-1].Tag, 0, 0)...)
	})
}

// superseded says that the shovel's last runner, on another node, has kept messages since this session began.
func (s *source) superseded() bool {
	r := s.runner
	return s.countsReturns() && r.crew.catalog.Queue(r.shovel.Vhost, r.shovel.KeptQueue()) != nil
}

func (r *runner) keep(ctx context.Context, messages []message.Portable) error {
	c, err := r.crew.broker.Connect(r.shovel.Definer.Principal(), r.shovel.Vhost, func() {})
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.CheckRead(r.shovel.KeptQueue()); err != nil { // or it could not forward them
		return err
	}
	spec := catalog.QueueSpec{Name: r.shovel.KeptQueue(), Durable: true, Arguments: classic}
	if err := r.crew.catalog.Define(catalog.Definitions{Queues: []catalog.In[catalog.QueueSpec]{{Vhost: r.shovel.Vhost, Spec: spec}}}); err != nil {
		return err
	}
	loader, err := r.crew.broker.NewLoader(r.shovel.Vhost, r.shovel.KeptQueue(), "")
	if err != nil {
		return err
	}
	_, err = loader.Load(ctx, messages)
	return err
}

// hasKept says whether there is a kept message, and otherwise deletes the queue for those.
func (r *runner) hasKept() (bool, error) {
	q := r.crew.catalog.Queue(r.shovel.Vhost, r.shovel.KeptQueue())
	if q == nil || r.spec.Source.Queue == "" {
		return false, nil
	}
	if state, found := r.crew.broker.InspectNow(q); !found || state.Away || state.Ready+state.Unacked > 0 {
		return true, nil
	}
	c, err := r.crew.broker.Connect(catalog.Owner, r.shovel.Vhost, func() {})
	if err != nil {
		return false, err
	}
	defer c.Close()
	_, err = c.DeleteQueue(r.shovel.KeptQueue(), false, true)
	return false, err
}

func (r *runner) openKept(ctx context.Context, end context.CancelCauseFunc) (*source, error) {
	l := &link{role: fmt.Sprintf("its queue '%s' at", r.shovel.KeptQueue()), uri: definitions.LocalURI(r.shovel.Vhost)}
	if err := r.open(ctx, l); err != nil {
		return nil, l.blame(err)
	}
	s := r.newSource(l, end)
	s.kept = true
	return s, nil
}

// getKept takes the first message of a session. Each that is confirmed then asks for the next.
func (s *source) getKept() error {
	m, err := ask[amqpwire.Method](s.link, &amqpwire.BasicGet{Queue: s.runner.shovel.KeptQueue()})
	if err != nil {
		return err
	}
	d, found := m.(*amqpclient.Delivery)
	if !found {
		return errNextSource
	}
	s.held = append(s.held, newParcel(d))
	s.Listen(s.receive, func(err error) { s.end(s.blame(err)) })
	return nil
}
