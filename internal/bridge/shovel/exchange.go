package shovel

import (
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// retireTimeout is how long an unreachable source is retried, to delete the queue of a former shovel.
const retireTimeout = 24 * time.Hour

var classic = fieldtable.Table{}.With("x-queue-type", fieldtable.Text(catalog.Classic))

func (s *source) bindOwnQueue() (err error) {
	from := s.runner.spec.Source
	own := from
	own.Queue, own.QueueArgs, own.Predeclared = s.runner.shovel.OwnQueue(), classic, false
	s.queue, _, err = s.ensureQueue(own)
	if refusedWith(err, amqpwire.AccessRefused, "") { // as for a user whose permissions were made for RabbitMQ's shovel
		s.runner.logger.Warn("a shovel may not declare its durable queue, and will miss what is published while it is away", "queue", own.Queue)
		s.queue, err = call[*amqpwire.QueueDeclareOk](s.endpoint, &amqpwire.QueueDeclare{Exclusive: true})
	}
	if err == nil {
		_, err = call[*amqpwire.QueueBindOk](s.endpoint, &amqpwire.QueueBind{Queue: s.queue.Queue, Exchange: *from.Exchange, RoutingKey: valueOr(from.Key, "")})
	}
	return err
}

// retireOwnQueue deletes the queue of a shovel that is gone. If that has only been given another source, nobody has asked
// for messages to be deleted, so a queue that has some is unbound, and stays.
func (r *runner) retireOwnQueue(redefined bool) {
	for began := time.Now(); ; {
		ep, err := r.connect(r.supervisor.ctx, r.spec.Source, "source")
		if err == nil {
			err = r.deleteOwnQueue(ep, redefined)
			ep.close()
		}
		switch {
		case err == nil, refusedWith(err, amqpwire.AccessRefused, ""), refusedWith(err, amqpwire.NotFound, ""):
			return
		case refusedWith(err, amqpwire.PreconditionFailed, ""):
			r.logger.Warn("a shovel has another source, and its former queue still has messages: shovel them, or delete it", "queue", r.shovel.OwnQueue())
			return
		case time.Since(began) > retireTimeout || !clock.Pause(r.supervisor.ctx, maxReconnectDelay):
			r.logger.Warn("the queue of a former shovel goes on filling: delete it", "queue", r.shovel.OwnQueue(), "cause", err.Error())
			return
		}
	}
}

func (r *runner) deleteOwnQueue(ep *endpoint, ifEmpty bool) (err error) {
	if from := r.spec.Source; ifEmpty {
		_, err = call[*amqpwire.QueueUnbindOk](ep, &amqpwire.QueueUnbind{Queue: r.shovel.OwnQueue(), Exchange: *from.Exchange, RoutingKey: valueOr(from.Key, "")})
	}
	if err == nil {
		_, err = call[*amqpwire.QueueDeleteOk](ep, &amqpwire.QueueDelete{Queue: r.shovel.OwnQueue(), IfEmpty: ifEmpty})
	}
	return err
}
