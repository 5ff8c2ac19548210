package shovel

import (
	"time"

	"github.com/usagi-mq/usagi/internal/beat"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/wire"
)

// retireWithin is how long a source that is out of reach is tried, to delete the queue of a former shovel.
const retireWithin = 24 * time.Hour

var classic = wire.Table{}.With("x-queue-type", wire.Text(catalog.Classic))

func (s *source) bindOwnQueue() (err error) {
	from := s.runner.spec.Source
	own := from
	own.Queue, own.QueueArgs, own.Predeclared = s.runner.shovel.OwnQueue(), classic, false
	s.queue, _, err = s.ensureQueue(own)
	if refusedWith(err, wire.AccessRefused, "") { // as for a user whose permissions were made for RabbitMQ's shovel
		s.runner.logger.Warn("a shovel may not declare its durable queue, and will miss what is published while it is away", "queue", own.Queue)
		s.queue, err = ask[*wire.QueueDeclareOk](s.link, &wire.QueueDeclare{Exclusive: true})
	}
	if err == nil {
		_, err = ask[*wire.QueueBindOk](s.link, &wire.QueueBind{Queue: s.queue.Queue, Exchange: *from.Exchange, RoutingKey: valueOr(from.Key, "")})
	}
	return err
}

// retireOwnQueue deletes the queue of a shovel that is gone. If that has only been given another source, nobody has asked
// for messages to be deleted, so a queue that has some is unbound, and stays.
func (r *runner) retireOwnQueue(redefined bool) {
	for began := time.Now(); ; {
		l, err := r.connect(r.crew.life, r.spec.Source, "source")
		if err == nil {
			err = r.deleteOwnQueue(l, redefined)
			l.close()
		}
		switch {
		case err == nil, refusedWith(err, wire.AccessRefused, ""), refusedWith(err, wire.NotFound, ""):
			return
		case refusedWith(err, wire.PreconditionFailed, ""):
			r.logger.Warn("a shovel has another source, and its former queue still has messages: shovel them, or delete it", "queue", r.shovel.OwnQueue())
			return
		case time.Since(began) > retireWithin || !beat.Pause(r.crew.life, longestDelay):
			r.logger.Warn("the queue of a former shovel goes on filling: delete it", "queue", r.shovel.OwnQueue(), "cause", err.Error())
			return
		}
	}
}

func (r *runner) deleteOwnQueue(l *link, ifEmpty bool) (err error) {
	if from := r.spec.Source; ifEmpty {
		_, err = ask[*wire.QueueUnbindOk](l, &wire.QueueUnbind{Queue: r.shovel.OwnQueue(), Exchange: *from.Exchange, RoutingKey: valueOr(from.Key, "")})
	}
	if err == nil {
		_, err = ask[*wire.QueueDeleteOk](l, &wire.QueueDelete{Queue: r.shovel.OwnQueue(), IfEmpty: ifEmpty})
	}
	return err
}
