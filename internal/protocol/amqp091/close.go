package amqp091

import (
	"errors"
	"io"
	"syscall"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
)

func (c *connection) close(reason error) {
	c.conn.Close(reason, func() sockio.CloseHandshake {
		if c.session != nil {
			if err := c.session.Close(c.abandoned(reason)); err != nil && errors.Is(reason, errClosedByClient) {
				reason = err // close-ok would promise that everything is on disk
			}
		}
		c.log(reason)
		return c.closeHandshake(reason)
	})
}

func (c *connection) closeHandshake(reason error) sockio.CloseHandshake {
	switch {
	case errors.Is(reason, errClosedByClient):
		return sockio.CloseHandshake{Frames: (&amqpwire.ConnectionCloseOk{}).Append(nil, 0), Timeout: closeOkTimeout}
	case sockio.IsHangup(reason) || !c.greeted:
		return sockio.CloseHandshake{}
	}
	e := asException(reason)
	m := &amqpwire.ConnectionClose{ReplyCode: e.code, ReplyText: e.replyText(), ClassID: e.method.Class(), MethodID: e.method.Index()}
	return sockio.CloseHandshake{Frames: m.Append(nil, 0), Timeout: closeTimeout, AwaitReply: c.awaitCloseOk}
}

// awaitCloseOk drops what the client had in flight.
func (c *connection) awaitCloseOk() {
	for {
		frame, ok, err := c.nextFrame(c.frameMax)
		if err != nil {
			_, _ = io.Copy(io.Discard, c.socket) // the framing is lost; wait for the end or the deadline
			return
		}
		if !ok && c.conn.ReadMore() != nil {
			return
		}
		if id, _ := amqpwire.PeekMethod(frame.Payload); frame.Type == amqpwire.FrameMethod && frame.Channel == 0 {
			if id == amqpwire.IDConnectionClose {
				c.send(&amqpwire.ConnectionCloseOk{})
			}
			if id == amqpwire.IDConnectionClose || id == amqpwire.IDConnectionCloseOk {
				return
			}
		}
	}
}

// log writes the one line that a connection's end gets.
func (c *connection) log(reason error) {
	logger := c.server.options.Logger
	gone, hungUp := errors.AsType[sockio.Hangup](reason)
	switch {
	case errors.Is(reason, errClosedByClient) || isForced(reason):
		logger.Info("connection closed", "peer", c.peer(), "cause", reason.Error())
	case hungUp && (errors.Is(gone, io.EOF) || errors.Is(gone, syscall.ECONNRESET)) && !c.greeted:
		logger.Debug("connection closed before it said anything", "peer", c.peer()) // a health check, usually
	case hungUp && errors.Is(gone, io.EOF):
		logger.Warn("connection lost", "peer", c.peer(), "cause", "the client hung up without connection.close")
	case hungUp:
		logger.Warn("connection lost", "peer", c.peer(), "cause", gone.Error())
	case asException(reason).code == amqpwire.AccessRefused: // as in RabbitMQ, a refused login shows where only errors are logged
		logger.Error("connection closed with an error", "peer", c.peer(), "cause", asException(reason).cause())
	default:
		logger.Warn("connection closed with an error", "peer", c.peer(), "cause", asException(reason).cause())
	}
}
