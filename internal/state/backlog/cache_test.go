package backlog

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// backlogsOnDisk returns so many queues, each with its messages in one block of a pack.
func backlogsOnDisk(t *testing.T, options Options, count, messages, size int) (queues []*Queue) {
	t.Helper()
	store, err := Open(crashfs.New(), "/packs", options)
	if err != nil {
		t.Fatal(err)
	}
	for id := range uint64(count) {
		q := store.Create(Key{Queue: id})
		for range messages {
			q.Append(make([]byte, size), nil, false)
		}
		queues = append(queues, q)
	}
	job := store.PlanFlush()
	if err := job.Run(); err != nil {
		t.Fatal(err)
	}
	job.Install()
	return queues
}

func TestAnyNumberOfBacklogsReadInTurnEachKeepAShare(t *testing.T) {
	const messages, size = 200, 240
	options := Options{BlockSize: 64 << 10, CacheSize: 512 << 10}
	for count := 1; count <= 64; count += 3 {
		queues, loads := backlogsOnDisk(t, options, count, messages, size), 0
		for range messages {
			for _, q := range queues {
				var item Item
				q.Head(&item)
				if item.Message == nil {
					loads++
					load := q.PlanLoad(item.Position)
					load.Run()
					if err := load.Install(); err != nil {
						t.Fatal(err)
					}
				}
				if q.store.cached > options.CacheSize {
					t.Fatalf("%d backlogs take %d bytes of cache", count, q.store.cached)
				}
				q.Take()
			}
		}
		// A quarter of an equal part is the least that each load should be good for.
		each := 1 + messages*size/(options.CacheSize/count/4)
		if loads > count*each {
			t.Errorf("%d backlogs took %d loads each, want at most %d", count, loads/count, each)
		}
	}
}
