package amqp091

import (
	"errors"
	"io"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// close ends the connection for a reason. What it held is given back before the client hears of
// the end, so that a client which reconnects at once finds it all in place.
func (c *connection) close(reason error) {
	c.end(reason)
	if c.client != nil {
		if err := c.release(c.abandoned(reason)); err != nil && errors.Is(reason, errGoodbye) {
			reason = err // close-ok would promise that everything is on disk
		}
	}
	c.stopTimers()
	c.log(reason)

	deadline := time.Now().Add(closeTimeout)
	_, silent := errors.AsType[hangup](reason)
	switch {
	case errors.Is(reason, errGoodbye):
		// It waits for the answer, so it is reading, however slowly.
		deadline = time.Now().Add(farewellTimeout)
		c.out.send(&amqpwire.ConnectionCloseOk{})
	case silent || !c.greeted:
		deadline = time.Now()
	default:
		e := asException(reason)
		c.out.send(&amqpwire.ConnectionClose{
			ReplyCode: e.code, ReplyText: e.replyText(), ClassID: e.method.Class(), MethodID: e.method.Index(),
		})
	}
	_ = c.socket.SetDeadline(deadline) // it fails only on a closed socket
	if !silent {
		c.awaitCloseOk()
	}
	c.out.finish()
	c.socket.Close()
	c.in.release()
}

func (c *connection) release(outcome shard.Outcome) error {
	err := c.barrier()
	// All stop first, or what one channel lets go of would be delivered on the next.
	for _, ch := range c.channels {
		ch.stopDeliveries()
	}
	for _, ch := range c.channels {
		err = errors.Join(err, ch.cancelConsumers())
		ch.giveBack(outcome)
	}
	c.submit()
	if c.delivered {
		err = errors.Join(err, c.client.Sync())
	}
	return errors.Join(err, c.client.Close())
}

// awaitCloseOk drops what the client had in flight. Closing a socket with unread bytes resets it,
// and the client might then never see why it was closed.
func (c *connection) awaitCloseOk() {
	for {
		frame, ok, err := c.in.next(c.frameMax)
		if err != nil {
			_, _ = io.Copy(io.Discard, c.socket) // the framing is lost; wait for the end or the deadline
			return
		}
		if !ok && c.in.read(c.socket) != nil {
			return
		}
		if id, _ := amqpwire.PeekMethod(frame.Payload); frame.Type == amqpwire.FrameMethod && frame.Channel == 0 {
			if id == amqpwire.IDConnectionClose {
				c.out.send(&amqpwire.ConnectionCloseOk{})
			}
			if id == amqpwire.IDConnectionClose || id == amqpwire.IDConnectionCloseOk {
				return
			}
		}
	}
}

// log writes the one line that a connection's end gets.
func (c *connection) log(reason error) {
	logger := c.server.logger
	gone, silent := errors.AsType[hangup](reason)
	switch {
	case errors.Is(reason, errGoodbye) || isForced(reason):
		logger.Info("connection closed", "peer", c.peer(), "cause", reason.Error())
	case silent && errors.Is(gone.error, io.EOF) && !c.greeted:
		logger.Debug("connection closed before it said anything", "peer", c.peer()) // a health check, usually
	case silent && errors.Is(gone.error, io.EOF):
		logger.Warn("connection lost", "peer", c.peer(), "cause", "the client hung up without connection.close")
	case silent:
		logger.Warn("connection lost", "peer", c.peer(), "cause", gone.Error())
	default:
		logger.Warn("connection closed with an error", "peer", c.peer(), "cause", asException(reason).cause())
	}
}
