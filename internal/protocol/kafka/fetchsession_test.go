package kafka

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A sessionClient sends each fetch as the next of its session.
type sessionClient struct {
	rawClient
	id, epoch int32
}

// at is a fetch for some partitions of a topic, each followed by its offset.
func at(topic string, partitionsAndOffsets ...int64) *kmsg.FetchRequest {
	r := fetchRequest(topic, make([]int64, len(partitionsAndOffsets)/2)...)
	for i := range r.Topics[0].Partitions {
		p := &r.Topics[0].Partitions[i]
		p.Partition, p.FetchOffset = int32(partitionsAndOffsets[2*i]), partitionsAndOffsets[2*i+1]
	}
	return r
}

func (c *sessionClient) begin(r *kmsg.FetchRequest) {
	r.SessionID, r.SessionEpoch = c.id, c.epoch
	c.send(r)
}

func (c *sessionClient) end(r *kmsg.FetchRequest) *kmsg.FetchResponse {
	response := c.receive(r.ResponseKind()).(*kmsg.FetchResponse)
	c.id, c.epoch = response.SessionID, c.epoch+1
	return response
}

func (c *sessionClient) next(r *kmsg.FetchRequest, want string) {
	c.Helper()
	c.begin(r)
	if got := told(c.end(r)); got != want {
		c.Errorf("fetch %d of the session gives %q, want %q", c.epoch-1, got, want)
	}
}

func errorName(code int16) string { return kerr.TypedErrorForCode(code).Message }

func recordsIn(p kmsg.FetchResponseTopicPartition) []*kgo.Record {
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &p, kgo.DefaultDecompressor(), nil)
	return got.Records
}

// told describes each partition that a response mentions: its number, and its records or its error.
func told(response *kmsg.FetchResponse) string {
	if response.ErrorCode != 0 {
		return errorName(response.ErrorCode)
	}
	var parts []string
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			what := valuesOf(recordsIn(p))
			if p.ErrorCode != 0 {
				what = errorName(p.ErrorCode)
			}
			parts = append(parts, fmt.Sprintf("%s%d[%s]", t.Topic, p.Partition, what))
		}
	}
	return strings.Join(parts, " ")
}

func (l rawClient) produceTo(topic string, partition int32, values ...string) {
	l.Helper()
	_, err := outcomeOf(l.call(produceRequest(topic, partition, batchOf(nil, values...))))
	must(l, err)
}

func (s *testNode) awaitLongPoll() {
	s.await("the fetch waits", func() bool { return strings.Contains(stacks(), "AwaitChange") })
}

func TestASessionIsToldOnlyWhatHasChanged(t *testing.T) {
	s := start(t)
	s.topic("t", 4)
	l, c := s.dial(), &sessionClient{rawClient: s.dial()}
	l.produceTo("t", 1, "a")
	c.next(at("t", 0, 0, 1, 0, 2, 0), "t0[] t1[0:a] t2[]")
	c.next(at("t"), "t1[0:a]") // it has not moved on
	c.next(at("t", 1, 1), "")
	c.next(at("t", 3, 0), "t3[]")

	waiting := at("t")
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 20_000
	c.begin(waiting)
	s.awaitLongPoll()
	l.produceTo("t", 2, "b")
	if got := told(c.end(waiting)); got != "t2[0:b]" {
		t.Errorf("a long poll gives %q", got)
	}

	forgetting := at("t", 1, 0)
	forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{2, 0, 9}}, {Topic: "other", Partitions: []int32{0}}}
	l.produceTo("t", 0, "c")
	c.next(forgetting, "t1[0:a]")
	c.next(at("t", 1, 2), "t1[OFFSET_OUT_OF_RANGE]")
	c.next(at("t"), "t1[OFFSET_OUT_OF_RANGE]")
	c.next(at("t", 1, 1), "t1[]")
}

func TestASessionBelongsToItsConnectionAndKeepsItsOrder(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	s.addUser("other", catalog.Permissions{Read: ".*"})
	c := &sessionClient{rawClient: s.dial()}
	c.next(at("t", 0, 0), "t0[]")
	(&sessionClient{s.dialAs("other"), c.id, 1}).next(at("t"), "FETCH_SESSION_ID_NOT_FOUND")
	(&sessionClient{c.rawClient, c.id ^ 1, 1}).next(at("t"), "FETCH_SESSION_ID_NOT_FOUND")
	(&sessionClient{c.rawClient, c.id, 2}).next(at("t"), "INVALID_FETCH_SESSION_EPOCH")
	byID := at("t")
	byID.Version = fetchByID
	(&sessionClient{c.rawClient, c.id, 1}).next(byID, "FETCH_SESSION_TOPIC_ID_ERROR")
	c.next(at("t"), "")

	closing := &sessionClient{c.rawClient, c.id, -1}
	closing.next(at("t", 0, 0), "t0[]")
	if closing.id != 0 {
		t.Errorf("a client that wants no session is given %d", closing.id)
	}
	c.next(at("t"), "FETCH_SESSION_ID_NOT_FOUND")
}

