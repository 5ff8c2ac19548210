package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var crashSeeds = flag.Int("crash.seeds", 20, "seeds for the power-cut tests; each makes 12 cuts")

// phases name where a cut may be aimed, by a function that is then on the stack.
var phases = map[string]string{
	"anywhere":   "",
	"commit":     "raftgroup.(*Host).Run",
	"checkpoint": "raftgroup.(*Host).Checkpoint",
	"compaction": "shard.(*Shard).Compact",
	"flush":      "shard.(*Shard).Flush",
	"recovery":   "broker.Open",
}

var aims = []string{"anywhere", "anywhere", "commit", "checkpoint", "checkpoint", "compaction", "compaction", "flush", "recovery"}

// Nothing confirmed is lost, nothing durably acked returns, order holds, transactions and moves are
// whole, a peek changes nothing and redelivered is never wrongly false, wherever the power is cut.
// A seed fixes the operations, the aim of each cut and what the disk keeps, but not the scheduling of
// the broker's goroutines.
func TestPowerCuts(t *testing.T) {
	cutPower(t, func(t *testing.T, rng *rand.Rand) workload {
		return newModel(t, rng, "classic-1", "classic-2", "classic-3", "quorum", "volatile")
	})
}

// A stream's offsets never change, repeat or skip, and retention takes only what it may.
func TestPowerCutsWithStreams(t *testing.T) {
	cutPower(t, func(t *testing.T, rng *rand.Rand) workload {
		return newModel(t, rng, "classic", "endless", "short", "brief", "fickle")
	})
}

// The same holds with batches of records, of which a producer's retries are stored once.
func TestPowerCutsWithTopics(t *testing.T) { cutPower(t, newTopicModel) }

// With expiry, limits, priorities, delays, retries and de-duplication all at work, and policies
// coming and going, every message still ends up in exactly one place, and none comes early.
func TestPowerCutsWithEveryFeature(t *testing.T) { cutPower(t, newFeatureModel) }

// Without a dead-letter exchange, a message that goes is counted as dropped, and the default delivery limit drops none.
func TestPowerCutsWithDrops(t *testing.T) { cutPower(t, newDropModel) }

// A workload uses a broker through one life after another, and checks what it sees.
type workload interface {
	resume(*user) error
	step() error
	// inspect is given a broker on a copy of the disk that each cut left.
	inspect(witness *rig, last bool)
	// asked reports whether a queue's user has asked for its messages to be dropped for a cause.
	asked(queue string, cause drops.Cause) bool
}

func cutPower(t *testing.T, start func(*testing.T, *rand.Rand) workload) {
	const lives = 12
	seeds, cuts, hits := uint64(*crashSeeds), 0, map[string]int{}
	if testing.Short() {
		seeds = min(seeds, 2)
	}
	// A long run must hit every phase. Scheduling has a say in that, so it takes more seeds until it has.
	missed := func() []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(phases)), func(phase string) bool { return hits[phase] > 0 || cuts < 200 })
	}
	for seed := uint64(0); seed < seeds || len(missed()) > 0 && seed < 5*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rng := rand.New(rand.NewPCG(seed, 0))
				w, disk := start(t, rng), crashfs.New()
				for life := range lives {
					cut, phase := live(t, rng, w, disk)
					hits[phase]++
					cuts++
					func() {
						witness := openRig(t, testOptions(cut.outcome(), tiny))
						defer witness.close()
						w.inspect(witness, life == lives-1)
						checkDrops(t, w, witness.broker)
					}()
					disk = cut.outcome()
				}
			})
		})
	}
	t.Log("cuts by phase:", hits)
	for _, phase := range missed() {
		t.Errorf("no cut came during %s", phase)
	}
}

// live runs a broker until its power is cut.
func live(t *testing.T, rng *rand.Rand, w workload, disk *crashfs.FS) (_ *cut, phase string) {
	phase = aims[rng.IntN(len(aims))]
	reach := map[string]int{"anywhere": 1500, "commit": 400, "checkpoint": 80}[phase]
	cut := &cut{disk: disk, within: phases[phase], countdown: 1 + rng.IntN(max(reach, 25)), seed: rng.Uint64()}
	disk.SetHook(cut.hook)

	b, err := broker.Open(testOptions(disk, tiny))
	if err == nil {
		closeBroker := sync.OnceValue(b.Close)
		defer func() { _ = closeBroker() }() // should a check fail
		defer checkDrops(t, w, b)
		var u *user
		u, err = connect(b)
		if err == nil {
			err = w.resume(u)
		}
		for i := 0; i < 400 && err == nil; i++ {
			err = w.step()
		}
		if err == nil && rng.IntN(2) == 0 {
			err = closeBroker() // the cut may come during a clean stop too
		} else {
			if err == nil {
				cut.now()
				phase = "anywhere"
			}
			err = errors.Join(err, closeBroker())
		}
	}
	if cut.now() {
		must(t, err) // nothing but a cut may make anything fail
		phase = "none"
	}
	return cut, phase
}

type cut struct {
	disk   *crashfs.FS
	within string
	seed   uint64

	mu        sync.Mutex
	countdown int
	made      bool
}

func (c *cut) hook(op crashfs.Op) error {
	if op.Path == dataPath || !onStack(c.within) { // the alarms keep asking for free space
		return nil
	}
	c.mu.Lock()
	c.countdown--
	due := c.countdown == 0
	c.mu.Unlock()
	if due {
		c.now()
	}
	return nil
}

// now cuts the power, and says whether it was still on.
func (c *cut) now() (wasOn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasOn = !c.made
	if wasOn {
		c.outcome()
	}
	c.made = true
	return wasOn
}

// outcome is the same disk each time.
func (c *cut) outcome() *crashfs.FS { return c.disk.Crash(rand.New(rand.NewPCG(c.seed, 1))) }

func onStack(function string) bool {
	if function == "" {
		return true
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, function) {
			return true
		}
	}
	return false
}
