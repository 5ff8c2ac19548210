package membership_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	script "github.com/usagi-mq/usagi/test/clusterscript"
)

func TestScripts(t *testing.T) {
	script.Run(t, func() script.Commands {
		return script.Commands{
			"members": members, "replicas": replicas, "leaders": leaders, "queues": queues, "stored": stored,
			"readiness": readiness, "leases": leases, "await-lease": awaitLease, "confirm-leadership": confirmLeadership,
			"drain": drain, "resume": resume, "remove": remove, "copies": copies, "rebalance": rebalance, "shrink": shrink,
			"alarm": alarm, "alarms": alarms, "spare-disk": spareDisk, "damage": damage, "delete-file": deleteFile, "has-file": hasFile,
		}
	})
}

// members NODE lists the members, as that node knows them.
func members(s *script.Step) {
	status := s.Node().Status()
	for _, m := range status.Members {
		health := "down"
		if status.View[m.ID].Up() {
			health = "up"
		}
		s.Printf("%s: number %d at %s, %s, %s", m.Name, m.ID, m.Address, m.State, health)
	}
}

// replicas NODE lists the voters that each Raft group has, and what it still lacks to match the layout.
func replicas(s *script.Step) {
	status := s.Node().Status()
	for number := range uint32(len(status.Shards)) {
		var names []string
		for _, id := range status.Voters(number) {
			names = append(names, status.NameOf(id.Node()))
		}
		slices.Sort(names)
		if awaits := status.Awaits(number, status.View); awaits != "" {
			names = append(names, "("+awaits+")")
		}
		s.Printf("%s: %s", shardName(number), strings.Join(names, " "))
	}
}

func shardName(number uint32) string {
	if number == membership.Catalog {
		return "catalog"
	}
	return fmt.Sprint("shard ", number)
}

// leaders NODE [of=NODE] counts the data shards that each member leads, or lists the groups that one does.
func leaders(s *script.Step) {
	n, only := s.Node(), s.Option("of")
	for _, m := range n.Layout().Members {
		var led []string
		for number := range uint32(len(n.Layout().Shards)) {
			if leader, _ := n.Leader(number); leader == m.ID && (only != "" || number != membership.Catalog) {
				led = append(led, shardName(number))
			}
		}
		switch only {
		case "":
			s.Printf("%s leads %d", m.Name, len(led))
		case m.Name:
			s.Printf("%s leads %s", m.Name, cmp.Or(strings.Join(led, ", "), "nothing"))
		}
	}
}

// queues NODE lists the queues in that node's catalog, by where they are.
func queues(s *script.Step) {
	n, places := s.Node(), map[string][]string{}
	for _, q := range n.Catalog.Queues() {
		place, name := shardName(q.Shard()), q.Name
		if node, local := catalog.NodeOf(q.Shard()); local {
			place = "local to " + n.Layout().NameOf(node)
		}
		if slices.Contains(n.Relocating(), q) {
			name += fmt.Sprintf(" (going to shard %d)", q.Placement().To)
		}
		places[place] = append(places[place], name)
	}
	for _, place := range slices.Sorted(maps.Keys(places)) {
		slices.Sort(places[place])
		s.Printf("%s: %s", place, strings.Join(places[place], " "))
	}
	if len(places) == 0 {
		s.Printf("no queues")
	}
}

// stored NODE describes a data directory, and checks that it has the files of its replicas and of no others.
func stored(s *script.Step) {
	member, err := membership.ReadStoredMember(s.Disk(), script.DataDir)
	if err != nil {
		s.Printf("error: %v", err)
		return
	}
	s.Printf("%s knows of %v, and has replicas of the data shards %v", member.Name, member.Others, member.Shards)
	local, err := membership.ReadLocalReplicas(s.Disk(), script.DataDir)
	s.Must(err)
	names, err := s.Disk().List(script.DataDir)
	s.Must(err)
	for _, name := range names {
		inUse := slices.ContainsFunc(local.Groups, func(g raftgroup.Group) bool { return path.Base(path.Dir(g.Manifest)) == name })
		if strings.HasPrefix(name, "damaged-") || strings.HasPrefix(name, "shard-") && !inUse {
			s.Printf("it also has %s", name)
		}
	}
}

