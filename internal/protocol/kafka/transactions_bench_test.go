package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkTransactions has franz-go produce records of 1 KiB to 8 partitions, as an idempotent producer and then in
// transactions that commit every 100 ms. It also times the smallest transaction.
func BenchmarkTransactions(b *testing.B) {
	const records, partitions = 2_000_000, 8
	value := []byte(randomValues(1, kib)[0])
	produce := func(b *testing.B, records int, every time.Duration, options ...kgo.Opt) {
		b.StopTimer()
		s := startOnDisk(b)
		s.topic("t", partitions)
		c := s.client(append(options, kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
		transactional := len(options) > 0
		b.StartTimer()
		for sent := 0; sent < records; {
			if transactional {
				must(s, c.BeginTransaction())
			}
			for began, first := time.Now(), sent; sent < records && (sent == first || !transactional || sent%64 > 0 && every > 0 || time.Since(began) < every); sent++ {
				c.Produce(s.ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) {
					if err != nil {
						b.Error(err)
					}
				})
			}
			must(s, c.Flush(s.ctx))
			if transactional {
				must(s, c.EndTransaction(s.ctx, kgo.TryCommit))
			}
		}
	}
	run := func(name, unit string, records int, every time.Duration, options ...kgo.Opt) {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				produce(b, records, every, options...)
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), unit)
		})
	}
	run("idempotent", "records/s", records, 0)
	run("every 100 ms", "records/s", records, 100*time.Millisecond, kgo.TransactionalID("id"))
	run("one record each", "transactions/s", 5000, 0, kgo.TransactionalID("id"))
}
