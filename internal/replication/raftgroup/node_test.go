package raftgroup_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

const (
	logDir     = "/log"
	scratchDir = "/scratch"
	tailFile   = "/tail"
	maxNodes   = 5
)

func dirOf(shard uint64) string      { return fmt.Sprint("/shard-", shard) }
func manifestOf(shard uint64) string { return path.Join(dirOf(shard), "manifest") }

// A world is some nodes, their disks and their network, on the clock of a synctest bubble.
type world struct {
	t      *testing.T
	net    *simnet.Net
	nodes  map[string]*node
	retain int64

	mu        sync.Mutex // guards what follows, the machines, and what the hosts' goroutines read of nodes and processes
	rng       *rand.Rand
	histories map[uint64]*history
	events    []event
}

type event struct {
	node, verb string
	words      []string
	// sequence tells apart a node's events that come in no common order: it is zero for shard 1 and the node itself, the number
	// of any other shard, or replies.
	sequence uint64
}

// replies is the sequence of what callers are told on goroutines of their own.
const replies = math.MaxUint64

func inWorld(t *testing.T, seed uint64, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, net: simnet.New(seed), nodes: map[string]*node{}, retain: 64 << 20,
			rng: rand.New(rand.NewPCG(seed, 0)), histories: map[uint64]*history{},
		}
		defer func() {
			for _, n := range w.nodes {
				n.stop()
			}
		}()
		test(w)
	})
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatal(err)
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) historyOf(shard uint64) *history {
	if w.histories[shard] == nil {
		w.histories[shard] = &history{entries: map[uint64]committed{}, leaders: map[uint64]string{}}
	}
	return w.histories[shard]
}

