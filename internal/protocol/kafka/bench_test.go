package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// These use the real disk under $TMPDIR, several gigabytes of it. The clients share the process.

const kib = 1 << 10

func startOnDisk(b *testing.B) *testNode {
	s := startOn(b, vfs.OS, b.TempDir(), broker.Sizes{})
	s.ctx = b.Context()
	return s
}

func (s *testNode) dialForLong() rawClient {
	l := s.dial()
	must(s, l.SetDeadline(time.Time{}))
	return l
}

// flood produces n batches of size records with acks=all, five at a time as clients do.
func (l rawClient) flood(topic string, n, size int, request func(i int) []byte) {
	const inFlight = 5
	for i := range n + inFlight {
		if i >= inFlight {
			if offset, err := outcomeOf(l.receive(produceRequest(topic, 0, nil).ResponseKind())); err != nil || offset%int64(size) != 0 {
				l.Fatal(offset, err)
			}
		}
		if i < n {
			_, err := l.Write(request(i))
			must(l, err)
		}
	}
}

func encoded(topic string, records []byte) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, produceRequest(topic, 0, records), 0)
}

// drain fetches partition 0 up to an offset, and checks each batch's offset and checksum.
func (l rawClient) drain(ctx context.Context, topic string, end int64) {
	var frame []byte
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	for next := int64(0); next < end && ctx.Err() == nil; {
		r := fetchRequest(topic, next)
		r.MaxWaitMillis, r.MinBytes = 500, 1
		l.send(r)
		var size [4]byte
		_, err := io.ReadFull(l.Conn, size[:])
		must(l, err)
		frame = slices.Grow(frame[:0], 2<<20)[:binary.BigEndian.Uint32(size[:])]
		_, err = io.ReadFull(l.Conn, frame)
		must(l, err)
		response := r.ResponseKind().(*kmsg.FetchResponse)
		must(l, response.ReadFrom(frame[5:]))
		for rest := response.Topics[0].Partitions[0].RecordBatches; len(rest) > 0; {
			var batch kmsg.RecordBatch
			must(l, batch.ReadFrom(rest))
			if batch.FirstOffset != next || uint32(batch.CRC) != crc32.Checksum(rest[21:12+batch.Length], castagnoli) {
				l.Fatalf("a batch at %d is wrong, or came when %d was due", batch.FirstOffset, next)
			}
			next, rest = next+int64(batch.NumRecords), rest[12+batch.Length:]
		}
	}
}

func randomValues(n, size int) (values []string) {
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, size)
	for range n {
		_, _ = random.Read(value)
		values = append(values, string(value))
	}
	return values
}

// BenchmarkRecords moves 3 million records of 1 KiB, in batches of 1,000, beside what the disk can do
// with nothing else: overwrite a file, or append to one, a batch at a time, and sync each; or read one.
// The first fetch finds the records on the disk only, and the next in the kernel's cache.
func BenchmarkRecords(b *testing.B) {
	const batches, size = 3000, 1000
	values := randomValues(size, kib)
	request := encoded("t", batchOf(nil, values...))
	timed := func(name string, prepare func(s *testNode) (run func())) {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				s := startOnDisk(b)
				s.topic("t", 1)
				run := prepare(s)
				b.StartTimer()
				run()
			}
			b.ReportMetric(float64(b.N)*batches*size/b.Elapsed().Seconds(), "records/s")
		})
	}
	produce := func(s *testNode) { s.dialForLong().flood("t", batches, size, func(int) []byte { return request }) }
	fetch := func(s *testNode) { s.dialForLong().drain(s.ctx, "t", batches*size) }

	// disk writes the batches in turn to so many places of a file, of which some are there already.
	disk := func(slots, prewritten int) func(*testNode) func() {
		return func(s *testNode) func() {
			file, err := vfs.OS.Create(filepath.Join(s.TempDir(), "file"))
			must(s, err)
			s.Cleanup(func() { file.Close() })
			write := func(n int) {
				for i := range n {
					_, err := file.WriteAt(request[:size*kib], int64(i%slots)*size*kib)
					must(s, err)
					must(s, file.Sync())
				}
			}
			write(prewritten)
			return func() { write(batches) }
		}
	}

	timed("disk overwriting", disk(64, 64))
	timed("disk appending", disk(batches, 0))
	timed("disk reading", func(s *testNode) func() {
		path := filepath.Join(s.TempDir(), "file")
		file, err := vfs.OS.CreateDirect(path) // as packs are written, so that the kernel has none of it
		must(s, err)
		w, batch := vfs.NewDirectWriter(file), slices.Clone(request[:size*kib])
		for range batches {
			_, _ = w.Write(batch) // it keeps its first error
		}
		must(s, errors.Join(w.Flush(), file.Close()))
		file, err = vfs.OS.Open(path)
		must(s, err)
		s.Cleanup(func() { file.Close() })
		return func() {
			for i := range int64(batches) {
				_, err := file.ReadAt(batch, i*size*kib)
				must(s, err)
			}
		}
	})
	timed("produce", func(s *testNode) func() { return func() { produce(s) } })
	timed("fetch", func(s *testNode) func() {
		produce(s)
		return func() { fetch(s) }
	})
	timed("fetch again", func(s *testNode) func() {
		produce(s)
		fetch(s)
		return func() { fetch(s) }
	})
	timed("both at once", func(s *testNode) func() {
		return func() {
			var both sync.WaitGroup
			both.Go(func() { fetch(s) })
			produce(s)
			both.Wait()
		}
	})
	timed("both through franz-go", func(s *testNode) func() {
		c := s.client(kgo.DefaultProduceTopic("t"), kgo.ConsumeTopics("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
		value := []byte(values[0])
		return func() {
			go func() {
				for range batches * size {
					c.Produce(s.ctx, kgo.SliceRecord(value), nil)
				}
			}()
			for got := 0; got < batches*size; {
				fetches := c.PollFetches(s.ctx)
				must(s, fetches.Err())
				got += fetches.NumRecords()
			}
		}
	})
}

func heapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkMemory returns the live heap as a partition grows by batches that each fill a piece. It restarts
// first, so that whatever waited for a flush is not counted.
func BenchmarkMemory(b *testing.B) {
	const size, piecesPerGiB = 250, 4096
	s := startOnDisk(b)
	s.topic("t", 1)
	request, had, heap := encoded("t", batchOf(nil, randomValues(size, kib)...)), 0, map[int]float64{}
	for _, gib := range []int{0, 1, 8} {
		s.dialForLong().flood("t", (gib-had)*piecesPerGiB, size, func(int) []byte { return request })
		s.restart()
		had, heap[gib] = gib, heapMiB()
		b.ReportMetric(heap[gib], fmt.Sprintf("heap-MiB-at-%dGiB", gib))
	}
	b.ReportMetric((heap[8]-heap[1])*(1<<20)/(7*piecesPerGiB), "B/piece")
}

// BenchmarkHundredMillion finds an offset, or a time, among so many records of 16 B in one partition.
func BenchmarkHundredMillion(b *testing.B) {
	const batches, size = 100_000, 1000
	s := startOnDisk(b)
	s.topic("t", 1)
	records := batchOf(nil, randomValues(size, 16)...)[61:]
	s.dialForLong().flood("t", batches, size, func(i int) []byte {
		return encoded("t", batchOf(func(batch *kmsg.RecordBatch) {
			batch.NumRecords, batch.LastOffsetDelta, batch.Records = size, size-1, records
			batch.FirstTimestamp = 10 * int64(i) * size // so that a record's time is ten times its offset
		}))
	})
	s.restart()
	heap, l := heapMiB(), s.dialForLong()
	for name, find := range map[string]func(offset int64) bool{
		"offset": func(offset int64) bool {
			r := fetchRequest("t", offset)
			r.MaxBytes = 1
			first := binary.BigEndian.Uint64(l.call(r).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches)
			return int64(first) == offset-offset%size
		},
		"time": func(offset int64) bool {
			r := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: 10 * offset}}}}}
			return l.call(r).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset == offset
		},
	} {
		b.Run(name, func(b *testing.B) {
			var waits []time.Duration
			for b.Loop() {
				offset, began := rand.Int64N(batches*size), time.Now()
				if !find(offset) {
					b.Fatal("it did not find", offset)
				}
				waits = append(waits, time.Since(began))
			}
			b.ReportMetric(percentile(waits, 99), "p99-ms")
			b.ReportMetric(heap, "heap-MiB")
		})
	}
}

