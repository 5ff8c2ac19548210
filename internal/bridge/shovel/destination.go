package shovel

import (
	"context"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// maxIncoming is how many confirms and other methods may wait for the runner's goroutine.
const maxIncoming = 256

// A destination is an endpoint that publishes.
type destination struct {
	*endpoint
	// incoming has confirms, returns and alarms. It is closed when the destination has failed.
	incoming <-chan amqpwire.Method
	// A buffer goes round from idle to outbox. It is written by a goroutine of its own, since a destination with an alarm
	// stops reading.
	idle, outbox chan []byte
	// rejectsWhenFull says that it is known to nack when it is full.
	rejectsWhenFull bool
	plain           bool // its topic is a single stream, with no exchange
}

func (r *runner) openDestination(ctx context.Context, from *source) (*destination, error) {
	ep, err := r.connect(ctx, r.spec.Destination, "destination")
	if err != nil {
		return nil, err
	}
	d := &destination{endpoint: ep, idle: make(chan []byte, 1), outbox: make(chan []byte, 1)}
	if err := d.prepare(r, from); err != nil {
		ep.close()
		return nil, ep.wrap(err)
	}
	d.incoming = d.Incoming(maxIncoming)
	go d.write()
	return d, nil
}

func (d *destination) prepare(r *runner, from *source) error {
	switch to := r.spec.Destination; {
	case to.Topic != "":
		if err := d.ensureTopic(to, from.topic); err != nil {
			return err
		}
	case to.Queue != "":
		if _, _, err := d.ensureQueue(to); err != nil {
			return err
		}
		if q := r.supervisor.catalog.Queue(d.uri.Vhost, to.Queue); q != nil && d.uri.Local() {
			d.rejectsWhenFull = q.Settings().RejectPublish
		}
	case valueOr(to.Exchange, "") != "":
		_, err := call[*amqpwire.ExchangeDeclareOk](d.endpoint, &amqpwire.ExchangeDeclare{Exchange: *to.Exchange, Type: "direct", Passive: true})
		if refusedWith(err, amqpwire.NotFound, "") { // a user who may not ask may still be allowed to publish
			return err
		}
	}
	_, err := call[*amqpwire.ConfirmSelectOk](d.endpoint, &amqpwire.ConfirmSelect{})
	return err
}

// write ends at the first failure, since nothing may follow a gap. The runner learns the cause from incoming.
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
		if cap(buffer) > 4*maxWrite {
			buffer = nil
		}
	}
}
