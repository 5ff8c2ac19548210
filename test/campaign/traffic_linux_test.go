package campaign

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A flow is a publisher to a fanout exchange of its own, and a consumer for each queue behind that.
type flow struct {
	name        string
	burst, size int // messages in each tenth of a second, and the bytes of each
	queues      int
	arguments   amqp.Table
	transient   bool
	transacted  bool
	unordered   bool
	// dies has them read as dead letters, from a second queue.
	dies bool
	// shovelled has them read from a second queue, to which a shovel moves them.
	shovelled bool
	// worked has them read from a second queue, to which a worker moves them in transactions.
	worked bool
	// drops is the cause for which its queue is asked to drop some, if any.
	drops string
	// poisoned has every fourth rejected whenever it comes.
	poisoned bool
	// retried has every fourth sent back once.
	retried bool
	// twice has each published twice.
	twice bool
	dress func(number int, m *amqp.Publishing)
}

var plainFlow = flow{name: "durable", burst: 20, size: 1024}

var everyFlow = []flow{
	plainFlow,
	{name: "large", burst: 1, size: 40 << 10, arguments: amqp.Table{"x-queue-type": "quorum"}},
	{name: "transient", burst: 20, size: 256, transient: true},
	{name: "fanout", burst: 4, size: 2048, queues: 5},
	{name: "transactions", burst: 5, size: 512, queues: 2, transacted: true},
	{name: "expiring", burst: 5, size: 4096, dies: true, arguments: amqp.Table{"x-message-ttl": 10_000}},
	{name: "shovelled", burst: 5, size: 1024, shovelled: true},
	{name: "delayed", burst: 5, size: 4096, unordered: true, dress: func(number int, m *amqp.Publishing) {
		m.Headers = amqp.Table{"x-deliver-after": number * 7919 % 20_000}
	}},
	{name: "retried", burst: 4, size: 512, unordered: true, retried: true, arguments: amqp.Table{"x-delayed-retry-min": 2000}},
	{name: "priorities", burst: 5, size: 256, unordered: true, arguments: amqp.Table{"x-max-priority": 9}, dress: func(number int, m *amqp.Publishing) {
		m.Priority = uint8(number % 10)
	}},
	{name: "repeats", burst: 2, size: 256, twice: true, drops: "duplicate", arguments: amqp.Table{"x-message-deduplication": true, "x-cache-size": 1000},
		dress: func(number int, m *amqp.Publishing) {
			m.Headers = amqp.Table{"x-deduplication-header": strconv.Itoa(number)}
		}},
	{name: "worked", burst: 2, size: 256, worked: true, arguments: amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0}},
	{name: "parked", burst: 1, size: 32, unordered: true, poisoned: true, arguments: amqp.Table{"x-queue-type": "quorum"}},
	{name: "limited", burst: 1, size: 256, unordered: true, poisoned: true, drops: "delivery_limit", arguments: amqp.Table{"x-delivery-limit": 2}},
	{name: "stream by size", burst: 10, size: 2048, arguments: amqp.Table{"x-queue-type": "stream", "x-max-length-bytes": 16 * mib}},
	{name: "stream by age", burst: 5, size: 1024, arguments: amqp.Table{"x-queue-type": "stream", "x-max-age": "2m"}},
}

// Traffic is the clients of a node that behave well. Any error of theirs fails the test.
type traffic struct {
	t                    *testing.T
	node                 *node
	sending, reading     context.Context
	endSends, endReading context.CancelFunc
	senders, readers     sync.WaitGroup
	tallies              []*tally
}

func startTraffic(n *node, flows ...flow) *traffic {
	tr := &traffic{t: n.t, node: n}
	tr.reading, tr.endReading = context.WithCancel(n.t.Context())
	tr.sending, tr.endSends = context.WithCancel(tr.reading)
	for _, f := range flows {
		tr.start(f)
	}
	return tr
}

func (tr *traffic) report(name string, err error) {
	if err != nil && tr.reading.Err() == nil {
		tr.t.Errorf("%s: %v", name, err)
	}
}

