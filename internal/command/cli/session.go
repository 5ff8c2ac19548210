package cli

import (
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// closeTimeout is how long a command waits for the node to say goodbye.
const closeTimeout = 5 * time.Second

// A session is an AMQP connection with one channel.
type session struct {
	*amqp.Channel
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (p *place) open(cmd *cobra.Command, node *nodeclient.API) (*session, error) {
	conn, err := node.AMQP(cmd.Context(), p.vhost, cmd.CommandPath())
	if err != nil {
		return nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		conn.Close()
		return nil, plainly(err)
	}
	return &session{channel, conn, channel.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

func (s *session) close(patience time.Duration) error {
	return s.conn.CloseDeadline(time.Now().Add(patience))
}

// whyClosed prefers the reason for the channel's closing, if it has closed, to what followed from that.
func (s *session) whyClosed(otherwise error) error {
	if s.IsClosed() {
		if reason := <-s.closed; reason != nil {
			return plainly(reason)
		}
	}
	return plainly(otherwise)
}

// plainly drops the library's wrapping from what the node said.
func plainly(err error) error {
	switch exception, ok := errors.AsType[*amqp.Error](err); {
	case ok && exception.Server:
		return errors.New(exception.Reason)
	case ok:
		return fmt.Errorf("the connection was lost: %s", exception.Reason)
	}
	return err
}

// checkNames refuses a text that AMQP cannot carry. They come in pairs: what it is, and the text.
func checkNames(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if size := len(pairs[i+1]); size > math.MaxUint8 {
			return fmt.Errorf("%s has %d bytes, and AMQP allows %d", pairs[i], size, math.MaxUint8)
		}
	}
	return nil
}
