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
	// settleTime is how long a shovel that stops waits for its last confirms, and partingTime how long for everything.
	settleTime  = time.Second
	partingTime = 2 * time.Second

	defaultTimeout = 10 * time.Second
)

// A link is a connection to one of a shovel's ends. Its runner's goroutine makes requests on it, until Listen is called.
type link struct {
	*amqpclient.Conn
	role   string
	uri    definitions.URI
	disarm func() bool
}

// connect tries each of an end's URIs in turn. Soon after the context ends, so does the link, whatever it waits for.
func (r *runner) connect(ctx context.Context, end definitions.End, role string) (*link, error) {
	var failures []string
	for _, uri := range end.URIs {
		l := &link{role: role, uri: uri}
		err := r.open(ctx, l)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.uris[end.Prefix+"uri"] = uri.String()
			return l, nil
		}
		failures = append(failures, l.blame(err).Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

func (r *runner) open(ctx context.Context, l *link) error {
	timeout := cmp.Or(l.uri.Timeout, defaultTimeout)
	opening, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err := r.dial(opening, l.uri)
	if err != nil {
		return err
	}
	l.Conn, err = amqpclient.Open(opening, socket, amqpclient.Options{
		Peer: "the broker", Vhost: l.uri.Vhost, User: l.uri.User, Password: l.uri.Password, Mechanisms: mechanisms(l.uri), Heartbeat: l.uri.Heartbeat,
		Properties: fieldtable.Table{}.With("version", fieldtable.Text(r.crew.options.Version)).With("connection_name", fieldtable.Text("Shovel "+r.shovel.Name)).
			With(amqpclient.CountReturns, fieldtable.Bool(false)).With(amqpclient.GrownProperties, fieldtable.Bool(true)),
	})
	if err != nil && opening.Err() != nil {
		return fmt.Errorf("no AMQP connection was open after %v", timeout)
	}
	if err == nil {
		l.disarm = context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, l.Abort) })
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

func (l *link) isUsagi() bool {
	_, says := l.Server.Get("usagi_version")
	return says
}

// blame says which end has failed, and how.
func (l *link) blame(err error) error {
	if exception, ok := errors.AsType[*amqpclient.Exception](err); ok {
		err = errors.New(exception.Text)
	}
	return fmt.Errorf("%s %s: %w", l.role, l.uri, err)
}

// close lets the other broker take in the last acks.
func (l *link) close() {
	l.disarm()
	l.Close(partingTime - settleTime)
}

// ask opens the channel first, if it must, since a refusal ends that.
func ask[Reply amqpwire.Method](l *link, request amqpwire.Method) (reply Reply, _ error) {
	if err := l.OpenChannel(); err != nil {
		return reply, err
	}
	return amqpclient.Call[Reply](l.Conn, request)
}

// refusedWith says whether an error is an exception with a code, and with some words in its text.
func refusedWith(err error, code amqpwire.Code, words string) bool {
	exception, ok := errors.AsType[*amqpclient.Exception](err)
	return ok && exception.Code == code && strings.Contains(exception.Text, words)
}

func (l *link) inspect(name string) (*amqpwire.QueueDeclareOk, error) {
	return ask[*amqpwire.QueueDeclareOk](l, &amqpwire.QueueDeclare{Queue: name, Passive: true})
}

// ensureQueue takes an end's queue as it is, or else declares it.
func (l *link) ensureQueue(end definitions.End) (q *amqpwire.QueueDeclareOk, created bool, err error) {
	q, err = l.inspect(end.Queue)
	if !refusedWith(err, amqpwire.NotFound, "") || end.Predeclared {
		return q, false, err
	}
	q, err = ask[*amqpwire.QueueDeclareOk](l, &amqpwire.QueueDeclare{Queue: end.Queue, Durable: true, Arguments: end.QueueArgs})
	return q, true, err
}
