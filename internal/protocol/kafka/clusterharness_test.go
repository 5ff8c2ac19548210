package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A testCluster is a cluster. Its nodes reach each other over a network that can be cut, and clients reach them on
// loopback. A node's place in the list is its broker's id, and the first stands for them all.
type testCluster struct {
	*testNode
	net   *simnet.Net
	nodes []*testNode
}

func hostOf(id int32) string { return fmt.Sprint("n", id) }

func newCluster(t *testing.T) *testCluster {
	f := &testCluster{net: simnet.New(1)}
	f.testNode = f.add(t)
	return f
}

func startCluster(t *testing.T) *testCluster {
	f := newCluster(t)
	f.grow(t)
	return f
}

// enrol gives a node the settings of the next member.
func (f *testCluster) enrol(s *testNode) {
	host := hostOf(int32(len(f.nodes)))
	s.options.Name, s.options.PeerCalls = host, backup.PeerCalls
	s.options.Cluster = &membership.Settings{Network: f.net.Host(host), Address: host + ":1", Secret: []byte("a secret that all of the nodes share")}
	if len(f.nodes) > 0 {
		s.options.Cluster.Join = []string{hostOf(0) + ":1"}
	}
}

func (f *testCluster) add(t *testing.T, adjust ...func(*testNode)) *testNode {
	s := startOn(t, crashfs.New(), "/data", small, append(adjust, f.enrol)...)
	f.nodes = append(f.nodes, s)
	return s
}

// grow returns once there are three nodes, which all know that each leads a shard and follows the others.
func (f *testCluster) grow(t *testing.T, adjustLast ...func(*testNode)) {
	f.add(t)
	f.add(t, adjustLast...)
	for _, s := range f.nodes {
		f.await("every replica is in step", func() bool {
			seen := s.broker.Cluster().View()
			for number := range uint32(4) {
				leader, _ := seen.Leader(number)
				if len(leader.Voters) < 3 || len(leader.Followers) < 2 || !leader.Followers[0].InStep || !leader.Followers[1].InStep {
					return false
				}
			}
			return !slices.ContainsFunc(f.nodes, func(s *testNode) bool {
				return !s.noListener && seen[s.broker.Cluster().ID()].Attributes[vhostAttribute] == ""
			})
		})
	}
}

// other returns a node that is not a certain one.
func (f *testCluster) other(id int32) *testNode { return f.nodes[(id+1)%3] }

func quietly(membership.Progress) {}

func (f *testCluster) rebalance() { must(f, f.broker.Cluster().Rebalance(f.ctx, quietly)) }

// spread waits for a topic's leaders to be those, in any order. It rebalances again after an election that a
// busy machine has brought about.
func (f *testCluster) spread(topic string, leaders ...int32) {
	f.Helper()
	f.await("the partitions are spread", func() bool {
		f.rebalance()
		return slices.Equal(slices.Sorted(slices.Values(f.leaders(topic))), leaders)
	})
}

// eager has a client follow a change of leader without its usual pauses.
func eager(options ...kgo.Opt) []kgo.Opt {
	return append(options, kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestRetries(1000), kgo.HeartbeatInterval(100*time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func (s *testNode) metadata(topic string) *kmsg.MetadataResponse {
	l := s.dial()
	defer l.Close()
	return l.call(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).(*kmsg.MetadataResponse)
}

func (s *testNode) leaders(topic string) (ids []int32) {
	for _, p := range s.metadata(topic).Topics[0].Partitions {
		ids = append(ids, p.Leader)
	}
	return ids
}

func (l rawClient) coordinator(group string) int32 {
	return l.call(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group}).(*kmsg.FindCoordinatorResponse).NodeID
}

func endRequest(topic string) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 4, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: latest, CurrentLeaderEpoch: noEpoch}}},
	}}
}

func endError(response kmsg.Response) error {
	return kerr.ErrorForCode(response.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode)
}

// A load is an idempotent producer whose every record has, for its value, the offset that it should get.
type load struct {
	*testNode
	stored []atomic.Int64 // by partition
	end    func()
}

func (s *testNode) load(topic string, partitions int) *load {
	l, c := &load{testNode: s, stored: make([]atomic.Int64, partitions)}, s.client(eager(kgo.DefaultProduceTopic(topic))...)
	var over atomic.Bool
	var producer sync.WaitGroup
	var complaint sync.Once
	producer.Go(func() {
		for n := 0; !over.Load(); n++ {
			r := &kgo.Record{Partition: int32(n % partitions), Value: []byte(strconv.Itoa(n / partitions))}
			c.Produce(s.ctx, r, func(r *kgo.Record, err error) {
				l.stored[r.Partition].Add(1)
				if err != nil || strconv.FormatInt(r.Offset, 10) != string(r.Value) {
					complaint.Do(func() {
						s.Errorf("record %s of partition %d is given the offset %d, and %v", r.Value, r.Partition, r.Offset, err)
					})
					over.Store(true)
				}
			})
			if n%10 == 0 {
				time.Sleep(10 * time.Millisecond)
			}
		}
		_ = c.Flush(s.ctx) // each record tells of its own failure
	})
	l.end = func() {
		over.Store(true)
		producer.Wait()
	}
	s.Cleanup(l.end)
	return l
}

// advance waits until every partition has taken some more.
func (l *load) advance() {
	l.Helper()
	for n := range l.stored {
		before := l.stored[n].Load()
		l.await("a partition takes records", func() bool { return l.stored[n].Load() > before+20 })
	}
}

// finish ends the load, and wants a consumer that began at the start to get each record once, at its offset.
func (l *load) finish(consumer *kgo.Client) {
	l.Helper()
	l.end()
	total, next := 0, make([]int64, len(l.stored))
	for n := range l.stored {
		total += int(l.stored[n].Load())
	}
	for _, r := range l.poll(consumer, total) {
		if r.Offset != next[r.Partition] || strconv.FormatInt(r.Offset, 10) != string(r.Value) || r.Offset >= l.stored[r.Partition].Load() {
			l.Fatalf("partition %d has record %s at %d, where %d was next", r.Partition, r.Value, r.Offset, next[r.Partition])
		}
		next[r.Partition]++
	}
}
