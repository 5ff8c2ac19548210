package broker_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A site has queues that share messages, a stream, and a topic with batches. Its ids never repeat within one.
type site struct {
	*rig
	next     uint64
	sequence int32
	// has is what each should give, and offsets where the streams have each id.
	has     map[string][]uint64
	offsets map[string]map[uint64]uint64
}

const sitePartition = "t-0"

func newSite(t *testing.T, disk *crashfs.FS, sizes broker.Sizes) *site {
	s := &site{rig: openRig(t, testOptions(disk, sizes)), has: map[string][]uint64{}, offsets: map[string]map[uint64]uint64{}}
	for name, arguments := range map[string][]any{"a": nil, "b": {"x-queue-type", "quorum"}, "log": {"x-queue-type", "stream"}} {
		_, _, err := s.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: args(arguments...)})
		must(t, errors.Join(err, s.Bind(catalog.Binding{Source: "amq.fanout", Destination: name})))
	}
	must(t, s.CreateTopic(catalog.TopicSpec{Name: "t", Partitions: 1}))
	return s
}

func (s *site) expect(id uint64, queues ...string) {
	for _, name := range queues {
		if name == "log" || name == sitePartition {
			if s.offsets[name] == nil {
				s.offsets[name] = map[uint64]uint64{}
			}
			s.offsets[name][id] = uint64(len(s.has[name]))
		}
		s.has[name] = append(s.has[name], id)
	}
}

// work publishes a few messages to all, and acks the oldest of "a".
func (s *site) work(rounds int) {
	for round := range rounds {
		for _, size := range []int{20, 90, 600} {
			s.next++
			must(s.t, s.publish("amq.fanout", "", bodyOf(s.next, size), true))
			s.expect(s.next, "a", "b", "log")
		}
		n := int32(1 + round%3)
		batch := kmsg.RecordBatch{Magic: 2, NumRecords: n, LastOffsetDelta: n - 1, ProducerID: 1, FirstSequence: s.sequence}
		for i := range n {
			s.next++
			r := kmsg.Record{OffsetDelta: i, Value: bodyOf(s.next, 30)}
			r.Length = int32(len(r.AppendTo(nil)) - 1)
			batch.Records = r.AppendTo(batch.Records)
			s.expect(s.next, sitePartition)
		}
		topic, partition := partitionOf(s.user)
		batch.Length = int32(len(batch.AppendTo(nil)) - 12)
		s.Produce(&s.batch, topic, partition, batch.AppendTo(nil), new(shard.Appended))
		must(s.t, s.flush())
		s.drain("a", s.has["a"][0], 1)
		s.has["a"], s.sequence = s.has["a"][1:], s.sequence+n
	}
}

// contents consumes all that a queue has.
func (r *rig) contents(queue string) []delivery {
	r.t.Helper()
	in := &inbox{room: 1 << 30}
	cancel, err := r.Consume(queue, shard.Subscription{AutoAck: true, Cursor: &shard.Cursor{Start: shard.AtOffset}}, in)
	must(r.t, err)
	time.Sleep(time.Millisecond)
	must(r.t, cancel())
	for _, d := range in.got {
		if !d.intact {
			r.t.Fatalf("%s has altered message %d", queue, d.id)
		}
	}
	return in.got
}

