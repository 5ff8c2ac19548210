package anynode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	anyPort   = "127.0.0.1:0"
	waitLimit = 30 * time.Second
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
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func fails(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func eventually[T any](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(10 * time.Millisecond) {
		if got := get(); reflect.DeepEqual(got, want) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%s: got %+v, want %+v", what, got, want)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(waitLimit):
		t.Fatal("nothing came")
	}
	return got
}

// A member is a node as one test sees it.
type member struct {
	*node.Node
	t           *testing.T
	name, vhost string
}

type trio [3]member

// startTrio returns once every shard has a voter on each node.
func startTrio(t *testing.T, adjustments ...func(*config.Config)) (nodes trio) {
	if testing.Short() {
		t.Skip("a cluster takes seconds to form")
	}
	var join []string
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		settings, err := config.Load(config.Machine{Getenv: func(string) string { return "" }}, config.Flags{
			DataDir: t.TempDir(), Listen: config.Addresses{config.AMQP: anyPort, config.API: anyPort}, Name: name,
			Cluster: config.ClusterFlags{Address: anyPort, Secret: "a secret for three nodes", Join: join},
		})
		must(t, err)
		for _, adjust := range adjustments {
			adjust(&settings)
		}
		n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: slog.New(slog.DiscardHandler), LoginBackends: []auth.Backend{visitors{}}})
		must(t, err)
		t.Cleanup(func() { must(t, n.Close()) })
		nodes[i], join = member{n, t, name, "%2F"}, []string{n.Broker().Cluster().Mesh().Addr()}
	}
	for _, n := range nodes {
		eventually(t, "the cluster has formed", func() bool {
			c := n.Broker().Cluster()
			for number := range c.Layout().Shards {
				if leader, _ := c.View().Leader(uint32(number)); len(leader.Voters) < len(nodes) {
					return false
				}
			}
			return len(c.Layout().Members) == len(nodes)
		}, true)
	}
	return nodes
}

// run runs a subtest in a vhost of its own.
func (nodes trio) run(name string, test func(*testing.T, trio)) {
	nodes[0].t.Run(name, func(t *testing.T) {
		for i := range nodes {
			nodes[i].t, nodes[i].vhost = t, name
		}
		nodes[0].do("PUT", "vhosts/VHOST", "{}", nil)
		test(t, nodes)
	})
}

func (m member) address(protocol *config.Protocol) string {
	address, _ := m.Addr(protocol)
	return address.String()
}

func (m member) dial(login string) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig(fmt.Sprintf("amqp://%s@%s/%s", login, m.address(config.AMQP), m.vhost),
		amqp.Config{Properties: amqp.Table{"connection_name": "client of " + m.name}})
	if err == nil {
		m.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

type channel struct {
	*amqp.Channel
	t    *testing.T
	conn *amqp.Connection
}

func (m member) connect() channel {
	m.t.Helper()
	conn, err := m.dial("guest:guest")
	must(m.t, err)
	ch, err := conn.Channel()
	must(m.t, err)
	must(m.t, ch.Confirm(false))
	return channel{ch, m.t, conn}
}

func (ch channel) declare(queue string, arguments amqp.Table) {
	ch.t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	must(ch.t, err)
}

// put publishes messages whose bodies count up from zero, and waits for their confirms.
func (ch channel) put(key string, n int) {
	ch.t.Helper()
	var last *amqp.DeferredConfirmation
	for i := range n {
		var err error
		last, err = ch.PublishWithDeferredConfirm("", key, true, false, amqp.Publishing{Body: fmt.Append(nil, i), DeliveryMode: amqp.Persistent})
		must(ch.t, err)
	}
	receive(ch.t, last.Done())
}

func (ch channel) consume(queue, tag string, autoAck bool) <-chan amqp.Delivery {
	ch.t.Helper()
	deliveries, err := ch.Consume(queue, tag, autoAck, false, false, false, nil)
	must(ch.t, err)
	return deliveries
}

// request calls the HTTP API. VHOST in the path stands for the test's.
func (m member) request(login, method, path, body string) *http.Response {
	m.t.Helper()
	address := fmt.Sprintf("http://%s@%s/api/%s", cmp.Or(login, "guest:guest"), m.address(config.API), strings.ReplaceAll(path, "VHOST", m.vhost))
	request, err := http.NewRequestWithContext(m.t.Context(), method, address, strings.NewReader(body))
	must(m.t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	must(m.t, err)
	return reply
}

func (m member) try(login, method, path, body string, into any) error {
	m.t.Helper()
	reply := m.request(login, method, path, body)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(m.t, err)
	switch {
	case reply.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s %s on %s: %d %s", method, path, m.name, reply.StatusCode, text)
	case into == nil:
		return nil
	}
	return json.Unmarshal(text, into)
}

func (m member) do(method, path, body string, into any) {
	m.t.Helper()
	must(m.t, m.try("", method, path, body, into))
}

func read[T any](m member, path string) (got T) {
	m.t.Helper()
	m.do("GET", path, "", &got)
	return got
}
