package kafka

import (
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// BenchmarkCompaction writes 10 million keys twice, each time in another order, and times the compaction that removes the first
// round. Meanwhile an AMQP publisher waits for one confirm after another. Memory is the whole process's.
func BenchmarkCompaction(b *testing.B) {
	for _, size := range []int{16, 100} {
		b.Run(fmt.Sprint(size, " bytes"), func(b *testing.B) {
			for range b.N {
				compactKeys(b, 10_000_000, size)
			}
		})
	}
}

func compactKeys(b *testing.B, keys, size int) {
	const inBatch = 500
	b.StopTimer()
	s := startOnDisk(b)
	s.compactedTopic("t", 1, "segment.ms", "86400000", "segment.bytes", "2000000000", "min.compaction.lag.ms", "86400000")
	value, scratch := []byte(randomValues(1, size)[0]), make([]byte, 0, 2*size+100)
	s.dialForLong().flood("t", 2*keys/inBatch, inBatch, func(i int) []byte {
		return encoded("t", batchOf(func(batch *kmsg.RecordBatch) {
			batch.NumRecords, batch.LastOffsetDelta = inBatch, inBatch-1
			for n := range inBatch {
				at := i*inBatch + n
				r := kmsg.Record{OffsetDelta: int32(n), Key: fmt.Appendf(nil, "customer-%08d", at*[]int{7919, 104729}[at/keys]%keys), Value: value}
				r.Length = int32(len(r.AppendTo(scratch)) - 1)
				batch.Records = r.AppendTo(batch.Records)
			}
		}))
	})
	q := s.broker.Catalog().Queue("/", "t-0")
	before, _ := s.broker.InspectNow(q)
	ch := s.channel()
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(s, err)
	debug.FreeOSMemory()
	b.StartTimer()
	_, err = s.admin().AlterTopicConfigs(s.ctx, []kadm.AlterConfig{{Name: "segment.ms", Value: new("1")}, {Name: "min.compaction.lag.ms", Value: new("0")}}, "t")
	must(s, err)
	self, err := procfs.Self()
	must(s, err)
	var waits []time.Duration
	var peak int
	for state := before; state.Bytes > before.Bytes*501/1000; time.Sleep(time.Millisecond) {
		began := time.Now()
		s.publish(ch, "", "q", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: value})
		waits = append(waits, time.Since(began))
		if len(waits)%32 == 0 {
			state, _ = s.broker.InspectNow(q)
			stat, _ := self.Stat()
			peak = max(peak, stat.ResidentMemory())
		}
	}
	b.StopTimer()
	slices.Sort(waits)
	b.ReportMetric(float64(before.Bytes)/1e6/b.Elapsed().Seconds(), "MB/s")
	b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
}