func TestASessionFollowsPermissionsAndTopics(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	s.addUser("app", catalog.Permissions{Read: ".*"})
	l, c := s.dial(), &sessionClient{rawClient: s.dialAs("app")}
	c.next(at("t", 0, 0), "t0[]")
	s.addUser("app", catalog.Permissions{Read: "^other$"})
	l.produceTo("t", 0, "secret")
	c.next(at("t"), "t0[TOPIC_AUTHORIZATION_FAILED]")
	s.addUser("app", catalog.Permissions{Read: ".*"})
	c.next(at("t"), "t0[0:secret]")
	c.next(at("t", 0, 1, 1, 0), "t1[UNKNOWN_TOPIC_OR_PARTITION]")
	admin := s.admin()
	_, err := admin.CreatePartitions(s.ctx, 1, "t")
	must(t, err)
	c.next(at("t"), "t1[]")

	waiting := at("t")
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 20_000
	c.begin(waiting)
	s.awaitLongPoll()
	_, err = admin.DeleteTopic(s.ctx, "t")
	must(t, err)
	if got := told(c.end(waiting)); !strings.Contains(got, "[UNKNOWN_TOPIC_OR_PARTITION]") {
		t.Errorf("a long poll for a topic that is deleted gives %q", got)
	}
	s.topic("t", 2)
	l.produceTo("t", 1, "new")
	r := at("t", 0, 0)
	c.begin(r)
	if got := told(c.end(r)); !strings.Contains(got, "t1[0:new]") || strings.Contains(got, "UNKNOWN") {
		t.Errorf("once it has been created again, it gives %q", got)
	}
}

func TestNoPartitionOfASessionIsStarved(t *testing.T) {
	const partitions, each = 5, 4
	s := start(t)
	s.topic("t", partitions)
	l, c := s.dial(), &sessionClient{rawClient: s.dial()}
	for n := range int32(partitions * each) {
		l.produceTo("t", n%partitions, "v")
	}
	r := fetchRequest("t", make([]int64, partitions)...)
	for turn := range partitions * each {
		r.MaxBytes = 1
		c.begin(r)
		got := told(c.end(r))
		if want := fmt.Sprintf("t%d[%d:v]", turn%partitions, turn/partitions); !strings.Contains(got, want) || strings.Count(got, ":") != 1 {
			t.Fatalf("turn %d gives %q, want %q", turn, got, want)
		}
		r = at("t", int64(turn%partitions), int64(turn/partitions+1))
	}
}

func TestASessionLearnsThatRetentionHasMovedTheStart(t *testing.T) {
	s := start(t)
	_, err := s.admin().CreateTopic(s.ctx, 1, 1, map[string]*string{"retention.ms": new("1000")}, "brief")
	must(t, err)
	s.dial().produceTo("brief", 0, "a")
	c := &sessionClient{rawClient: s.dial()}
	c.next(at("brief", 0, 1), "brief0[]")
	var first int64
	s.await("it is told of the new start", func() bool {
		r := at("brief")
		c.begin(r)
		for _, topic := range c.end(r).Topics {
			first = topic.Partitions[0].LogStartOffset
		}
		return first == 1
	})
}

