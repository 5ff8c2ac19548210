package nodeclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const heartbeat = 30 * time.Second

// AMQP opens a connection to a vhost through the HTTP API, as the same user. The node lists it under
// name. ctx bounds only the opening.
func (c *API) AMQP(ctx context.Context, vhost, name string) (*amqp.Connection, error) {
	return openAMQP(ctx, c, vhost, func(socket net.Conn) (*amqp.Connection, error) {
		return amqp.Open(socket, amqp.Config{
			SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, Vhost: vhost, Locale: "en_US", Heartbeat: heartbeat,
			Properties: amqp.Table{"product": "usagi", "connection_name": name},
		})
	})
}

// AMQPConsumer is AMQP for reading any message. What it gives back does not count as a failed delivery.
func (c *API) AMQPConsumer(ctx context.Context, vhost, name string) (*amqpclient.Conn, error) {
	return openAMQP(ctx, c, vhost, func(socket net.Conn) (*amqpclient.Conn, error) {
		return amqpclient.Open(socket, amqpclient.Options{
			Peer: "the node", Mechanisms: []string{"EXTERNAL"}, Vhost: vhost, Heartbeat: heartbeat,
			Properties: fieldtable.Table{}.With("connection_name", fieldtable.Text(name)).With(amqpclient.CountReturns, fieldtable.Bool(false)),
		})
	})
}

func openAMQP[Conn any](ctx context.Context, c *API, vhost string, handshake func(net.Conn) (*Conn, error)) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := c.tunnel(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn, err := handshake(socket)
	if err == nil {
		return conn, nil
	}
	socket.Close()
	if exception, ok := errors.AsType[*amqp.Error](err); ok {
		return nil, fmt.Errorf("cannot open vhost %q: %s", vhost, exception.Reason)
	}
	if exception, ok := errors.AsType[*amqpclient.Exception](err); ok {
		return nil, fmt.Errorf("cannot open vhost %q: %s", vhost, exception.Text)
	}
	return nil, fmt.Errorf("cannot open an AMQP connection to %s: %w", c, err)
}

// tunnel gives the socket and not the response's body, which has no deadlines for heartbeats. Nothing
// is left in that body's buffer, since in AMQP the client speaks first.
func (c *API) tunnel(ctx context.Context) (socket net.Conn, err error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { socket = got.Conn }})
	response, err := c.send(ctx, Request{
		Method: http.MethodGet, Path: Path("usagi", "amqp"), Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"amqp"}},
	})
	switch {
	case err == nil && response.StatusCode == http.StatusSwitchingProtocols:
		return socket, nil
	case err == nil:
		response.Body.Close()
	case !IsNotFound(err):
		return nil, err
	}
	return nil, fmt.Errorf("%s does not carry AMQP: it is not usagi, or the URL has the wrong path", c)
}
