package broker_test

import (
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestANewTimeToLiveSparesWhatWaitsThroughARetryAndACrash(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer func() { r.close() }()
		r.declare("graveyard", true)
		r.declareWith("q", dying("x-delayed-retry-min", time.Second))
		r.fill("", "q", 0, 5, 8)
		must(t, r.govern("q", args("message-ttl", time.Minute))) // in the same millisecond as the messages on either side
		r.fill("", "q", 5, 3, 8)
		time.Sleep(time.Hour)
		r.giveBack(2, shard.Failed)
		time.Sleep(time.Hour)
		r = r.crash(time.Hour)
		r.expectReady("graveyard", 0)
		r.drain("q", 0, 5)
		r.expectReady("graveyard", 3)
	})
}

func TestClearingATimeToLiveKeepsMessagesUntilItIsSetAgain(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		must(t, r.govern("q", burying("message-ttl", time.Hour)))
		r.fill("", "q", 0, 3, 8)
		must(t, r.govern("q", burying("message-ttl", time.Second)))
		time.Sleep(59 * time.Minute)
		must(t, r.govern("q", nil))
		time.Sleep(time.Hour)
		r.expectReady("q", 3)
		must(t, r.govern("q", burying("message-ttl", time.Second)))
		r.expectReady("graveyard", 3)
	})
}

func TestRejectedMessagesOutliveTheirPolicyAndACrash(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer func() { r.close() }()
		r.declare("graveyard", true)
		r.declare("q", true)
		must(t, r.govern("q", burying()))
		r.fill("", "q", 0, 4*crowd, 8)
		r.giveBack(4*crowd, shard.Rejected)
		must(t, r.govern("q", nil))
		r = r.crash(0)
		r.expectReady("graveyard", 4*crowd)
	})
}
