package bench

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkKafkaTail reports the broker's processor time for a record that five readers wait for, each of which reads all
// of a topic's partitions. The records come one at a time, so each costs a sync and five fetches.
func BenchmarkKafkaTail(b *testing.B) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	usagi, address := buildOwn(b), free.Addr().String()
	free.Close()
	usagi.broker.start += " --kafka " + address
	for _, readers := range []struct {
		name    string
		options []kgo.Opt
	}{{"sessions", nil}, {"sessionless", []kgo.Opt{kgo.DisableFetchSessions()}}} {
		for _, partitions := range []int32{10, 100, 1000} {
			b.Run(fmt.Sprint(readers.name, "/partitions=", partitions), func(b *testing.B) {
				used, _ := usagi.measure(b, func(run *scenarioRun) (float64, error) {
					return run.readAtTail(b.Context(), address, partitions, readers.options)
				})
				b.ReportMetric(used, "ms/record")
			})
		}
	}
}

func (run *scenarioRun) readAtTail(ctx context.Context, address string, partitions int32, options []kgo.Opt) (milliseconds float64, _ error) {
	const readers, warmUp, records = 5, 100, 3000
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	producer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	if _, err := kadm.NewClient(producer).CreateTopic(ctx, partitions, 1, nil, "t"); err != nil {
		return 0, err
	}
	arrivals := make(chan kgo.Fetches, readers)
	for range readers {
		reader, err := kgo.NewClient(append(options, kgo.SeedBrokers(address), kgo.ConsumeTopics("t"))...)
		if err != nil {
			return 0, err
		}
		reading.Go(func() {
			defer reader.Close()
			for ctx.Err() == nil {
				select {
				case arrivals <- reader.PollFetches(ctx):
				case <-ctx.Done():
				}
			}
		})
	}
	pass := func(from, to int32) error {
		for n := from; n < to; n++ {
			sent := &kgo.Record{Topic: "t", Partition: n % partitions, Value: []byte(strconv.Itoa(int(n)))}
			if err := producer.ProduceSync(ctx, sent).FirstErr(); err != nil {
				return err
			}
			for range readers {
				select {
				case fetches := <-arrivals:
					if got := fetches.Records(); len(got) != 1 || string(got[0].Value) != string(sent.Value) {
						return fmt.Errorf("a reader got %d records and the errors %v, and not record %d", len(got), fetches.Errors(), n)
					}
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
		return nil
	}
	if err := pass(0, warmUp); err != nil {
		return 0, err
	}
	used, err := run.processorTimeDuring(func() error { return pass(warmUp, warmUp+records) })
	return used.Seconds() * 1000 / records, err
}
