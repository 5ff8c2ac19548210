package broker_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
	"github.com/usagi-mq/usagi/test/exactlyonce"
)

// A transaction is whole or absent, what was answered stays, and compaction leaves the latest record of each key at its offset.
func TestPowerCutsWithTransactionsAndCompaction(t *testing.T) { cutPower(t, newTransactionModel) }

// A transactionModel has two producers, of which one may run a whole transaction in the midst of the other's.
type transactionModel struct {
	*exactlyonce.Workload
	t         *testing.T
	rng       *rand.Rand
	broker    *broker.Broker
	producers [2]*exactlyonce.Producer
	created   bool
}

func newTransactionModel(t *testing.T, rng *rand.Rand) workload {
	return &transactionModel{Workload: &exactlyonce.Workload{TombstoneLife: 5 * tiny.Tick}, t: t, rng: rng}
}

func only(b *broker.Broker) exactlyonce.Nodes {
	return func() []*broker.Broker { return []*broker.Broker{b} }
}

func (m *transactionModel) resume(u *user) error {
	m.broker = u.broker
	for i := range m.producers {
		m.producers[i] = m.Producer(fmt.Sprint("producer ", i), m.rng.Uint64())
	}
	err := m.CreateTopics(u.broker)
	m.created = m.created || err == nil
	return err
}

func (m *transactionModel) step() (err error) {
	if m.rng.IntN(10) > 0 {
		time.Sleep(time.Duration(m.rng.IntN(2)) * tiny.Tick / 4)
		return m.broker.Context().Err()
	}
	outer := m.rng.IntN(2)
	failure := m.producers[outer].Transact(only(m.broker), func() {
		if err == nil && m.rng.IntN(12) == 0 {
			err = m.producers[1-outer].Transact(only(m.broker), func() {})
		}
	})
	return errors.Join(failure, err)
}

func (m *transactionModel) inspect(witness *rig, _ bool) {
	if m.created {
		must(m.t, m.Check(only(witness.broker), m.Answered()))
	}
}

func (*transactionModel) asked(string, drops.Cause) bool { return false }

// transacted returns a node that has run some transactions, and compacted them.
func transacted(t *testing.T, disk *crashfs.FS, steps int) (*rig, *transactionModel) {
	r, m := openRig(t, testOptions(disk, tiny)), newTransactionModel(t, rand.New(rand.NewPCG(7, 7))).(*transactionModel)
	must(t, m.resume(r.user))
	for range steps {
		must(t, m.step())
	}
	return r, m
}

func TestABackupHasWholeTransactionsAndCompactedTopics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := transacted(t, crashfs.New(), 1000)
		defer r.close()
		var files [][]byte
		answered := m.Answered()
		must(t, m.producers[0].Transact(only(r.broker), func() { files = append(files, r.backUp(func() {})) }))
		for _, file := range files {
			restoredRig, _ := restored(t, file)
			must(t, m.Check(only(restoredRig.broker), answered))
			restoredRig.close()
		}
	})
}

// Packs then have both the blocks that compaction wrote and some that it replaced.
func TestACompactedTopicIsRebuiltFromItsPacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New()
		r, m := transacted(t, disk, 1500)
		must(t, m.Check(only(r.broker), m.Answered()))
		want := map[string][]delivery{}
		for _, stream := range []string{"table-1", "journal-1"} {
			var err error
			want[stream], err = r.read(stream, shard.Cursor{Start: shard.AtOffset}, math.MaxInt)
			must(t, err)
		}
		r.close()
		saved, _ := salvaged(t, filesOf(t, disk), path.Join(dataPath, shardDir, manifest), nil)
		defer saved.close()
		for stream, want := range want {
			got, err := saved.read(stream, shard.Cursor{Start: shard.AtOffset}, len(want)) // what is still in the log follows once more
			must(t, err)
			if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b delivery) bool { return a.offset == b.offset && a.id == b.id }) {
				t.Errorf("of %s the salvage has %d records for %d, or has them at other offsets", stream, len(got), len(want))
			}
		}
	})
}
