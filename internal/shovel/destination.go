package shovel

import (
	"context"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// A destination is a link that publishes.
type destination struct {
	*link
	channel *amqp091.Channel
	closed  chan *amqp091.Error
	returns chan amqp091.Return
	blocks  chan amqp091.Blocking
	// refuses says that it is known to nack when it is full.
	refuses bool
}

func (r *runner) openDestination(ctx context.Context) (*destination, error) {
	l, err := r.connect(ctx, r.spec.Destination, "destination")
	if err != nil {
		return nil, err
	}
	d := &destination{link: l}
	if err := d.prepare(r); err != nil {
		err = l.blame(err)
		l.close()
		return nil, err
	}
	return d, nil
}

func (d *destination) prepare(r *runner) (err error) {
	switch to := r.spec.Destination; {
	case to.Queue != "":
		if _, _, err = d.ensureQueue(to); err != nil {
			return err
		}
		if q := r.crew.catalog.Queue(d.uri.Vhost, to.Queue); q != nil && d.uri.Local() {
			d.refuses = q.Settings().RejectPublish
		}
	case valueOr(to.Exchange, "") != "":
		err = d.try(func(ch *amqp091.Channel) error {
			return ch.ExchangeDeclarePassive(*to.Exchange, amqp091.ExchangeDirect, false, false, false, false, nil)
		})
		if refusedWith(err, amqp091.NotFound) { // a user who may not ask may still be allowed to publish
			return err
		}
	}
	if d.channel, err = d.Channel(); err != nil {
		return err
	}
	d.closed, d.returns = d.channel.NotifyClose(make(chan *amqp091.Error, 1)), d.channel.NotifyReturn(make(chan amqp091.Return, 1))
	if err := d.channel.Confirm(false); err != nil {
		return err
	}
	d.blocks = d.NotifyBlocked(make(chan amqp091.Blocking, 1))
	return nil
}

func (d *destination) close() {
	go discard(d.returns) // or the client would not get to the answer
	go discard(d.blocks)
	d.link.close()
}

func discard[T any](news <-chan T) {
	for range news {
		continue
	}
}
