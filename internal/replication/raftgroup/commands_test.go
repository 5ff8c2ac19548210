package raftgroup_test

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// commands are the scripts' language. Each acts on shard 1 unless it is given shard=N.
var commands = map[string]func(*call){
	// Setting up
	"lone":   (*call).lone,   // NODE: starts a node of no cluster, with shards=N groups
	"nodes":  (*call).create, // NODE... [retain=SIZE]: starts nodes of a cluster, with no groups
	"found":  (*call).found,  // NODE...: begins a group with these voters, and waits for the first to lead
	"add":    (*call).add,    // NODE...: gives them empty replicas
	"remove": (*call).remove, // NODE: removes its replica and deletes the files

	// Requests
	"propose":            (*call).propose,           // NODE WORD... [size=SIZE] [every=DURATION]
	"target":             (*call).target,            // voters=(NODE,...) [learners=(...)] [unfit=(...)], for every node
	"transfer":           (*call).transfer,          // LEADER NODE
	"confirm-leadership": (*call).confirmLeadership, // NODE: the reply is an event, whenever it comes
	"checkpoint":         (*call).checkpoint,        // NODE...
	"stand-alone":        (*call).standAlone,        // NODE

	// Time and the network
	"wait":    func(c *call) { c.advance(c.duration(c.words[0])) }, // DURATION
	"elect":   (*call).elect,                                       // NODE: awaits a new leader, and has that hand over if it is another
	"isolate": func(c *call) { c.net.Isolate(c.node().name) },      // NODE
	"cut":     func(c *call) { c.net.Cut(c.words[0], c.words[1]) }, // FROM TO: in that direction only
	"heal":    func(c *call) { c.net.Heal() },

	// Faults
	"start":    (*call).start,    // NODE... [as=member|survivor]: a lone node joins the network; a member is made its groups' only one
	"stop":     (*call).stop,     // NODE...
	"crash":    (*call).crash,    // NODE... [before=(OPERATION,FILE)]: cuts the power, now or just before that
	"disk":     (*call).disk,     // NODE stalls|fills|fails|recovers
	"machine":  (*call).machine,  // NODE stalls|recovers: in applying the shard's entries
	"headroom": (*call).headroom, // NODE [memory=SIZE] [disk=SIZE] [short=yes]
	"may-lead": (*call).mayLead,  // NODE yes|no
	"damage":   (*call).damage,   // NODE FILE [at=TEXT]: flips a bit in a file, or in one of a directory's that has the text
	"delete":   (*call).delete,   // NODE FILE: or all that a directory has
	"copy":     (*call).copy,     // NODE FILE TO: likewise

	// Looking
	"state":   (*call).state,   // every running machine's words
	"status":  (*call).status,  // NODE: what it knows of the group
	"storage": (*call).storage, // NODE: what it holds on to, beside its machines' states
	"examine": (*call).examine, // NODE: what can be read from its files while it is stopped
}

func (c *call) newNode(name string) *node {
	number, err := strconv.ParseUint(strings.TrimPrefix(name, "n"), 10, 64)
	c.must(err)
	c.nodes[name] = &node{
		world: c.world, name: name, number: number, disk: crashfs.New(), mayLead: true,
		replicas: map[uint64]raftgroup.Group{}, generations: map[uint64]uint64{}, targets: map[uint64]raftgroup.TargetConfig{},
		headroom: raftgroup.Headroom{Memory: 1 << 30, Disk: 1 << 30},
	}
	return c.nodes[name]
}

func (c *call) lone() {
	n := c.newNode(c.words[0])
	n.lone = true
	for shard := range uint64(c.size("shards", 1)) {
		n.replicas[shard+1] = raftgroup.Group{Shard: shard + 1, Self: raftgroup.First, Manifest: manifestOf(shard + 1), Founders: []raftgroup.ID{raftgroup.First}}
	}
	n.start(false)
}

func (c *call) create() {
	c.retain = c.size("retain", c.retain)
	for _, name := range c.words {
		c.newNode(name).start(false)
	}
}

func (c *call) ids(names []string) (ids []raftgroup.ID) {
	for _, n := range c.named(names) {
		ids = append(ids, raftgroup.NewID(n.number, n.generations[c.shard]))
	}
	return ids
}

func namesOf(ids []raftgroup.ID) (names []string) {
	for _, id := range ids {
		names = append(names, fmt.Sprint("n", id.Node()))
	}
	return slices.Sorted(slices.Values(names))
}

func (c *call) addReplicas(founders []raftgroup.ID) {
	for i, n := range c.named(c.words) {
		n.replicas[c.shard] = raftgroup.Group{Shard: c.shard, Self: c.ids(c.words)[i], Manifest: manifestOf(c.shard), Founders: founders}
		c.must(n.process.host.Prepare(n.replicas[c.shard]))
		c.must(n.process.host.Add(n.process.describe(c.shard)))
	}
}

