package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/usagi-mq/usagi/internal/client"
)

// closeTimeout is how long a command waits for the node to say goodbye.
const closeTimeout = 5 * time.Second

// A place is the node and the vhost in which a client command acts.
type place struct {
	target client.Target
	vhost  string
}

func (p *place) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&p.vhost, "vhost", "p", "/", "act in `VHOST`")
	p.target.AddFlags(cmd.Flags())
	_ = cmd.RegisterFlagCompletionFunc("vhost", func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return client.Names(cmd.Context(), p.target, "vhosts"), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeFirst completes the first argument with the vhost's queues, exchanges or topics, given
// their path.
func (p *place) completeFirst(kind ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			names = client.Names(cmd.Context(), p.target, append(kind, p.vhost)...)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// A session is an AMQP connection with one channel.
type session struct {
	*amqp091.Channel
	conn   *amqp091.Connection
	closed chan *amqp091.Error
}

func (p *place) open(cmd *cobra.Command, node *client.Client) (*session, error) {
	conn, err := node.AMQP(cmd.Context(), p.vhost, cmd.CommandPath())
	if err != nil {
		return nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		conn.Close()
		return nil, plainly(err)
	}
	return &session{channel, conn, channel.NotifyClose(make(chan *amqp091.Error, 1))}, nil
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
	switch exception, ok := errors.AsType[*amqp091.Error](err); {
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

// needs checks the number of arguments, and shows the usage if it is wrong.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("the wrong number of arguments, %d; the usage is: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