// every repeats a step until the traffic finishes, or it fails.
func (tr *traffic) every(interval time.Duration, name string, step func(turn int) error) {
	tr.senders.Go(func() {
		ticks := time.Tick(interval)
		for turn := 0; ; turn++ {
			select {
			case <-ticks:
			case <-tr.sending.Done():
				return
			}
			if err := step(turn); err != nil {
				tr.report(name, err)
				return
			}
		}
	})
}

func (tr *traffic) start(f flow) {
	t, ch := tr.t, tr.node.channel()
	must(t, ch.ExchangeDeclare(f.name, "fanout", true, false, false, false, nil))
	var tallies []*tally
	for i := range cmp.Or(f.queues, 1) {
		queue := fmt.Sprint(f.name, " ", i)
		source, arguments := queue, f.arguments
		if f.dies {
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			must(t, err)
			source, arguments = queue+" waits", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
			maps.Copy(arguments, f.arguments)
		}
		if f.shovelled {
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			must(t, err)
			source = queue + " waits"
			ends := map[string]string{"src-uri": "amqp://", "src-queue": source, "dest-uri": "amqp://guest:guest@" + tr.node.amqp, "dest-queue": queue}
			must(t, tr.node.call("PUT", "/api/parameters/shovel/%2F/"+f.name, object{"value": ends}, nil))
		}
		if f.worked {
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			must(t, err)
			source = queue + " waits"
		}
		_, err := ch.QueueDeclare(source, !f.transient, false, false, false, arguments)
		must(t, errors.Join(err, ch.QueueBind(source, "", f.name, false, nil)))
		tallies = append(tallies, &tally{name: queue, size: f.size, ordered: !f.unordered, source: source, flow: f})
		if f.worked {
			tr.work(source, queue)
		}
		tr.consume(f, tallies[i])
	}
	tr.tallies = append(tr.tallies, tallies...)
	if f.transacted {
		must(t, ch.Tx())
	} else {
		must(t, ch.Confirm(false))
	}
	tr.every(100*time.Millisecond, f.name, func(turn int) error {
		began := time.Now()
		if err := f.send(ch, turn*f.burst); err != nil {
			return err
		}
		for _, a := range tallies {
			a.confirm(f.burst, time.Since(began))
		}
		return nil
	})
}

// send returns once a burst is confirmed.
func (f flow) send(ch *amqp.Channel, first int) error {
	var confirms []*amqp.DeferredConfirmation
	for number := first; number < first+f.burst; number++ {
		m := amqp.Publishing{Body: body(number, f.size), DeliveryMode: amqp.Persistent}
		if f.transient {
			m.DeliveryMode = amqp.Transient
		}
		if f.dress != nil {
			f.dress(number, &m)
		}
		for again := true; again; again = f.twice && len(confirms)%2 == 1 {
			confirm, err := ch.PublishWithDeferredConfirm(f.name, "", false, false, m)
			if err != nil {
				return err
			}
			confirms = append(confirms, confirm)
		}
	}
	if f.transacted {
		return ch.TxCommit()
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errors.New("a message was not confirmed")
		}
	}
	return nil
}

func (tr *traffic) consume(f flow, a *tally) {
	tr.read(tr.node.channel(), a.name, func(d amqp.Delivery) error {
		switch fourth := binary.BigEndian.Uint64(d.Body)%4 == 0; {
		case fourth && f.poisoned:
			return d.Reject(true)
		case fourth && f.retried && !d.Redelivered:
			return d.Nack(false, true)
		}
		return errors.Join(a.receive(d.Body), d.Ack(false))
	})
}

func (tr *traffic) work(from, to string) {
	ch := tr.node.channel()
	must(tr.t, ch.Tx())
	tr.read(ch, from, func(d amqp.Delivery) error {
		return errors.Join(ch.Publish("", to, false, false, amqp.Publishing{Body: d.Body, DeliveryMode: amqp.Persistent}), d.Ack(false), ch.TxCommit())
	})
}

