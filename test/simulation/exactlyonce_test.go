package simulation

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
)

func (w *world) brokers() (running []*broker.Broker) {
	for _, m := range w.all() {
		if s := m.server(); s != nil {
			running = append(running, s.broker)
		}
	}
	return running
}

// startKafkaTransactions starts producers that go to whichever nodes take themselves for the coordinator and the leaders.
func (tr *traffic) startKafkaTransactions(producers int, pace time.Duration) {
	b := tr.up()[0].broker()
	tr.must(defining(b, func() error { return tr.kafka.CreateTopics(b) }))
	for n := range producers {
		producer := tr.kafka.Producer(fmt.Sprint("producer ", n), uint64(tr.intN(1<<30)))
		tr.clients.Go(func() {
			for !tr.over.Load() {
				if producer.Transact(tr.brokers, func() { time.Sleep(tr.upTo(pace)) }) != nil { // the checker judges what came of it
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
}

func (tr *traffic) checkKafkaTransactions() {
	answered := tr.kafka.Answered()
	if err := tr.kafka.Check(tr.brokers, answered); err != nil {
		tr.t.Error(err)
	}
	tr.note("%d of Kafka's transactions were committed", len(answered))
}
