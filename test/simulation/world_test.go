package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/admin"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var showLog = flag.Bool("log", false, "print what the nodes log")

// The pattern library has one clock for the process, on a goroutine that runs until its latest
// deadline. A distant one keeps that goroutine out of virtual time.
func TestMain(m *testing.M) {
	pattern := regexp2.MustCompile("a")
	pattern.MatchTimeout = 24 * time.Hour
	if _, err := pattern.MatchString("a"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// tiny makes a few hundred messages pass through checkpoints, compactions and snapshots.
var tiny = broker.Sizes{
	Segment: 64 << 10, Checkpoint: 96 << 10, Flush: 64 << 10, Cache: 32 << 10, Block: 2 << 10, Reserve: 32 << 10, Retain: 96 << 10,
	Tick: 250 * time.Millisecond,
}

const (
	dataDir   = "/data"
	ampleDisk = 1 << 40 // the capacity of a new disk
)

// A world is some machines and the network between them.
type world struct {
	t     *testing.T
	net   *simnet.Net
	began time.Time
	random

	mu        sync.Mutex
	machines  []*machine
	processes sync.WaitGroup
	drops     []*drops.Ledger // of every process that has started
}

// random is a seeded source that any goroutine may use.
type random struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func (d *random) intN(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(n)
}

func (d *random) upTo(longest time.Duration) time.Duration {
	return time.Duration(d.intN(int(longest/time.Microsecond))) * time.Microsecond
}

func (d *random) fork() *rand.Rand { return rand.New(rand.NewPCG(uint64(d.intN(math.MaxInt)), 0)) }

// A machine is started and stopped by one goroutine at a time.
type machine struct {
	*world
	name     string
	disk     *crashfs.FS
	capacity int64
	// adjust, if set, changes the options of each start.
	adjust func(*broker.Options)
	// watch, if set, is shown each file operation.
	watch   func(crashfs.Op)
	process atomic.Pointer[process] // nil while it is off
	waiting atomic.Pointer[string]  // why it last said that it could not serve, if it is sized
	// stalledUntil holds up its log's syncs, and opsUntilPowerFails counts the file operations left before its power fails.
	stalledUntil, opsUntilPowerFails atomic.Int64
}

// A process is one run of the broker on a machine.
type process struct {
	*server              // nil if it did not start
	err            error // why it did not, or has stopped
	ready          chan struct{}
	exited         chan struct{}
	stop, cutPower context.CancelFunc
	mayFail        atomic.Bool // the test means it to fail
}

// simulate runs a test on a cluster of so many nodes.
func simulate(t *testing.T, seed uint64, nodes int, test func(*world)) {
	if testing.Short() {
		t.Skip("a short run has only a schedule of faults")
	}
	simulateAlways(t, seed, nodes, test)
}

func simulateAlways(t *testing.T, seed uint64, nodes int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, net: simnet.New(seed), began: time.Now(), random: random{rng: rand.New(rand.NewPCG(seed, 1))}}
		defer w.processes.Wait()
		defer func() {
			for _, m := range w.all() {
				m.powerOff()
			}
		}()
		for range nodes {
			w.must(w.add().start())
		}
		if nodes > 0 {
			w.awaitHealth()
		}
		test(w)
	})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) note(format string, args ...any) {
	w.t.Helper()
	w.t.Logf("%7.3f  %s", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

func (w *world) add() *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &machine{world: w, name: fmt.Sprint("n", len(w.machines)+1), disk: crashfs.New(), capacity: ampleDisk}
	w.machines = append(w.machines, m)
	return m
}

func (w *world) all() []*machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.machines)
}

// up lists the machines that serve clients.
func (w *world) up() []*machine {
	return slices.DeleteFunc(w.all(), func(m *machine) bool { return m.broker() == nil })
}

func (w *world) named(name string) *machine {
	return w.all()[slices.IndexFunc(w.all(), func(m *machine) bool { return m.name == name })]
}

func pick[T any](w *world, from []T) T { return from[w.intN(len(from))] }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// server is nil unless the machine serves clients.
func (m *machine) server() *server {
	if r := m.process.Load(); r != nil && closed(r.ready) && r.server != nil && !r.mayFail.Load() && !closed(r.broker.Done()) {
		return r.server
	}
	return nil
}

func (m *machine) broker() *broker.Broker {
	if s := m.server(); s != nil {
		return s.broker
	}
	return nil
}

func (m *machine) resize(capacity int64) {
	m.capacity = capacity
	m.disk.SetCapacity(capacity)
}

func (m *machine) node() *membership.Node { return m.process.Load().broker.Cluster() }

func (m *machine) options() broker.Options {
	settings := &membership.Settings{Network: m.net.Host(m.name), Address: m.name + ":1", Secret: []byte("a secret of some length")}
	for _, other := range m.all() {
		if other != m && (other.broker() != nil || m.name != "n1") {
			settings.Join = append(settings.Join, other.name+":1")
		}
	}
	options := broker.Options{
		FS: m.disk, DataDir: dataDir, Name: m.name, Logger: slog.New(slog.DiscardHandler), Sizes: tiny,
		TotalMemory: 1 << 40, MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1, Cluster: settings, PeerCalls: admin.PeerCalls,
	}
	if *showLog {
		options.Logger = slog.New(slog.NewTextHandler(m.t.Output(), nil)).With("node", m.name)
	}
	if m.adjust != nil {
		m.adjust(&options)
	}
	return options
}

