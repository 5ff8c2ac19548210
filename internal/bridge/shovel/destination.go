package shovel

import (
	"context"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// mostNews is how many confirms and the like may wait for the runner's goroutine.
const mostNews = 256

// A destination is a link that publishes.
type destination struct {
	*link
	// news has confirms, returns and alarms. It is closed when the destination has failed.
	news <-chan amqpwire.Method
	// A buffer goes round from idle to outbox. It is written by a goroutine of its own, since a destination with an alarm
	// stops reading.
	idle, outbox chan []byte
	// refuses says that it is known to nack when it is full.
	refuses bool
}

func (r *runner) openDestination(ctx context.Context) (*destination, error) {
	l, err := r.connect(ctx, r.spec.Destination, "destination")
	if err != nil {
		return nil, err
	}
	d := &destination{link: l, idle: make(chan []byte, 1), outbox: make(chan []byte, 1)}
	if err := d.prepare(r); err != nil {
		l.close()
		return nil, l.blame(err)
	}
	d.news = d.Incoming(mostNews)
	go d.write()
	return d, nil
}

func (d *destination) prepare(r *runner) error {
	switch to := r.spec.Destination; {
	case to.Queue != "":
		if _, _, err := d.ensureQueue(to); err != nil {
			return err
		}
		if q := r.crew.catalog.Queue(d.uri.Vhost, to.Queue); q != nil && d.uri.Local() {
			d.refuses = q.Settings().RejectPublish
		}
	case valueOr(to.Exchange, "") != "":
		_, err := ask[*amqpwire.ExchangeDeclareOk](d.link, &amqpwire.ExchangeDeclare{Exchange: *to.Exchange, Type: "direct", Passive: true})
		if refusedWith(err, amqpwire.NotFound, "") { // a user who may not ask may still be allowed to publish
			return err
		}
	}
	_, err := ask[*amqpwire.ConfirmSelectOk](d.link, &amqpwire.ConfirmSelect{})
	return err
}

// write ends at the first failure, since nothing may follow a gap. The reason comes as news.
func (d *destination) write() {
	for buffer := []byte(nil); ; {
		d.idle <- buffer[:0]
		select {
		case buffer = <-d.outbox:
		case <-d.Closing():
			return
		}
		if d.Write(buffer) != nil {
			return
		}
		if cap(buffer) > 4*mostAtOnce {
			buffer = nil
		}
	}
}
