package broker_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestHeadsAreReadOnceAndOnlyForSoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues = 80
		files := crashfs.New()
		r := openRig(t, testOptions(files, tiny))
		for i := range queues {
			r.declare(strconv.Itoa(i), true)
			r.fill("", strconv.Itoa(i), 0, 3, 100)
		}
		r.close()
		r = openRig(t, testOptions(files, tiny))
		defer r.close()
		time.Sleep(time.Minute) // for what follows a start

		var reads atomic.Int64
		files.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Read && strings.Contains(op.Path, shardDir) {
				reads.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
		for poll, want := range []struct{ heads, reads int }{{50, 50}, {queues, queues - 50}, {queues, 0}} {
			heads := r.broker.Heads(r.broker.Catalog().Queues())
			if read := int(reads.Swap(0)); len(heads) != want.heads || read != want.reads {
				t.Errorf("poll %d found %d heads with %d reads, want %+v", poll, len(heads), read, want)
			}
		}
	})
}
