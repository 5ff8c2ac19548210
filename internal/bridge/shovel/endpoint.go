package shovel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	// lastConfirmsTimeout is how long a stopping shovel waits for its last confirms, and stopTimeout how long in all.
	lastConfirmsTimeout = time.Second
	stopTimeout         = 2 * time.Second

	defaultTimeout = 10 * time.Second
)

// An endpoint is a connection to a shovel's source or destination. The runner's goroutine makes requests on it, until
// Listen is called.
type endpoint struct {
	*amqpclient.Conn
	role         string
	uri          definitions.URI
	stopWatching func() bool
}

// connect tries each of an end's URIs in turn. The connection is aborted stopTimeout after ctx ends.
func (r *runner) connect(ctx context.Context, end definitions.End, role string) (*endpoint, error) {
	var failures []string
	for _, uri := range end.URIs {
		ep := &endpoint{role: role, uri: uri}
		err := r.open(ctx, ep)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.uris[end.Prefix+"uri"] = uri.String()
			return ep, nil
		}
		failures = append(failures, ep.wrap(err).Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

func (r *runner) open(ctx context.Context, ep *endpoint) error {
	timeout := cmp.Or(ep.uri.Timeout, defaultTimeout)
	opening, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err := r.dial(opening, ep.uri)
	if err != nil {
		return err
	}
	ep.Conn, err = amqpclient.Open(opening, socket, amqpclient.Options{
		Peer: "the broker", Vhost: ep.uri.Vhost, User: ep.uri.User, Password: ep.uri.Password, Mechanisms: mechanisms(ep.uri), Heartbeat: ep.uri.Heartbeat,
		Properties: fieldtable.Table{}.With("version", fieldtable.Text(r.supervisor.options.Version)).With("connection_name", fieldtable.Text("Shovel "+r.shovel.Name)).
			With(amqpclient.CountReturns, fieldtable.Bool(false)).With(amqpclient.GrownProperties, fieldtable.Bool(true)),
	})
	if err != nil && opening.Err() != nil {
		return fmt.Errorf("no AMQP connection was open after %v", timeout)
	}
	if err == nil {
		ep.stopWatching = context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, ep.Abort) })
	}
	return err
}

func mechanisms(uri definitions.URI) (names []string) {
	if uri.Local() {
		return []string{"EXTERNAL"}
	}
	for _, name := range uri.Mechanisms {
		names = append(names, strings.ToUpper(name))
	}
	return names
}

func (ep *endpoint) isUsagi() bool {
	_, says := ep.Server.Get("usagi_version")
	return says
}

// wrap adds to an error which endpoint has failed.
func (ep *endpoint) wrap(err error) error {
	if exception, ok := errors.AsType[*amqpclient.Exception](err); ok {
		err = errors.New(exception.Text)
	}
	return fmt.Errorf("%s %s: %w", ep.role, ep.uri, err)
}

// close lets the other broker take in the last acks.
func (ep *endpoint) close() {
	ep.stopWatching()
	ep.Close(stopTimeout - lastConfirmsTimeout)
}

// call makes a request. It opens the channel first if need be, since a refusal closes it.
func call[Reply amqpwire.Method](ep *endpoint, request amqpwire.Method) (reply Reply, _ error) {
	if err := ep.OpenChannel(); err != nil {
		return reply, err
	}
	return amqpclient.Call[Reply](ep.Conn, request)
}

// refusedWith says whether an error is an exception with a code, and with some words in its text.
func refusedWith(err error, code amqpwire.Code, words string) bool {
	exception, ok := errors.AsType[*amqpclient.Exception](err)
	return ok && exception.Code == code && strings.Contains(exception.Text, words)
}

func (ep *endpoint) inspect(name string) (*amqpwire.QueueDeclareOk, error) {
	return call[*amqpwire.QueueDeclareOk](ep, &amqpwire.QueueDeclare{Queue: name, Passive: true})
}

// ensureQueue uses an end's queue as it is, or declares it if it is missing.
func (ep *endpoint) ensureQueue(end definitions.End) (q *amqpwire.QueueDeclareOk, created bool, err error) {
	q, err = ep.inspect(end.Queue)
	if !refusedWith(err, amqpwire.NotFound, "") || end.Predeclared {
		return q, false, err
	}
	q, err = call[*amqpwire.QueueDeclareOk](ep, &amqpwire.QueueDeclare{Queue: end.Queue, Durable: true, Arguments: end.QueueArgs})
	return q, true, err
}
