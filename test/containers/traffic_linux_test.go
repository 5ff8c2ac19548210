package containers

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ledgers are enough queues to lie in every shard. Each gets every message.
var ledgers = []string{"a", "b", "c", "d", "e", "f"}

// traffic is some publishers that go on through whichever node they can reach.
type traffic struct {
	t         *testing.T
	addresses func() []string // as URLs
	config    amqp.Config

	sent, confirms atomic.Int64
	confirmed      sync.Map
	stop           func()
}

func login(user, password string) amqp.Config {
	return amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Dial: amqp.DefaultDial(5 * time.Second)}
}

func startTraffic(t *testing.T, config amqp.Config, addresses func() []string) *traffic {
	tr := &traffic{t: t, addresses: addresses, config: config}
	conn, ch := tr.awaitChannel()
	defer conn.Close()
	for _, queue := range ledgers {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		must(t, err)
		must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	var publishers sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	for range 3 {
		publishers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				tr.publish(ctx)
			}
		})
	}
	tr.stop = func() {
		cancel()
		publishers.Wait()
	}
	tr.goesOn("at the start")
	return tr
}

// channel returns nil if the node that it picks does not serve.
func (tr *traffic) channel() (*amqp.Connection, *amqp.Channel) {
	addresses := tr.addresses()
	if len(addresses) == 0 {
		return nil, nil
	}
	conn, err := amqp.DialConfig(addresses[rand.N(len(addresses))], tr.config)
	if err != nil {
		return nil, nil
	}
	ch, err := conn.Channel()
	if err != nil || ch.Confirm(false) != nil {
		conn.Close()
		return nil, nil
	}
	return conn, ch
}

func (tr *traffic) awaitChannel() (conn *amqp.Connection, ch *amqp.Channel) {
	tr.t.Helper()
	await(tr.t, "a node lets the user in", func() bool {
		conn, ch = tr.channel()
		return conn != nil
	})
	return conn, ch
}

// publish goes on for as long as one connection lasts.
func (tr *traffic) publish(ctx context.Context) {
	conn, ch := tr.channel()
	if conn == nil {
		return
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }()
	for ; ; time.Sleep(20 * time.Millisecond) { // which leaves the machine to other tests
		body := strconv.FormatInt(tr.sent.Add(1), 10)
		confirm, err := ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
		if err != nil {
			return
		}
		if acked, _ := confirm.WaitContext(ctx); !acked || ctx.Err() != nil {
			return
		}
		tr.confirmed.Store(body, true)
		tr.confirms.Add(1)
	}
}

func (tr *traffic) goesOn(when string) {
	tr.t.Helper()
	before := tr.confirms.Load()
	await(tr.t, "publishes are confirmed "+when, func() bool { return tr.confirms.Load() > before+20 })
	tr.t.Log(time.Now().Format(time.TimeOnly), before, "confirmed", when)
}

// audit ends the traffic, and looks for every confirmed message in every ledger.
func (tr *traffic) audit() {
	t := tr.t
	t.Helper()
	tr.stop()
	conn, ch := tr.awaitChannel()
	defer conn.Close()
	for _, queue := range ledgers {
		missing := map[any]bool{}
		for body := range tr.confirmed.Range {
			missing[body] = true
		}
		deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
		must(t, err)
		for timeout := time.After(patience); len(missing) > 0; {
			select {
			case d := <-deliveries:
				delete(missing, string(d.Body))
			case <-timeout:
				t.Fatalf("queue %s lacks %d of %d confirmed messages", queue, len(missing), tr.confirms.Load())
			}
		}
	}
}
