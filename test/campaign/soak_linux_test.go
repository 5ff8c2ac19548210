package campaign

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var soak = flag.Duration("soak", 0, "run TestSoak for this long")

// A gauge is flat if its median in the last third of a soak is within a tenth, and its slack, of
// that in the middle third.
type gauge struct {
	name    string
	slack   float64
	read    func(metrics map[string]float64) float64
	samples []float64
}

func metric(name string, unit float64) func(map[string]float64) float64 {
	return func(metrics map[string]float64) float64 { return metrics[name] / unit }
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("needs -soak")
	}
	n := (&node{t: t, binary: build(t)}).start()
	n.fillTables()
	tr := startTraffic(n, everyFlow...)
	tr.startKafka()
	tr.startHTTP()
	tr.every(200*time.Millisecond, "churn", n.churn)
	paths := []string{"/api/overview", "/api/queues", "/api/connections", "/api/channels", "/api/bindings", "/api/usagi/topics", "/metrics/per-object"}
	tr.every(300*time.Millisecond, "polling", func(turn int) error {
		_, err := n.get(paths[turn%len(paths)])
		return err
	})
	tr.every(*soak/15, "backup", func(int) error { return n.command("backup", filepath.Join(n.dir, "backup")) })

	gauges := []*gauge{
		{name: "resident MiB", read: metric("process_resident_memory_bytes", mib)},
		{name: "heap MiB", read: metric("go_memstats_heap_alloc_bytes", mib)},
		{name: "disk MiB", slack: 16, read: func(map[string]float64) float64 { return n.disk() }},
		{name: "goroutines", read: metric("go_goroutines", 1)},
		{name: "descriptors", read: metric("process_open_fds", 1)},
	}
	const samples = 900
	ticks := time.Tick(*soak / samples)
	for i := 1; i <= samples && !t.Failed(); i++ {
		<-ticks
		metrics, line := n.metrics(), ""
		for _, g := range gauges {
			g.samples = append(g.samples, g.read(metrics))
			line += fmt.Sprintf(", %s %.0f", g.name, median(g.samples[max(0, i-30):]))
		}
		if i%30 == 0 {
			t.Logf("after %v: CPU %.0f s%s", *soak*time.Duration(i)/samples, metrics["process_cpu_seconds_total"], line)
		}
	}
	tr.finish()
	tr.checkOtherDrops()
	n.stop()
	if t.Failed() {
		return
	}
	for _, g := range gauges {
		middle, last := median(g.samples[samples/3:2*samples/3]), median(g.samples[2*samples/3:])
		t.Logf("%s: %.0f, then %.0f; at most %.0f", g.name, middle, last, slices.Max(g.samples))
		if middle == 0 || last > 1.1*middle+g.slack {
			t.Errorf("%s is not flat", g.name)
		}
	}
}

// fillTables brings the node's memory of 10,000 past publishers and 20,000 places with drops to its bound. The
// churn would take over an hour for that, and meanwhile look like a leak.
func (n *node) fillTables() {
	for turn := range 10_000 {
		conn, err := n.dial()
		must(n.t, err)
		ch, err := conn.Channel()
		must(n.t, err)
		for _, name := range []string{fmt.Sprint("early.", turn), fmt.Sprint("first.", turn)} {
			must(n.t, errors.Join(ch.ExchangeDeclare(name, "topic", false, false, false, true, nil),
				ch.Publish(name, "nowhere."+name, false, false, amqp.Publishing{}), ch.ExchangeDelete(name, false, true)))
		}
		must(n.t, conn.Close())
	}
}

// churn is the life of a client that makes all that it uses, under names that never come again.
// Every third goes without a word.
func (n *node) churn(turn int) error {
	conn, err := n.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	name := fmt.Sprint("churn.", turn)
	durable, abrupt := turn%2 == 0, turn%3 == 0
	_, err = ch.QueueDeclare(name, durable, false, !durable && abrupt, false, amqp.Table{"x-expires": 20_000})
	err = errors.Join(err, ch.ExchangeDeclare(name, "topic", durable, true, false, false, nil),
		ch.QueueBind(name, name+".#", name, false, nil), ch.QueueBind(name, name+".*", "amq.topic", false, nil))
	for _, key := range []string{name + ".a", name + ".b", "nowhere." + name} {
		err = errors.Join(err, ch.Publish(name, key, false, false, amqp.Publishing{Body: body(turn, 1024), DeliveryMode: amqp.Persistent}))
	}
	_, got, failure := ch.Get(name, false)
	err = errors.Join(err, failure)
	if err != nil || !got {
		return errors.Join(err, errors.New("a new queue gave no message"))
	}
	if abrupt {
		_ = conn.CloseDeadline(time.Now()) // which fails to say goodbye
		return nil
	}
	_, err = ch.QueueDelete(name, false, false, false)
	return err
}