func (r *rig) holdsExactly(has map[string][]uint64) {
	r.t.Helper()
	for name, want := range has {
		if got := idsIn(r.contents(name)); !slices.Equal(got, want) {
			r.t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func idsIn(got []delivery) (ids []uint64) {
	for _, d := range got {
		ids = append(ids, d.id)
	}
	return ids
}

func (r *rig) backUp(meanwhile func()) []byte {
	r.t.Helper()
	pinned, err := backup.Begin(r.t.Context(), r.broker, "test")
	must(r.t, err)
	defer pinned.Close()
	meanwhile()
	var file bytes.Buffer
	must(r.t, pinned.Write(r.t.Context(), &file))
	return file.Bytes()
}

func restored(t *testing.T, file []byte) (*rig, backup.About) {
	t.Helper()
	disk := crashfs.New()
	about, err := backup.Restore(disk, dataPath, bytes.NewReader(file), "it")
	must(t, err)
	return openRig(t, testOptions(disk.Crash(rand.New(rand.NewPCG(1, 1))), tiny)), about
}

func TestABackupIsOfTheMomentWhenItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New()
		s := newSite(t, disk, tiny)
		defer s.close()
		s.work(60)
		then := maps.Clone(s.has)
		file := s.backUp(func() {
			s.work(60)
			s.holdsExactly(s.has)
			_, err := s.DeleteQueue("log", false, false)
			must(t, err)
			time.Sleep(time.Second) // in which its packs would be removed
		})
		time.Sleep(time.Second)
		if len(packsOf(t, disk)) > 12 {
			t.Errorf("%d packs are left after the backup", len(packsOf(t, disk)))
		}
		r, about := restored(t, file)
		defer r.close()
		if about.Queues != 4 || about.Messages != 120+180+180+120 {
			t.Errorf("it has %+v", about)
		}
		r.holdsExactly(then)
	})
}

func packsOf(t *testing.T, disk *crashfs.FS) []string {
	names, err := disk.List(dataPath + "/" + shardDir)
	must(t, err)
	return slices.DeleteFunc(names, func(name string) bool { return name == manifest })
}

func TestABackupKeepsWhatAQueueKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, crashfs.New(), tiny)
		defer s.close()
		s.work(3)
		send := func(r *rig, queue string, id uint64, headers ...any) {
			m := message.Message{Key: []byte(queue), Properties: message.WithHeaders([]byte{0x10, 0, 2}, args(headers...)), Body: bodyOf(id, 8)}
			var properties message.Properties
			must(t, properties.Parse(m.Properties))
			_, err := r.Publish(&r.batch, &m, &properties, 0)
			must(t, errors.Join(err, r.flush()))
		}
		_, _, err := s.DeclareQueue(catalog.QueueSpec{Name: "once", Durable: true, Arguments: args("x-message-deduplication", true)})
		must(t, err)
		s.declare("brief", false)
		send(s.rig, "once", 1, "x-deduplication-header", "one")
		send(s.rig, "once", 2, "x-deliver-after", 60_000)
		must(t, errors.Join(s.publish("", "once", bodyOf(3, 8), false), s.flush()))
		if _, found, err := s.get("b", false); !found {
			t.Fatal(err)
		}
		_, partition := partitionOf(s.user)
		_, err = s.broker.Serving(partition).CommitOffsets([]shard.CommittedOffset{{Stream: partition.ID, Group: "g", Offset: 4}, {Stream: partition.ID, Group: "rewound", Offset: -2}})
		must(t, err)
		members := s.broker.LedGroupStores()[0]
		members.Set(shard.GroupName{Vhost: broker.DefaultVhost, Group: "g"}, []byte("its members"))
		must(t, members.Sync())

		r, _ := restored(t, s.backUp(func() {}))
		defer r.close()
		if got := r.contents("b"); len(got) != 9 || !got[0].redelivered {
			t.Errorf("the message that a consumer held came back as %+v", got)
		}
		if listing, _ := r.broker.Serving(partition).ListOffsets([]string{"g", "rewound"}, nil); len(listing.Offsets) != 2 ||
			listing.Offsets[0].Offset != 4 || listing.Offsets[1].Offset != -2 {
			t.Errorf("the groups are at %+v", listing)
		}
		if names := r.broker.LedGroupStores()[0].Names(); len(names) > 0 {
			t.Errorf("the members of %v were restored, and would not go back to their offsets", names)
		}
		if known, _ := r.broker.Serving(partition).KnowsProducer(partition.ID, 1); !known || r.broker.Catalog().Queue(broker.DefaultVhost, "brief") != nil {
			t.Error("the producer is forgotten, or the queue that was not durable is there")
		}
		send(r, "once", 4, "x-deduplication-header", "one")
		r.holdsExactly(map[string][]uint64{"once": {1}})
		time.Sleep(61 * time.Second)
		r.holdsExactly(map[string][]uint64{"once": {2}})
	})
}

