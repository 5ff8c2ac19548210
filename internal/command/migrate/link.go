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
	patience       = amqpclient.ReplyTimeout
	closeTimeout   = 5 * time.Second
)

// An obstacle is in the way of one queue or vhost, and not of the rest.
type obstacle string

func (o obstacle) Error() string { return string(o) }

// isObstacle is also true of the source's closing the channel.
func isObstacle(err error) bool { return errors.As(err, new(obstacle)) || amqpclient.EndsChannel(err) }

// A link is a connection to the source. Its channel is opened again whenever the source has closed it.
type link struct {
	*amqpclient.Conn
	vhost, cluster string

	prefetch  int
	consumers int // so far
}

type delivery = amqpclient.Delivery

func dial(ctx context.Context, s *source, vhost string) (*link, error) {
	connect := (&net.Dialer{Timeout: connectTimeout}).DialContext
	if s.tls != nil {
		connect = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: s.tls}).DialContext
	}
	socket, err := connect(ctx, "tcp", s.address)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, distrust(s.address, err)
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
	return &link{Conn: conn, vhost: vhost, cluster: string(cluster.Data)}, nil
}

func (s *source) explainRefusal(err error) error {
	switch exception, closed := errors.AsType[*amqpclient.Exception](err); {
	case errors.Is(err, amqpclient.ErrNotAMQP):
		return fmt.Errorf("%s: %w", s.address, err)
	case errors.Is(err, amqpclient.ErrLoginRefused):
		return fmt.Errorf("%s refused the login of user %q", s.address, s.login.Username)
	case closed: // by its answer to the vhost
		return obstacle("the source says " + exception.Text)
	}
	return err
}

// close lets the source take the last acks first.
func (l *link) close() { l.Close(closeTimeout) }

func (l *link) openChannel() error {
	if !l.ChannelIsOpen() {
		l.prefetch = 0
	}
	return l.OpenChannel()
}