func (c *call) found() {
	c.addReplicas(c.ids(c.words))
	c.advance(300 * time.Millisecond) // well within any election timeout
}

func (c *call) add() { c.addReplicas(nil) }

func (c *call) remove() {
	p := c.process()
	p.host.Remove(c.shard)
	delete(p.replicas, c.shard)
	delete(p.machines, c.shard)
	delete(p.ballots, c.shard)
	p.generations[c.shard]++
	c.words = []string{p.name, dirOf(c.shard)}
	c.delete()
}

func (c *call) propose() {
	p, size, every := c.process(), int(c.size("size", 0)), c.text("every")
	m := p.machines[c.shard]
	for _, word := range c.words[1:] {
		c.locked(func() { m.queued = append(m.queued, raftgroup.Proposal{Data: padded(word, size), Context: word}) })
		if every != "" {
			p.host.Wake()
			c.advance(c.duration(every))
		}
	}
	p.host.WakeSoon()
}

func (c *call) target() {
	target := raftgroup.TargetConfig{Members: raftgroup.Members{Voters: c.ids(c.list("voters")), Learners: c.ids(c.list("learners"))}}
	for _, n := range c.named(c.list("unfit")) {
		target.Unfit = append(target.Unfit, n.number)
	}
	for _, n := range c.nodes {
		n.targets[c.shard] = target
	}
	for _, n := range c.running() {
		n.process.host.SetTarget(c.shard, target)
	}
}

func (c *call) transfer() {
	c.node().sayIfRefused(c.process().host.TransferLeadership(c.shard, c.named(c.words)[1].number))
}

func (c *call) confirmLeadership() {
	p := c.process()
	go func() {
		reply := "has its leadership confirmed"
		if err := p.host.ConfirmLeadership(c.t.Context(), c.shard); err != nil {
			reply = "cannot confirm its leadership: " + err.Error()
		}
		p.locked(func() { p.emitForLocked(replies, reply, nil) })
	}()
}

func (c *call) checkpoint() {
	for _, n := range c.named(c.words) {
		if err := n.process.host.Checkpoint(); err != nil {
			n.process.emit("cannot checkpoint: " + err.Error())
		}
	}
}

func (c *call) standAlone() {
	c.node().sayIfRefused(c.process().host.StandAlone(c.t.Context(), c.shard))
}

func (c *call) statusOf(n *node) (status raftgroup.Status) {
	for _, s := range n.process.host.Statuses() {
		if s.Shard == c.shard {
			return s
		}
	}
	return status
}

// elect awaits a leader of a later term than any before this step. It hides who won by chance, and the detour through that node.
func (c *call) elect() {
	var term uint64
	c.locked(func() { term = c.historyOf(c.shard).reportedTerm })
	wanted, detour := c.node(), map[string]bool{}
	for limit := time.Now().Add(time.Minute); !c.statusOf(wanted).Leading || c.statusOf(wanted).Term <= term; c.advance(50 * time.Millisecond) {
		if time.Now().After(limit) {
			c.t.Fatalf("%s has not been elected:\n%s", wanted.name, c.report())
		}
		for _, n := range c.running() {
			if s := c.statusOf(n); s.Leading && s.Term > term && n != wanted {
				detour[n.name] = true
				_ = n.process.host.TransferLeadership(c.shard, wanted.number) // or else the next round does it
			}
		}
	}
	c.locked(func() {
		for name := range detour {
			for _, verb := range []string{"stops leading", "leads"} {
				for i, e := range slices.Backward(c.events) {
					if e.node == name && strings.HasSuffix(e.verb, verb) {
						c.events = slices.Delete(c.events, i, i+1)
						break
					}
				}
			}
		}
	})
	c.advance(2 * time.Second) // for any leader that is cut off to notice
	for _, n := range c.running() {
		c.statusOf(n) // one whose disk holds it up notices only when it is asked
	}
}

func (c *call) start() {
	as := c.text("as")
	for _, n := range c.named(c.words) {
		n.stop() // what is left of one that has failed or lost its power
		n.say("restarts")
		n.lone = n.lone && as == ""
		n.start(as == "survivor")
	}
}

func (c *call) stop() {
	for _, n := range c.named(c.words) {
		n.stop()
	}
}

func (c *call) crash() {
	if p, before := c.process(), c.list("before"); before != nil {
		c.locked(func() {
			p.beforeDisk = func(op crashfs.Op) {
				if string(op.Kind) == before[0] && op.Path == before[1] {
					p.emitLocked("loses its power")
					p.cutPowerLocked()
				}
			}
		})
		return
	}
	for _, n := range c.named(c.words) {
		n.process.noteBallots()
		c.locked(n.process.cutPowerLocked)
	}
	c.stop()
}

