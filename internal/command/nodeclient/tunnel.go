package nodeclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const heartbeat = 30 * time.Second

// AMQP opens a connection to a vhost through the HTTP API, as the same user. The node lists it under name, and does not
// count what it requeues as a failed delivery. ctx bounds only the opening.
func (c *API) AMQP(ctx context.Context, vhost, name string) (*amqpclient.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := c.tunnel(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := amqpclient.Open(ctx, socket, amqpclient.Options{
		Peer: "the node", Mechanisms: []string{"EXTERNAL"}, Vhost: vhost, Heartbeat: heartbeat,
		Properties: fieldtable.Table{}.With("connection_name", fieldtable.Text(name)).With(amqpclient.CountReturns, fieldtable.Bool(false)),
	})
	if exception, ok := errors.AsType[*amqpclient.Exception](err); ok {
		return nil, fmt.Errorf("cannot open vhost %q: %s", vhost, exception.Text)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open an AMQP connection to %s: %w", c, err)
	}
	return conn, nil
}

// tunnel returns the socket and not the response's body, which has no deadlines for heartbeats. Nothing is left in that
// body's buffer, since in AMQP the client speaks first.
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
