package catalog

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/usagi-mq/usagi/internal/state/routing"
)

func BenchmarkRoute(b *testing.B) {
	n := newNode(b)
	var keys [][]byte
	for i := range 100 {
		name := fmt.Sprint("queue-", i)
		n.bound(name, "amq.direct", name)
		n.bound(name, "amq.fanout", "")
		n.bound(name, "amq.topic", "*")
		keys = append(keys, []byte(name))
	}
	for _, c := range []struct {
		name, exchange string
		keys           [][]byte
	}{
		{"same key", "amq.direct", keys[:1]},
		{"default", "", keys},
		{"direct", "amq.direct", keys},
		{"fanout to 100", "amq.fanout", keys},
		{"topic to 100", "amq.topic", keys},
	} {
		b.Run(c.name, func(b *testing.B) {
			r, exchange, i := n.client.NewRouter(), []byte(c.exchange), 0
			b.ReportAllocs()
			for b.Loop() {
				if queues, err := r.Route(exchange, c.keys[i], nil, nil); len(queues) == 0 {
					b.Fatal("unrouted", err)
				}
				i++
				if i == len(c.keys) {
					i = 0
				}
			}
		})
	}
}

func BenchmarkIdleQueues(b *testing.B) {
	const queues = 10_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, bound := range []bool{false, true} {
		b.Run(fmt.Sprint("bound=", bound), func(b *testing.B) {
			for b.Loop() {
				n := newNode(b)
				before := heap()
				for i := range queues {
					if q := n.declare(QueueSpec{Name: fmt.Sprint("queue-", i), Durable: true}); bound {
						n.bound(q.Name, "amq.direct", q.Name)
					}
				}
				n.batches, n.live = nil, nil
				b.ReportMetric((heap()-before)/queues, "B/queue")
				runtime.KeepAlive(n)
			}
		})
	}
}

// The time for each policy should be the same at every size.
func BenchmarkImportPolicies(b *testing.B) {
	for _, queuesEach := range []int{0, 1} {
		for _, policies := range []int{100, 1000, 10_000} {
			var d Definitions
			for i := range policies {
				name := fmt.Sprint("tenant-", i)
				d.Policies = append(d.Policies, Policy{"/", name, "^" + name + `\.`, "queues", int64(i % 7), table("max-length", i), false, nil})
				for range queuesEach {
					d.Queues = append(d.Queues, In[QueueSpec]{"/", QueueSpec{Name: name + ".jobs", Durable: true}})
				}
			}
			b.Run(fmt.Sprintf("policies=%d/queues=%d", policies, len(d.Queues)), func(b *testing.B) {
				for b.Loop() {
					n := newNode(b)
					n.ok(n.Define(d))
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*policies), "µs/policy")
			})
		}
	}
}

// An export has a topic's bindings in the order of their names, not of their numbers.
func BenchmarkImportTopic(b *testing.B) {
	for _, partitions := range []int{1000, 10_000, routing.MaxPartitions} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			source := newNode(b)
			source.ok(source.client.CreateTopic(TopicSpec{Name: "t", Partitions: partitions}))
			d := source.Export()
			for b.Loop() {
				n := newNode(b)
				n.ok(n.Define(d))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*partitions), "µs/partition")
		})
	}
}