func (c *call) disk() {
	p := c.process()
	c.locked(choice(c, map[string]func(){
		"stalls": func() { p.stalled = make(chan struct{}) },
		"fills":  func() { p.disk.SetCapacity(0) },
		"fails":  func() { p.failSyncs = true },
		"recovers": func() {
			p.unstallLocked()
			p.disk.SetCapacity(1 << 40)
			p.failSyncs, p.full = false, false
		},
	}))
}

func (c *call) machine() {
	m := c.process().machines[c.shard]
	c.locked(choice(c, map[string]func(){"stalls": func() { m.stalled = make(chan struct{}) }, "recovers": m.unstallLocked}))
}

func (c *call) headroom() {
	n, headroom := c.node(), raftgroup.Headroom{Memory: c.size("memory", 1<<30), Disk: c.size("disk", 1<<30), Short: c.text("short") == "yes"}
	c.locked(func() { n.headroom = headroom })
}

func (c *call) mayLead() {
	n, may := c.node(), choice(c, map[string]bool{"yes": true, "no": false})
	c.locked(func() { n.mayLead = may })
}

// files lists the file that the second word names, or those under that directory.
func (c *call) files() []string { return filesUnder(c.node().disk, c.words[1]) }

func filesUnder(disk vfs.FS, name string) (files []string) {
	children, err := disk.List(name)
	if err != nil {
		return []string{name}
	}
	for _, child := range children {
		files = append(files, filesUnder(disk, path.Join(name, child))...)
	}
	return files
}

func (c *call) damage() {
	disk, text := c.node().disk, c.text("at")
	for _, file := range c.files() {
		content, err := vfs.ReadFile(disk, file)
		c.must(err)
		offset := len(content) / 2
		if text != "" {
			offset = bytes.Index(content, []byte(text))
		}
		if offset >= 0 {
			c.must(disk.FlipBit(file, int64(offset), 0))
			return
		}
	}
	c.t.Fatalf("%q is not in %s", text, c.words[1])
}

func (c *call) delete() {
	for _, file := range c.files() {
		c.must(c.node().disk.Remove(file))
		c.must(c.node().disk.SyncDir(path.Dir(file)))
	}
}

func (c *call) copy() {
	disk := c.node().disk
	for _, file := range c.files() {
		content, err := vfs.ReadFile(disk, file)
		c.must(err)
		to := c.words[2] + strings.TrimPrefix(file, c.words[1])
		c.must(disk.MkdirAll(path.Dir(to)))
		c.must(vfs.WriteAtomic(disk, to, content))
	}
}

func (c *call) state() {
	for _, n := range c.running() {
		if m := n.process.machines[c.shard]; m != nil {
			_, words := m.capture()
			n.say("has", words...)
		}
	}
}

func (c *call) status() {
	n := c.node()
	s := c.statusOf(n)
	if s.Leader == 0 {
		n.say("no leader")
	} else {
		n.say("leader", namesOf([]raftgroup.ID{s.Leader})...)
	}
	n.say("voters", namesOf(s.Voters)...)
	if len(s.Learners) > 0 {
		n.say("learners", namesOf(s.Learners)...)
	}
	for _, f := range s.Followers {
		switch {
		case !f.Present:
			n.say(fmt.Sprintf("n%d is away", f.ID.Node()))
		case !f.InStep:
			n.say(fmt.Sprintf("n%d is behind", f.ID.Node()))
		}
	}
}

func (c *call) storage() {
	p := c.process()
	pins := 0
	c.locked(func() { pins = p.machines[c.shard].pins })
	var held []string
	for name, holds := range map[string]bool{
		"a checkpoint is due":          p.host.CheckpointIsDue(),
		"entries are in scratch files": len(filesUnder(p.disk, scratchDir)) > 0,
		"a snapshot is pinned":         pins > 0,
		"the log is long":              p.host.SealedLog() > 64<<10,
	} {
		if holds {
			held = append(held, name)
		}
	}
	if held == nil {
		held = []string{"holds nothing extra"}
	}
	for _, name := range slices.Sorted(slices.Values(held)) {
		p.say(name)
	}
}

func (c *call) examine() {
	n := c.node()
	readable, damage, err := raftgroup.Examine(n.disk, logDir, tailFile, []raftgroup.Group{n.replicas[c.shard]})
	c.must(err)
	if r := readable[0]; r.Fault != nil {
		n.say("bad manifest")
	} else if len(r.State) > 0 {
		n.say("manifest", strings.Fields(string(r.State))...)
	}
	for _, step := range readable[0].Steps {
		switch {
		case step.Damage != nil && step.Damage.Known:
			n.say("one entry is damaged")
		case step.Damage != nil:
			n.say("entries may be lost")
		case len(step.Data) > 0:
			n.say("log", wordOf(step.Data))
		}
	}
	for _, cause := range damage {
		n.say("reports: " + cause.Error())
	}
}
