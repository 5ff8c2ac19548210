package bench

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// stallTimeout is how long a broker may leave a read or a write waiting.
const stallTimeout = time.Minute

var errStalled = errors.New("the broker stalled")

// writeFrames is Write, with a timeout reported as a stall.
func writeFrames(c *amqpclient.Conn, frames []byte) error {
	err := c.Write(frames)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: it would not read for %v; is an alarm blocking publishers?", errStalled, stallTimeout)
	}
	return err
}

// readFrames is EachFrame, with a timeout reported as a stall.
func readFrames(c *amqpclient.Conn, timeout time.Duration, visit func(amqpwire.Frame) error) error {
	err := c.EachFrame(timeout, visit)
	if errors.Is(err, amqpclient.ErrSilent) {
		return fmt.Errorf("%w: it sent nothing for %v", errStalled, timeout)
	}
	return err
}

// methodOf is zero for a frame that holds no method.
func methodOf(frame amqpwire.Frame) amqpwire.MethodID {
	if frame.Type != amqpwire.FrameMethod {
		return 0
	}
	id, _ := amqpwire.PeekMethod(frame.Payload)
	return id
}

// unexpected is the error for a frame that a correct run would not receive.
func unexpected(frame amqpwire.Frame) error {
	if frame.Type != amqpwire.FrameMethod {
		return fmt.Errorf("the broker sent a frame of type %d out of turn on channel %d", frame.Type, frame.Channel)
	}
	method, err := amqpwire.DecodeMethod(frame.Payload)
	switch m := method.(type) {
	case nil:
		return err
	case *amqpwire.ConnectionClose:
		return fmt.Errorf("the broker said %d %q", m.ReplyCode, m.ReplyText)
	case *amqpwire.ChannelClose:
		return fmt.Errorf("the broker said %d %q", m.ReplyCode, m.ReplyText)
	case *amqpwire.BasicNack:
		return nacked(m.DeliveryTag)
	case *amqpwire.BasicReturn:
		return fmt.Errorf("the broker returned a message: %d %q", m.ReplyCode, m.ReplyText)
	default:
		return fmt.Errorf("the broker sent %v out of turn on channel %d", m.ID(), frame.Channel)
	}
}

func nacked(tag uint64) error { return fmt.Errorf("the broker nacked publish %d", tag) }
