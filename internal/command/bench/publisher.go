package bench

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A publisher is a sender that writes frames which were encoded beforehand.
type publisher struct {
	conn    *conn
	id      int
	bodies  bodies
	heads   [][]byte // for each key, the bytes of a publish up to its body
	frames  []byte
	watched chan error // only without confirms: the outcome of watch
}

func newPublisher(c *conn, t *topology, size, id int) *publisher {
	properties := []byte{0, 0}
	if t.durable() {
		const deliveryModeFlag, persistent = 0x10, 2
		properties = []byte{deliveryModeFlag, 0, persistent}
	}
	p := &publisher{conn: c, id: id, bodies: newBodies(size), heads: make([][]byte, len(t.keys))}
	for i, key := range t.keys {
		head := (&amqpwire.BasicPublish{Exchange: t.exchange, RoutingKey: key}).Append(nil, 1)
		head = amqpwire.AppendContentHeader(head, 1, size, properties)
		p.heads[i] = amqpwire.AppendFrameStart(head, amqpwire.FrameBody, 1, size)
	}
	return p
}

// openPublisher connects the producer numbered id.
func (t *trial) openPublisher(l load, id int) (*publisher, error) {
	c, err := t.dial(t.ctx, 1, smallBuffer)
	if err != nil {
		return nil, err
	}
	p := newPublisher(c, t.topology, l.size, id)
	if l.unconfirmed == 0 {
		p.watch(t.abort)
		return p, nil
	}
	return p, c.call(1, &amqpwire.ConfirmSelect{}, &amqpwire.ConfirmSelectOk{})
}

// watch listens on a connection that has no confirms to read, lest a refusal look like a stall.
func (p *publisher) watch(failed func(error)) {
	p.conn.patience = 0
	p.watched = make(chan error, 1)
	go func() {
		err := p.conn.socket.SetReadDeadline(time.Time{})
		for closed := false; err == nil && !closed; {
			err = p.conn.each(func(frame amqpwire.Frame) error {
				closed = methodOf(frame) == amqpwire.IDConnectionCloseOk
				if !closed {
					return unexpected(frame)
				}
				return nil
			})
		}
		if err != nil {
			failed(err)
		}
		p.watched <- err
	}()
}

func (p *publisher) send(first, count uint64) error {
	frames, key := p.frames[:0], int(first%uint64(len(p.heads)))
	for sequence := first; sequence < first+count; sequence++ {
		frames = append(p.bodies.append(append(frames, p.heads[key]...), p.id, sequence), amqpwire.FrameEnd)
		key++
		if key == len(p.heads) {
			key = 0
		}
	}
	p.frames = frames
	return p.conn.write(frames)
}

func (p *publisher) awaitConfirms(books *confirms) error {
	return p.conn.each(func(frame amqpwire.Frame) error {
		if methodOf(frame) != amqpwire.IDBasicAck {
			return unexpected(frame)
		}
		var ack amqpwire.BasicAck
		if err := ack.Decode(frame.Payload); err != nil {
			return err
		}
		return books.ack(ack.DeliveryTag, ack.Multiple)
	})
}

func (p *publisher) close() error {
	if p.watched == nil {
		return p.conn.close()
	}
	defer p.conn.socket.Close()
	if err := p.conn.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if err := p.conn.write(goodbye.Append(nil, 0)); err != nil {
		return err
	}
	return <-p.watched
}