// What a connection is told must be what a new one would be, whatever it has asked before.
func TestWhatIsKeptBetweenFetchesChangesNoAnswer(t *testing.T) {
	const partitions = 4
	s := start(t)
	s.topic("t", partitions)
	l, ends := s.dial(), make([]int64, partitions+1)
	describe := func(p kmsg.FetchResponseTopicPartition) string {
		return fmt.Sprint(p.ErrorCode, p.HighWatermark, p.LastStableOffset, p.LogStartOffset, valuesOf(recordsIn(p)))
	}
	rapid.Check(t, func(t *rapid.T) {
		c, wanted, known := &sessionClient{rawClient: s.dial()}, map[int32]int64{}, map[int32]kmsg.FetchResponseTopicPartition{}
		defer c.Close()
		for range 6 {
			r, full := at("t"), c.id == 0 || rapid.IntRange(0, 3).Draw(t, "full") == 0
			r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t"}}
			for n := range int32(partitions + 1) {
				switch rapid.IntRange(0, 5).Draw(t, "change") {
				case 0:
					delete(wanted, n)
					delete(known, n)
					r.ForgottenTopics[0].Partitions = append(r.ForgottenTopics[0].Partitions, n)
				case 1, 2:
					wanted[n] = ends[n] + rapid.Int64Range(-2, 1).Draw(t, "offset")
					r.Topics[0].Partitions = append(r.Topics[0].Partitions, at("t", int64(n), wanted[n]).Topics[0].Partitions...)
				case 3:
					if n < partitions {
						l.produceTo("t", n, "v")
						ends[n]++
					}
				}
			}
			var all []int64
			for _, n := range slices.Sorted(maps.Keys(wanted)) {
				all = append(all, int64(n), wanted[n])
			}
			if full {
				r, c.epoch = at("t", all...), rapid.Int32Range(-1, 0).Draw(t, "epoch")
				clear(known)
			}
			c.begin(r)
			for _, topic := range c.end(r).Topics {
				for _, p := range topic.Partitions {
					known[p.Partition] = p
				}
			}
			fresh := s.dial()
			truth := fresh.call(at("t", all...)).(*kmsg.FetchResponse)
			fresh.Close()
			if len(known) != len(wanted) {
				t.Fatalf("it reads %v, and has been told of %d partitions", wanted, len(known))
			}
			for _, topic := range truth.Topics {
				for _, p := range topic.Partitions {
					kept := known[p.Partition]
					if describe(kept) != describe(p) {
						t.Fatalf("of partition %d it knows %q, want %q", p.Partition, describe(kept), describe(p))
					}
					kept.RecordBatches = nil
					known[p.Partition] = kept
				}
			}
		}
	})
}

func TestSessionsKeepToTheirMemory(t *testing.T) {
	s := start(t)
	c := &sessionClient{rawClient: s.dial()}
	c.next(at("t", 0, 0), "t0[UNKNOWN_TOPIC_OR_PARTITION]")
	const each = 50_000
	for first := int32(0); c.id != 0; first += each {
		if int(first)*sessionPartitionBytes > maxSessionBytes {
			t.Fatalf("a session has %d partitions", first)
		}
		r := fetchRequest("t", make([]int64, each)...)
		for i := range r.Topics[0].Partitions {
			r.Topics[0].Partitions[i].Partition += first
		}
		c.begin(r)
		c.end(r)
	}
	c.next(at("t"), "FETCH_SESSION_ID_NOT_FOUND")
}

func TestOnlyALongUnusedSessionGivesUpItsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache sessionCache
		add := func() *fetchSession {
			s := newFetchSession()
			s.bytes = maxSessionBytes
			if !cache.charge(s) {
				return nil
			}
			cache.put(s)
			return s
		}
		idle, busy := add(), add()
		time.Sleep(evictAfter - time.Second)
		if add() != nil || !cache.take(busy) {
			t.Fatal("a third session has found room")
		}
		cache.put(busy)
		time.Sleep(time.Second)
		if add() == nil || add() != nil || cache.take(idle) || !cache.take(busy) {
			t.Fatal("a new session has not taken the room of the idle one alone")
		}
		cache.drop(busy)
		if add() == nil {
			t.Fatal("a session that has ended keeps its room")
		}
	})
}

func TestEveryVersionOfAFetchIsEncodedAsKmsgWould(t *testing.T) {
	s := start(t)
	s.topic("t", 3)
	l, long := s.dial(), strings.Repeat("x", 2*ioStep)
	l.produceTo("t", 0, long)
	l.produceTo("t", 2, "short")
	id := s.metadata("t").Topics[0].TopicID
	for version := range kinds[kmsg.Fetch].newest + 1 {
		r := fetchRequest("t", 0, 0, 0, 0)
		r.Version, r.Topics[0].TopicID = version, id
		l.send(r)
		frame, err := l.frame()
		must(t, err)
		response, body := r.ResponseKind().(*kmsg.FetchResponse), frame[4:]
		if r.IsFlexible() {
			body = body[1:]
		}
		must(t, response.ReadFrom(body))
		if got := fetched(r, response); got != "0:"+long+" |  | 0:short | UNKNOWN_TOPIC_OR_PARTITION" || !slices.Equal(response.AppendTo(nil), body) {
			t.Errorf("version %d gives %.100q", version, got)
		}
	}
}