func percentile(waits []time.Duration, p int) float64 {
	slices.Sort(waits)
	return waits[len(waits)*p/100].Seconds() * 1000
}

// BenchmarkTenThousandPartitions produces a record to each with one request, and fetches them with one.
func BenchmarkTenThousandPartitions(b *testing.B) {
	const partitions = 10_000
	s := startOnDisk(b)
	s.topic("t", partitions)
	l, produce, fetch := s.dialForLong(), produceRequest("t", 0, batchOf(nil, strings.Repeat("v", 100))), fetchRequest("t", make([]int64, partitions)...)
	for n := int32(1); n < partitions; n++ {
		produce.Topics[0].Partitions = append(produce.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: n, Records: produce.Topics[0].Partitions[0].Records})
	}
	for b.Loop() {
		l.call(produce)
		for n, p := range l.call(fetch).(*kmsg.FetchResponse).Topics[0].Partitions {
			fetch.Topics[0].Partitions[n].FetchOffset++
			if len(p.RecordBatches) != len(produce.Topics[0].Partitions[0].Records) {
				b.Fatalf("partition %d gives %+v", n, p)
			}
		}
	}
	b.ReportMetric(heapMiB(), "heap-MiB")
}

// BenchmarkLiveTraffic times a record from its produce to its fetch, with and without a reader that
// replays two gigabytes of another topic as fast as it can.
func BenchmarkLiveTraffic(b *testing.B) {
	const batches, size = 2000, 1000
	s := startOnDisk(b)
	s.topic("history", 1)
	s.topic("live", 1)
	request := encoded("history", batchOf(nil, randomValues(size, kib)...))
	s.dialForLong().flood("history", batches, size, func(int) []byte { return request })
	s.restart()
	producer, consumer := s.dialForLong(), s.dialForLong()
	var next int64
	measure := func(b *testing.B) {
		var waits []time.Duration
		for b.Loop() {
			r := fetchRequest("live", next)
			r.MaxWaitMillis, r.MinBytes = 10_000, 1
			consumer.send(r)
			began := time.Now()
			producer.produce("live", batchOf(nil, "v"), next, nil)
			if got := fetched(r, consumer.receive(r.ResponseKind())); !strings.HasSuffix(got, ":v") {
				b.Fatal("the consumer got", got)
			}
			waits, next = append(waits, time.Since(began)), next+1
		}
		b.ReportMetric(percentile(waits, 50), "p50-ms")
		b.ReportMetric(percentile(waits, 99), "p99-ms")
	}
	b.Run("alone", measure)
	ctx, stop := context.WithCancel(s.ctx)
	var replaying sync.WaitGroup
	replaying.Go(func() {
		for l := s.dialForLong(); ctx.Err() == nil; {
			l.drain(ctx, "history", batches*size)
		}
	})
	b.Run("beside a replay", measure)
	stop()
	replaying.Wait()
}