func (tr *traffic) read(ch *amqp.Channel, queue string, take func(amqp.Delivery) error) {
	must(tr.t, ch.Qos(100, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(tr.t, err)
	tr.readers.Go(func() {
		var err error
		for err == nil {
			select {
			case d, open := <-deliveries:
				err = amqp.ErrClosed
				if open {
					err = take(d)
				}
			case <-tr.reading.Done():
				return
			}
		}
		tr.report(queue, err)
	})
}

// startKafka adds a producer, and a group whose one member is replaced every 20 seconds.
func (tr *traffic) startKafka() {
	const topic, burst = "events", 10
	a := &tally{name: "Kafka", size: 1024, repeats: true}
	tr.tallies = append(tr.tallies, a)
	producer, err := kgo.NewClient(kgo.SeedBrokers(tr.node.kafka), kgo.DefaultProduceTopic(topic))
	must(tr.t, err)
	tr.t.Cleanup(producer.Close)
	_, err = kadm.NewClient(producer).CreateTopic(tr.reading, 4, 1, map[string]*string{"retention.bytes": new(strconv.Itoa(2 * mib))}, topic)
	must(tr.t, err)
	tr.every(100*time.Millisecond, "the producer", func(turn int) error {
		var records []*kgo.Record
		for i := range burst {
			records = append(records, &kgo.Record{Key: []byte{byte(i)}, Value: body(turn*burst+i, a.size)})
		}
		began := time.Now()
		if err := producer.ProduceSync(tr.reading, records...).FirstErr(); err != nil {
			return err
		}
		a.confirm(burst, time.Since(began))
		return nil
	})
	member := func() error {
		c, err := kgo.NewClient(kgo.SeedBrokers(tr.node.kafka), kgo.ConsumerGroup("readers"), kgo.ConsumeTopics(topic))
		if err != nil {
			return err
		}
		defer c.Close()
		term, cancel := context.WithTimeout(tr.reading, 20*time.Second)
		defer cancel()
		for err == nil && term.Err() == nil {
			c.PollFetches(term).EachRecord(func(r *kgo.Record) { err = errors.Join(err, a.receive(r.Value)) })
		}
		return errors.Join(err, c.CommitUncommittedOffsets(tr.reading))
	}
	tr.readers.Go(func() {
		var err error
		for err == nil && tr.reading.Err() == nil {
			err = member()
		}
		tr.report("the group", err)
	})
}

// startHTTP adds a client that publishes and gets through the API.
func (tr *traffic) startHTTP() {
	a := &tally{name: "HTTP", size: 512, ordered: true}
	tr.tallies = append(tr.tallies, a)
	must(tr.t, tr.node.call("PUT", "/api/queues/%2F/web", object{"durable": true}, nil))
	tr.every(200*time.Millisecond, a.name, func(turn int) error {
		began := time.Now()
		m := object{"routing_key": "web", "properties": object{"delivery_mode": 2}, "payload": body(turn, a.size), "payload_encoding": "base64"}
		if err := tr.node.call("POST", "/api/exchanges/%2F/amq.default/publish", m, nil); err != nil {
			return err
		}
		a.confirm(1, time.Since(began))
		var got []struct{ Payload []byte }
		err := tr.node.call("POST", "/api/queues/%2F/web/get", object{"count": 2, "encoding": "base64", "ackmode": "ack_requeue_false"}, &got)
		for _, m := range got {
			err = errors.Join(err, a.receive(m.Payload))
		}
		return err
	})
}

// finish stops the publishers, and waits until every message that was confirmed is accounted for.
func (tr *traffic) finish() {
	tr.t.Helper()
	tr.endSends()
	stopped := make(chan struct{})
	go func() { tr.senders.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(waitLimit):
		tr.t.Fatalf("a publisher still waits after %v", waitLimit)
	}
	var total int
	for _, a := range tr.tallies {
		tr.account(a)
		confirmed, _, _ := a.progress()
		total += confirmed
		if confirmed == 0 {
			tr.t.Errorf("nothing was confirmed for %s", a.name)
		}
	}
	tr.endReading()
	tr.readers.Wait()
	tr.t.Logf("%d confirmed messages are all accounted for", total)
}
