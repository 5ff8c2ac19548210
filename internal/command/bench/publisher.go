package bench

import (
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A publisher is a sender that writes frames which were encoded beforehand.
type publisher struct {
	conn   *amqpclient.Conn
	id     int
	bodies bodies
	heads  [][]byte // for each key, the bytes of a publish up to its body
	frames []byte
}

func newPublisher(c *amqpclient.Conn, t *topology, size, id int) *publisher {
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
func (run *scenarioRun) openPublisher(l load, id int) (*publisher, error) {
	c, err := run.dial(run.ctx, 0, smallBuffer)
	if err != nil {
		return nil, err
	}
	p := newPublisher(c, run.topology, l.size, id)
	if l.unconfirmed == 0 {
		if err := c.OpenChannel(); err != nil {
			return nil, err
		}
		// With no confirms nothing else reads the connection, and a refusal would look like a stall.
		c.Listen(func(m amqpwire.Method) { run.abort(c.Unexpected(m)) }, run.abort)
		return p, nil
	}
	if err := openChannels(c, 1); err != nil {
		return nil, err
	}
	_, err = amqpclient.Call[*amqpwire.ConfirmSelectOk](c, &amqpwire.ConfirmSelect{})
	return p, err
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
	return writeFrames(p.conn, frames)
}

func (p *publisher) awaitConfirms(confirms *amqpclient.Confirms) error {
	return readFrames(p.conn, stallTimeout, func(frame amqpwire.Frame) error {
		if methodOf(frame) != amqpwire.IDBasicAck {
			return unexpected(frame)
		}
		var ack amqpwire.BasicAck
		if err := ack.Decode(frame.Payload); err != nil {
			return err
		}
		return confirms.Confirm(ack.DeliveryTag, ack.Multiple)
	})
}

func (p *publisher) close() error { return p.conn.Close(stallTimeout) }