// boot starts a process, and does not wait for it. One that fails unasked fails the test.
func (m *machine) boot(mayFail bool) *process {
	life, stop := context.WithCancel(context.Background())
	power, cutPower := context.WithCancel(context.Background())
	r, disk, options := &process{ready: make(chan struct{}), exited: make(chan struct{}), stop: stop, cutPower: cutPower}, m.disk, m.options()
	r.mayFail.Store(mayFail)
	options.Starting, options.Discarded = life, new(drops.Ledger)
	m.mu.Lock()
	m.drops = append(m.drops, options.Discarded)
	m.mu.Unlock()
	watch := m.watch
	m.opsUntilPowerFails.Store(math.MaxInt64)
	disk.SetHook(func(op crashfs.Op) error {
		if watch != nil {
			watch(op)
		}
		if m.opsUntilPowerFails.Add(-1) == 0 {
			r.mayFail.Store(true)
			m.net.PowerOff(m.name)
			disk.Crash(m.fork())
			r.cutPower()
		}
		if op.Kind == crashfs.Sync && inCommitLoop() {
			time.Sleep(max(m.upTo(2*time.Millisecond), time.Until(time.Unix(0, m.stalledUntil.Load()))))
		}
		return nil
	})
	m.process.Store(r)
	m.processes.Go(func() {
		defer close(r.exited)
		b, err := broker.Open(options)
		if err == nil {
			r.server = serve(power, b)
		}
		if life.Err() == nil { // or else it was stopped as it started
			r.err = err
		}
		close(r.ready)
		if err == nil {
			select {
			case <-life.Done():
			case <-b.Done():
			}
			r.err = r.close()
			if life.Err() != nil && errors.Is(r.err, syscall.ENOSPC) { // a planned stop does not wait for space
				r.err = nil
			}
		}
		if r.err != nil && !r.mayFail.Load() {
			m.t.Errorf("%7.3f  %s failed: %v", time.Since(m.began).Seconds(), m.name, r.err)
		}
	})
	return r
}

// inCommitLoop says that the caller is syncing the log's newest records. No other file operation may take
// time, since virtual time stands still while anything waits for a mutex.
func inCommitLoop() (in bool) {
	var stack [16]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.Contains(frame.Function, "wal.(*supply)") {
			return false
		}
		in = in || strings.HasSuffix(frame.Function, "wal.(*Log).commit")
	}
	return in
}

// start returns once the machine serves clients.
func (m *machine) start() error {
	r := m.boot(false)
	<-r.ready
	if r.server == nil {
		return r.err
	}
	return nil
}

// startFailure starts a process that is expected not to last, and returns its reason.
func (m *machine) startFailure() string {
	r := m.boot(true)
	select {
	case <-r.exited:
	case <-time.After(time.Minute):
	}
	defer m.powerOff()
	if !closed(r.exited) {
		return "nothing: it runs"
	}
	return fmt.Sprint(r.err)
}

// stop stops the process as an operator would.
func (m *machine) stop() {
	r := m.process.Swap(nil)
	r.stop()
	<-r.exited
}

func (m *machine) powerOff() {
	if r := m.process.Swap(nil); r != nil {
		r.mayFail.Store(true)
		m.opsUntilPowerFails.Store(math.MaxInt64)
		m.net.PowerOff(m.name)
		m.disk = m.disk.Crash(m.fork())
		r.cutPower()
		r.stop()
	}
}

// await fails the test if it takes longer than any recovery should.
func (w *world) await(what string, missing func() string) {
	w.t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if still := missing(); still == "" {
			return
		} else if time.Since(began) > 40*time.Second || w.t.Failed() {
			w.t.Fatalf("%7.3f  no %s: %s", time.Since(w.began).Seconds(), what, still)
		}
	}
}

// awaitHealth returns once each node that is on sees every shard as the layout has it, with all replicas in step.
func (w *world) awaitHealth() {
	w.t.Helper()
	w.await("health", func() string {
		for _, m := range w.all() {
			if m.process.Load() == nil {
				continue
			}
			if m.broker() == nil || !m.node().Leased() {
				return m.name + " is not ready"
			}
			l, seen := m.node().Layout(), m.node().View()
			for number, s := range l.Shards {
				leader, _ := seen.Leader(uint32(number))
				if awaits := l.Awaits(uint32(number), seen); awaits != "" {
					return fmt.Sprintf("for %s, shard %d: %s; %+v %+v", m.name, number, awaits, s, leader)
				}
				if len(s.Replicas) < min(l.Copies, len(l.Members)) {
					return fmt.Sprintf("shard %d has %d replicas", number, len(s.Replicas))
				}
				for _, f := range leader.Followers {
					if !f.InStep {
						return fmt.Sprintf("shard %d has %+v", number, f)
					}
				}
			}
		}
		return ""
	})
}

// leaderOf is the machine that serves a queue.
func (w *world) leaderOf(queue string) (leader *machine) {
	w.t.Helper()
	w.await("leader for "+queue, func() string {
		for _, leader = range w.up() {
			if b := leader.broker(); b.Serving(b.Catalog().Queue("/", queue)) != nil {
				return ""
			}
		}
		return "none"
	})
	return leader
}

// other is a machine that is up, and none of these.
func (w *world) other(than ...*machine) *machine {
	return pick(w, slices.DeleteFunc(w.up(), func(m *machine) bool { return slices.Contains(than, m) }))
}

// relocateQueues begins to relocate all of a shard's queues, unless some are being relocated.
func (m *machine) relocateQueues(from, to uint32) error {
	b := m.broker()
	if b == nil {
		return shard.ErrStopped
	}
	return b.Catalog().Place(b.Catalog().Queues(), func(_ *catalog.Queue, p catalog.Placement) catalog.Placement {
		if p.Shard == from && len(b.Cluster().Relocating()) == 0 {
			p.To = to
		}
		return p
	})
}
