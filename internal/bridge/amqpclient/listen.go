package amqpclient

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// Listen starts a goroutine that passes every method to receive, until StopListening or Close. If the broker closes
// the channel, or the connection fails, it calls fail and ends. Neither function may block once Closing is closed.
func (c *Conn) Listen(receive func(amqpwire.Method), fail func(error)) {
	c.listenerDone = make(chan struct{})
	go func() {
		defer close(c.listenerDone)
		for {
			m, err := c.Next(0)
			if err != nil {
				c.listenerErr = err
				fail(err)
				return
			}
			if m.ID() == amqpwire.IDChannelCloseOk {
				return
			}
			receive(m)
		}
	}()
}

// Incoming is Listen with a Go channel, which is closed on a failure. Err then returns the cause.
func (c *Conn) Incoming(capacity int) <-chan amqpwire.Method {
	methods := make(chan amqpwire.Method, capacity)
	c.Listen(func(m amqpwire.Method) {
		select {
		case methods <- m:
		case <-c.closing:
		}
	}, func(error) { close(methods) })
	return methods
}

// Err is why the channel from Incoming was closed.
func (c *Conn) Err() error { return c.listenerErr }

// Listening says whether Listen or Incoming has been called.
func (c *Conn) Listening() bool { return c.listenerDone != nil }

// Closing is closed as soon as StopListening or Close is called.
func (c *Conn) Closing() <-chan struct{} { return c.closing }

// StopListening closes the channel, and waits for the goroutine of Listen. If it returns nil, the broker has taken in
// all that was sent. When the time is up it aborts the connection, and returns ErrSilent.
func (c *Conn) StopListening(within time.Duration) error {
	c.closingOnce.Do(func() { close(c.closing) })
	if !c.Listening() {
		return nil
	}
	timeout := time.AfterFunc(within, c.Abort)
	_ = c.beginClosingChannel() // if it fails, so does the listener, and with the cause
	<-c.listenerDone
	if !timeout.Stop() {
		return fmt.Errorf("%s %w", c.peer, ErrSilent)
	}
	return c.listenerErr
}
