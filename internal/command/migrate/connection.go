package migrate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
)

const (
	heartbeat      = 30 * time.Second
	connectTimeout = 15 * time.Second

	closeTimeout = 5 * time.Second
)

// A queueError keeps one queue or vhost from being moved, while the migration goes on with the rest.
type queueError string

func (e queueError) Error() string { return string(e) }

// isQueueError is also true when the source has closed the channel.
func isQueueError(err error) bool {
	return errors.As(err, new(queueError)) || amqpclient.EndsChannel(err)
}

// A connection is an AMQP connection to the source. Its channel is opened again whenever the source has closed it.
type connection struct {
	*amqpclient.Conn
	vhost, cluster string

	prefetch  int
	consumers int // how many there have been, which keeps their tags apart
}

type delivery = amqpclient.Delivery

func dial(ctx context.Context, s *source, vhost string) (*connection, error) {
	connect := (&net.Dialer{Timeout: connectTimeout}).DialContext
	if s.tls != nil {
		connect = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: s.tls}).DialContext
	}
	socket, err := connect(ctx, "tcp", s.address)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, untrustedError(s.address, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to the source: %w", err)
	}
	opening, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := amqpclient.Open(opening, socket, amqpclient.Options{
		Peer: "the source", Vhost: vhost, User: s.login.Username, Password: s.login.Password, Mechanisms: []string{"PLAIN"},
		Properties: s.properties, Heartbeat: heartbeat,
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), s.explainRefusal(err))
	}
	cluster, _ := conn.Server.Get("cluster_name")
	return &connection{Conn: conn, vhost: vhost, cluster: string(cluster.Data)}, nil
}

func (s *source) explainRefusal(err error) error {
	switch exception, closed := errors.AsType[*amqpclient.Exception](err); {
	case errors.Is(err, amqpclient.ErrNotAMQP):
		return fmt.Errorf("%s: %w", s.address, err)
	case errors.Is(err, amqpclient.ErrLoginRefused):
		return fmt.Errorf("%s refused the login of user %q", s.address, s.login.Username)
	case closed: // in reply to connection.open
		return queueError("the source says " + exception.Text)
	}
	return err
}

func (conn *connection) openChannel() error {
	if !conn.ChannelIsOpen() {
		conn.prefetch = 0
	}
	return conn.OpenChannel()
}
