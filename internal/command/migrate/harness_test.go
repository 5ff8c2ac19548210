package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func says(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%v does not say %q", got, part)
		}
	}
}

// A site is one vhost of a running broker.
type site struct {
	t                 *testing.T
	amqp, http, vhost string
	api               *nodeclient.API
	broker            *usagi.Broker
	config            usagi.Config
}

func start(t *testing.T, settings ...string) *site {
	conf := filepath.Join(t.TempDir(), "rabbitmq.conf")
	settings = append(settings, "password_hashing_module = rabbit_password_hashing_sha256")
	must(t, os.WriteFile(conf, []byte(strings.Join(settings, "\n")), 0o600))
	s := &site{t: t, vhost: "/", config: usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", ConfigFile: conf}}
	s.restart()
	t.Cleanup(func() { must(t, s.broker.Close()) })
	return s
}

func (s *site) restart() {
	if s.broker != nil {
		must(s.t, s.broker.Close())
	}
	var err error
	s.broker, err = usagi.Start(s.config)
	must(s.t, err)
	s.amqp, s.http = s.broker.AMQPURL(), s.broker.HTTPURL()
	s.api = reach(s.t, nodeclient.Target{DataDir: s.config.DataDir})
}

func reach(t *testing.T, target nodeclient.Target) *nodeclient.API {
	api, err := nodeclient.New(target)
	must(t, err)
	t.Cleanup(api.Close)
	return api
}

// pair returns a source and a new node. The source is a new vhost of RabbitMQ if USAGI_TEST_RABBITMQ_AMQP and
// USAGI_TEST_RABBITMQ_HTTP name one, whose login is guest.
func pair(t *testing.T, settings ...string) (from, to *site) {
	t.Parallel()
	from, to = &site{t: t, amqp: os.Getenv("USAGI_TEST_RABBITMQ_AMQP"), http: os.Getenv("USAGI_TEST_RABBITMQ_HTTP")}, start(t, settings...)
	if from.amqp == "" {
		from = start(t)
	} else {
		from.api = reach(t, nodeclient.Target{URL: from.http})
	}
	from.vhost = "a/b %" + rand.Text()
	to.vhost = from.vhost
	from.define(`{"vhosts": [{"name": "VHOST"}], "permissions": [{"vhost": "VHOST", "user": "guest", "configure": ".*", "write": ".*", "read": ".*"}]}`)
	t.Cleanup(func() { from.do(http.MethodDelete, "", "vhosts", from.vhost) })
	return from, to
}

func (s *site) do(method, body string, path ...string) {
	s.t.Helper()
	must(s.t, s.api.Do(context.Background(), nodeclient.Request{Method: method, Path: nodeclient.Path(path...), Body: []byte(body)}, nil))
}

func (s *site) define(text string) {
	s.t.Helper()
	s.do(http.MethodPost, strings.ReplaceAll(text, "VHOST", s.vhost), "definitions")
}

// declare takes the members of the queue's arguments.
func (s *site) declare(name, arguments string) {
	s.t.Helper()
	s.do(http.MethodPut, `{"durable": true, "arguments": {`+arguments+`}}`, "queues", s.vhost, name)
}

func (s *site) export() definitionSet {
	var export map[string]any
	must(s.t, s.api.Get(s.t.Context(), nodeclient.Path("definitions"), &export))
	return definitionsOf(export)
}

func (s *site) connect() *connection {
	s.t.Helper()
	source, err := newSource(Options{AMQP: s.amqp, HTTP: s.http})
	must(s.t, err)
	source.properties = nil // an application's returns count
	l, err := source.connect(s.t.Context(), s.vhost)
	must(s.t, err)
	s.t.Cleanup(source.close)
	must(s.t, l.openChannel())
	return l
}

func plain(key, body string) message.Portable {
	return message.Portable{Exchange: []byte{}, Key: []byte(key), Properties: []byte{0, 0}, Body: []byte(body)}
}

func numbered(key string, from, to int) (messages []message.Portable) {
	for i := from; i < to; i++ {
		messages = append(messages, plain(key, strconv.Itoa(i)))
	}
	return messages
}

func (s *site) publish(messages ...message.Portable) {
	s.t.Helper()
	conn := s.connect()
	_, err := amqpclient.Call[*amqpwire.ConfirmSelectOk](conn.Conn, &amqpwire.ConfirmSelect{})
	must(s.t, err)
	var frames []byte
	for _, m := range messages {
		frames = conn.AppendPublish(frames, &m, false)
	}
	must(s.t, conn.Write(frames))
	for tag := uint64(0); tag < uint64(len(messages)); {
		ack, err := amqpclient.Expect[*amqpwire.BasicAck](conn.Conn)
		must(s.t, err)
		tag = ack.DeliveryTag
	}
}

func (s *site) depth(name string) int {
	s.t.Helper()
	q := &queue{Queue: Queue{Name: name}}
	must(s.t, s.connect().count(q))
	equal(s.t, "why it cannot be counted", q.Reason, "")
	return q.Left
}

// drain empties a queue.
func (s *site) drain(name string) (messages []message.Portable) {
	s.t.Helper()
	l, last := s.connect(), uint64(0)
	must(s.t, l.get(name, s.depth(name), func(d *delivery) { messages, last = append(messages, d.Portable), d.Tag }))
	must(s.t, l.ack(last))
	must(s.t, l.CloseChannel())
	return messages
}

// followLog has a new consumer wait at the beginning of the stream "log".
func (s *site) followLog() (next func(n int) []message.Portable) {
	conn := s.connect()
	_, err := conn.subscribe("log", 60_000, fieldtable.Table{}.With(definitions.StreamOffset, fieldtable.Text("first")))
	must(s.t, err)
	return func(n int) (messages []message.Portable) {
		for range n {
			d, err := conn.receive(statisticsLag)
			must(s.t, err)
			must(s.t, takeOffset(d))
			messages = append(messages, d.Portable)
		}
		return messages
	}
}

func (s *site) options() Options {
	return Options{AMQP: s.amqp, HTTP: s.http, Vhosts: []string{s.vhost}, Batch: 10, Progress: func(Progress) {}, SaveDir: s.t.TempDir()}
}

// migrateFrom runs a migration that must not end early.
func (s *site) migrateFrom(from *site, adjust ...func(*Options)) *Report {
	s.t.Helper()
	o := from.options()
	for _, change := range adjust {
		change(&o)
	}
	report, err := Run(s.t.Context(), s.api, o)
	must(s.t, err)
	return report
}

func (r *Report) of(name string) Queue {
	for _, q := range r.Queues {
		if q.Name == name {
			return *q
		}
	}
	return Queue{}
}

func (r *Report) has(t *testing.T, name string, moved, left int, reason string) {
	t.Helper()
	if q := r.of(name); q.Name != name || q.Moved != moved || q.Left != left || !strings.Contains(q.Reason, reason) || reason == "" && q.Reason != "" {
		t.Errorf("got %+v, want %s with %d moved, %d left and %q", q, name, moved, left, reason)
	}
}