func TestABackupHasSharedMessagesOnceAndAckedOnesNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, crashfs.New(), broker.Sizes{})
		defer s.close()
		s.fill("amq.fanout", "", 0, 100, 1000)
		s.declare("secrets", true)
		s.fill("", "secrets", 7, 2, 333)
		data, err := s.broker.Replica(catalog.DataShard)
		must(t, err)
		must(t, data.Flush())
		s.drain("secrets", 7, 1)
		file := s.backUp(func() {})
		if len(file) > 110_000 || bytes.Contains(file, bodyOf(7, 333)) || !bytes.Contains(file, bodyOf(8, 333)) {
			t.Errorf("it has %d bytes, or the wrong messages", len(file))
		}
	})
}

func smallBackup(t *testing.T) (file []byte, has map[string][]uint64) {
	s := newSite(t, crashfs.New(), tiny)
	defer s.close()
	s.work(2)
	return s.backUp(func() {}), s.has
}

func TestAnyChangeToABackupIsRefusedAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, _ := smallBackup(t)
		refused := func(changed []byte) {
			disk := crashfs.New()
			_, err := backup.Restore(disk, "/new/data", bytes.NewReader(changed), "the file")
			if _, left := disk.List("/new"); err == nil || !strings.HasPrefix(err.Error(), "the file ") || !errors.Is(left, fs.ErrNotExist) || disk.OpenFiles() > 0 {
				t.Fatalf("of %d bytes: %v; and the directory gives %v", len(changed), err, left)
			}
		}
		refused(append(slices.Clone(file), 0))
		for i := 0; i < len(file); i += 1 + i/200%7 {
			refused(file[:i])
			refused(slices.Concat(file[:i], []byte{file[i] ^ 1<<(i%8)}, file[i+1:]))
		}
	})
}

func TestARestoreThatIsCutShortIsNeverTakenForWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, has := smallBackup(t)
		for operations, done := 0, false; !done; operations++ {
			for _, full := range []bool{false, true} {
				disk, left := crashfs.New(), operations
				var after *crashfs.FS
				disk.SetHook(func(crashfs.Op) error {
					left--
					if left == -1 && full {
						return syscall.ENOSPC
					} else if left == -1 {
						after = disk.Crash(rand.New(rand.NewPCG(uint64(operations), 0)))
					}
					return nil
				})
				_, err := backup.Restore(disk, dataPath, bytes.NewReader(file), "it")
				done = left >= 0
				if after == nil {
					after = disk.Kill()
				}
				if names, _ := after.List(dataPath); slices.Contains(names, "unfinished") {
					if _, err := broker.Open(testOptions(after, tiny)); err == nil || !strings.Contains(err.Error(), "cut short") {
						t.Fatalf("after %d operations a node gives %v", operations, err)
					}
				} else if slices.Contains(names, shardDir) {
					err = nil // it was all but done
				}
				if err != nil {
					_, err = backup.Restore(after, dataPath, bytes.NewReader(file), "it")
				}
				must(t, err)
				r := openRig(t, testOptions(after, tiny))
				r.holdsExactly(has)
				r.close()
			}
		}
	})
}

func TestARestoreLeavesADirectoryThatIsInUseAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, _ := smallBackup(t)
		disk := crashfs.New()
		s := newSite(t, disk, tiny)
		s.work(5)
		s.close()
		if _, err := backup.Restore(disk, dataPath, bytes.NewReader(file), "it"); err == nil || !strings.Contains(err.Error(), "is not empty") {
			t.Errorf("it gave %v", err)
		}
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.holdsExactly(s.has)
	})
}

func TestABackupOfDamageFailsAndSaysWhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New()
		s := newSite(t, disk, broker.Sizes{})
		defer s.close()
		s.work(3)
		pinned, err := backup.Begin(t.Context(), s.broker, "test")
		must(t, err)
		defer pinned.Close()
		path := dataPath + "/" + shardDir + "/" + packsOf(t, disk)[0]
		must(t, disk.FlipBit(path, 100, 0))
		var file bytes.Buffer
		if err := pinned.Write(t.Context(), &file); err == nil {
			t.Error("it was written")
		}
		if _, err := backup.Verify(&file, "it", nil); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
			t.Errorf("reading it gives %v", err)
		}
	})
}