// running lists the nodes whose hosts have not ended, by name.
func (w *world) running() (nodes []*node) {
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		if n := w.nodes[name]; n.process != nil && !n.process.hasEnded() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// A node is what outlasts a restart.
type node struct {
	*world
	name        string
	number      uint64
	lone        bool
	disk        *crashfs.FS
	generations map[uint64]uint64           // by shard, like the next three
	ballots     map[uint64]raftgroup.Ballot // as they were at the last crash
	replicas    map[uint64]raftgroup.Group
	targets     map[uint64]raftgroup.TargetConfig
	headroom    raftgroup.Headroom
	mayLead     bool
	process     *process // nil while it is stopped
}

// A process is one run of a node.
type process struct {
	*node
	disk     *crashfs.FS
	mesh     *peernet.Mesh // nil on a lone node
	host     *raftgroup.Host
	machines map[uint64]*machine
	stopping chan struct{}
	ended    chan struct{} // is closed when Run returns

	crashed       bool
	failed        bool
	stalled       chan struct{} // syncs of the log wait until it is closed
	failSyncs     bool
	noDescriptors int // so many operations that need one are still to fail
	full          bool
	beforeDisk    func(crashfs.Op) // runs under the world's mu
}

func (p *process) emitLocked(verb string, words ...string) { p.emitForLocked(0, verb, words) }

func (p *process) emitForLocked(sequence uint64, verb string, words []string) {
	if !p.crashed {
		p.events = append(p.events, event{p.name, verb, slices.Clone(words), sequence})
	}
}

func (p *process) emit(verb string) { p.locked(func() { p.emitLocked(verb) }) }

func (p *process) violateLocked(format string, arguments ...any) {
	if !p.crashed {
		p.t.Errorf("%s %s", p.name, fmt.Sprintf(format, arguments...))
	}
}

// fail reports only the first fault, at which a real node would stop.
func (p *process) fail(err error) {
	p.locked(func() {
		if !p.failed {
			p.emitLocked("fails: " + err.Error())
		}
		p.failed = true
	})
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// describe gives a replica a new machine.
func (p *process) describe(shard uint64) raftgroup.Group {
	g := p.replicas[shard]
	m := &machine{process: p, shard: shard}
	p.machines[shard], g.Machine = m, m
	return g
}

// start does what a broker does with a host, in the same order.
func (n *node) start(alone bool) {
	p := &process{node: n, disk: n.disk, machines: map[uint64]*machine{}, stopping: make(chan struct{}), ended: make(chan struct{})}
	n.process = p
	p.disk.SetHook(p.hook)
	options := raftgroup.Options{
		FS: p.disk, LogDir: logDir, SegmentSize: 32 << 10, CheckpointEvery: 64 << 10,
		Logger: slog.New(slog.DiscardHandler), Stalled: p.noteFullDisk,
	}
	if !n.lone {
		options.Cluster = p.joinMesh(alone)
	}
	p.host = raftgroup.NewHost(options)
	var groups []raftgroup.Group
	err := p.emptyScratch()
	for _, shard := range slices.Sorted(maps.Keys(n.replicas)) {
		err = errors.Join(err, raftgroup.FinishInstalling(p.disk, manifestOf(shard)))
		groups = append(groups, p.describe(shard))
	}
	if err == nil {
		err = p.host.Recover(groups...)
	}
	if err != nil {
		p.fail(err)
		close(p.ended)
		n.stop()
		return
	}
	for shard, now := range p.host.Ballots() {
		if was := n.ballots[shard]; now.Term < was.Term || now.Term == was.Term && now != was {
			n.t.Errorf("%s restarts with %+v, after %+v", n.name, now, was)
		}
	}
	for shard, target := range n.targets {
		p.host.SetTarget(shard, target)
	}
	if p.mesh != nil {
		p.mesh.Start()
	}
	go func() {
		defer close(p.ended)
		if err := p.host.Run(p.stopping); err != nil {
			p.fail(err)
		}
	}()
}

func (p *process) joinMesh(alone bool) *raftgroup.Cluster {
	var err error
	p.mesh, err = peernet.Listen(peernet.Options{Network: p.net.Host(p.name), Address: p.name + ":1", Secret: []byte("secret")})
	p.must(err)
	p.mesh.SetIdentity(peernet.Identity{Cluster: "scripted", Node: p.number, Name: p.name})
	peers := map[uint64]string{}
	for number := uint64(1); number <= maxNodes; number++ {
		peers[number] = fmt.Sprintf("n%d:1", number)
	}
	p.mesh.SetPeers(peers)
	return &raftgroup.Cluster{
		Mesh: p.mesh, TailFile: tailFile, Scratch: scratchDir, Retain: p.retain, Changed: make(chan struct{}, 1), Fail: p.fail, Alone: alone,
		Headroom: func() (headroom raftgroup.Headroom) {
			p.locked(func() { headroom = p.headroom })
			return headroom
		},
		MayLead: func(uint64) (may bool) {
			p.locked(func() { may = p.mayLead })
			return may
		},
	}
}

func (p *process) emptyScratch() error {
	if err := p.disk.MkdirAll(scratchDir); err != nil {
		return err
	}
	names, err := p.disk.List(scratchDir)
	for _, name := range names {
		err = errors.Join(err, p.disk.Remove(path.Join(scratchDir, name)))
	}
	return err
}

func (p *process) noteFullDisk(error) bool {
	p.locked(func() {
		if !p.full {
			p.emitLocked("waits for disk space")
		}
		p.full = true
	})
	return true
}

func (p *process) hook(op crashfs.Op) (err error) {
	var stalled chan struct{}
	p.locked(func() {
		if p.beforeDisk != nil && !p.crashed {
			p.beforeDisk(op)
		}
		if p.noDescriptors > 0 && (op.Kind == crashfs.Create || op.Kind == crashfs.Open) {
			p.noDescriptors, err = p.noDescriptors-1, syscall.EMFILE
		}
		if op.Kind == crashfs.Sync && strings.HasPrefix(op.Path, logDir) {
			stalled = p.stalled
			if p.failSyncs {
				err = syscall.EIO
			}
		}
	})
	// Only the commit loop waits. Others sync under a mutex, and whoever waited for that would stop the bubble's clock.
	if stalled != nil && bytes.Contains(debug.Stack(), []byte("raftgroup.(*Host).Run")) {
		<-stalled
	}
	return err
}

func (p *process) unstallLocked() {
	if p.stalled != nil {
		close(p.stalled)
		p.stalled = nil
	}
}

// noteBallots records the votes that must outlast a crash, unless the process may be waiting to write one.
func (p *process) noteBallots() {
	ballots := p.host.Ballots()
	p.locked(func() {
		if !p.crashed && p.stalled == nil && !p.full {
			p.ballots = ballots
		}
	})
}

// cutPowerLocked leaves the process's goroutines running until stop, with no disk, no network and no voice.
func (p *process) cutPowerLocked() {
	if !p.crashed {
		p.crashed = true
		p.net.PowerOff(p.name)
		p.node.disk = p.disk.Crash(p.rng)
		p.unstallLocked()
	}
}

// stop ends the process, and checks that it leaves nothing open.
func (n *node) stop() {
	p := n.process
	if p == nil {
		return
	}
	n.process = nil
	n.locked(p.unstallLocked)
	close(p.stopping)
	<-p.ended
	if p.mesh != nil {
		p.mesh.Close()
	}
	if err := p.host.Close(); err != nil {
		p.fail(err)
	}
	n.locked(func() {
		if open := p.disk.OpenFiles(); open > 0 {
			p.violateLocked("leaves %d files open", open)
		}
		for _, m := range p.machines {
			if m.pins != 0 || m.leading {
				p.violateLocked("leaves a machine with %d pins, and leading is %v", m.pins, m.leading)
			}
		}
	})
}