// leases says which running nodes have one.
func leases(s *script.Step) {
	for _, n := range s.Nodes() {
		s.Printf("%s %s", n.Name(), n.LeaseState())
	}
}

// readiness says which running nodes are ready, and why the others are not.
func readiness(s *script.Step) {
	for _, n := range s.Nodes() {
		s.Printf("%s is %s", n.Name(), cmp.Or(n.Unready(), "ready"))
	}
}

// await-lease NODE waits as a client's request would.
func awaitLease(s *script.Step) {
	n := s.Node()
	s.Go(func() (string, error) {
		err := n.AwaitCatalog()
		return fmt.Sprintf("has it, and knows %d queues", len(n.Catalog.Queues())), err
	})
}

// confirm-leadership NODE shard=NUMBER
func confirmLeadership(s *script.Step) {
	n, number := s.Node(), uint32(s.Number("shard"))
	s.Go(func() (string, error) { return "it leads", n.ConfirmLeadership(n.Life, number) })
}

type progress = func(membership.Progress)

// operate runs an operator's command on the node that the first word names.
func operate(s *script.Step, do func(context.Context, *script.Node, progress) error) {
	n := s.Node()
	s.Go(func() (string, error) { return "done", do(n.Life, n, func(membership.Progress) {}) })
}

// drain NODE MEMBER
func drain(s *script.Step) {
	operate(s, func(ctx context.Context, n *script.Node, p progress) error { return n.Drain(ctx, s.Words[1], p) })
}

// resume NODE MEMBER
func resume(s *script.Step) {
	operate(s, func(ctx context.Context, n *script.Node, p progress) error { return n.Resume(ctx, s.Words[1], p) })
}

// remove NODE MEMBER [force=yes]
func remove(s *script.Step) {
	force := s.Flag("force")
	operate(s, func(ctx context.Context, n *script.Node, p progress) error {
		return n.Remove(ctx, s.Words[1], force, p)
	})
}

// shrink COUNT keeps so many of the pods mq-0.set, mq-1.set and so on, and gives up after 30 s.
func shrink(s *script.Step) {
	replicas, err := strconv.Atoi(s.Words[0])
	s.Must(err)
	set := membership.StatefulSet{Name: "mq", Domain: "set:1", Replicas: replicas}
	network, secret := s.Outsider()
	s.Go(func() (string, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		removed, err := membership.Shrink(ctx, network, func() ([]byte, error) { return secret, nil }, set, func(string) {})
		return fmt.Sprint("removed ", removed), err
	})
}

// copies NODE count=NUMBER
func copies(s *script.Step) {
	count := s.Number("count")
	operate(s, func(ctx context.Context, n *script.Node, p progress) error { return n.SetCopies(ctx, count, p) })
}

// rebalance NODE
func rebalance(s *script.Step) {
	operate(s, func(ctx context.Context, n *script.Node, p progress) error { return n.Rebalance(ctx, p) })
}

// alarm NODE [REASON] raises the node's alarm, or clears it.
func alarm(s *script.Step) { s.Node().SetAlarm(strings.Join(s.Words[1:], " ")) }

// alarms lists those that each running node knows another to have.
func alarms(s *script.Step) {
	for _, n := range s.Nodes() {
		if reason, from := n.Alarm(); reason != "" {
			s.Printf("%s waits for %s: %s", n.Name(), from, reason)
		}
	}
}

// spare-disk NODE bytes=BYTES
func spareDisk(s *script.Step) { s.Node().SpareDisk.Store(int64(s.Number("bytes"))) }

// damage NODE FILE flips a bit in a file of the data directory.
func damage(s *script.Step) { s.Must(s.Disk().FlipBit(path.Join(script.DataDir, s.Words[1]), 30, 0)) }

// delete-file NODE FILE
func deleteFile(s *script.Step) { s.Must(s.Disk().Remove(path.Join(script.DataDir, s.Words[1]))) }

// has-file NODE FILE
func hasFile(s *script.Step) {
	names, err := s.Disk().List(script.DataDir)
	s.Must(err)
	s.Printf("%s has the file %s: %t", s.Words[0], s.Words[1], slices.Contains(names, s.Words[1]))
}
