package membership

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// An operation that is interrupted goes on without its caller, as far as it had been begun, and may be repeated.

// Progress is how far an operation has come with one of its steps.
type Progress struct {
	Step        string // what is being counted
	Done, Total int
	// Waiting says for what, if that is known.
	Waiting string
}

// Drain has a node lead nothing, and give up the replicas that other nodes can take.
func (n *Node) Drain(ctx context.Context, name string, progress func(Progress)) error {
	return n.operate(ctx, progress, func(l *Layout) error {
		m, err := l.requireMember(name)
		if err == nil && m.State == Active && len(l.membersIn(Active)) == 1 {
			return refusal.New(refusal.Precondition, "node '%s' is the last that is active, so no other could take its work", name)
		} else if err == nil {
			m.State = Drained
		}
		return err
	})
}

// Resume undoes Drain, or a Remove that has not finished. Rebalance then gives the node its share.
func (n *Node) Resume(ctx context.Context, name string, progress func(Progress)) error {
	return n.operate(ctx, progress, func(l *Layout) error {
		m, err := l.requireMember(name)
		if err == nil {
			m.State = Active
		}
		return err
	})
}

// Remove takes a node's replicas elsewhere, and ends its membership. With force, each shard that has lost
// its majority to nodes that are down carries on from its best remaining replica, or else begins empty.
func (n *Node) Remove(ctx context.Context, name string, force bool, progress func(Progress)) error {
	return n.operate(ctx, progress, func(l *Layout) error { return n.markLeaving(l, name, force) })
}

func (n *Node) markLeaving(l *Layout, name string, force bool) error {
	m, err := l.requireMember(name)
	switch {
	case err != nil:
		return err
	case m.ID == n.id:
		return refusal.New(refusal.Precondition, "node '%s' would stop before it could answer: ask another node to remove it", name)
	}
	return n.beginRemoval(l, m, force)
}

// unseenTerms allows for elections that another node has heard of, and this one has not.
const unseenTerms = 100

func (n *Node) beginRemoval(l *Layout, m *Member, force bool) error {
	if m.State == Active && len(l.membersIn(Active)) == 1 {
		return refusal.New(refusal.Precondition, "node '%s' is the last that is active: resume another first", m.Name)
	}
	m.State = Leaving
	view := n.View()
	for number := uint32(1); int(number) < len(l.Shards); number++ {
		if l.Shards[number].On(m.ID) == 0 || view[m.ID].Up() || !l.lostMajority(number, view) {
			continue
		}
		if !force {
			return refusal.New(refusal.Precondition, "shard %d has lost its majority, so node '%s' cannot be replaced there: bring a node back, "+
				"or force the removal, which may lose confirmed messages", number, m.Name)
		}
		l.recoverShard(number, l.bestSurvivor(number, view), n.id)
		_, term := n.LeaderAndTerm(number)
		l.Shards[number].PastTerm = term + unseenTerms
	}
	return nil
}

// lostMajority says whether a shard has no leader, and too few of its voters are up to elect one.
func (l *Layout) lostMajority(number uint32, view View) bool {
	if _, ok := view.Leader(number); ok {
		return false
	}
	best := l.bestSurvivor(number, view)
	status, _ := view[best.Node()].Replica(number)
	up := slices.DeleteFunc(slices.Clone(status.Voters), func(id raftgroup.ID) bool { return !view[id.Node()].Up() })
	return 2*len(up) <= len(status.Voters)
}

// bestSurvivor returns the replica with the most recent log among those of a shard that are up, or zero.
func (l *Layout) bestSurvivor(number uint32, view View) (best raftgroup.ID) {
	var most raftgroup.EntryID
	for _, m := range l.Members {
		s, ok := view[m.ID].Replica(number)
		if ok && view[m.ID].Up() && s.Self == l.Shards[number].On(m.ID) && (s.Last.Term > most.Term || s.Last.Term == most.Term && s.Last.Index > most.Index) {
			best, most = s.Self, s.Last
		}
	}
	return best
}

// SetCopies changes the number of replicas that each data shard has.
func (n *Node) SetCopies(ctx context.Context, copies int, progress func(Progress)) error {
	if copies < 1 || copies > MaxCopies {
		return refusal.New(refusal.Precondition, "the number of replicas is %d, but must be from 1 to %d", copies, MaxCopies)
	}
	return n.operate(ctx, progress, func(l *Layout) error {
		l.Copies = copies
		return nil
	})
}

func (l *Layout) requireMember(name string) (*Member, error) {
	if m := l.named(name); m != nil {
		return m, nil
	}
	var names []string
	for _, m := range l.Members {
		names = append(names, m.Name)
	}
	return nil, refusal.New(refusal.NotFound, "no node '%.255s' in the cluster, which has %s", name, strings.Join(names, ", "))
}

// operate changes the layout, and waits until the cluster is as that says.
func (n *Node) operate(ctx context.Context, progress func(Progress), revise func(*Layout) error) error {
	if _, err := n.changeLayout(revise); err != nil {
		return err
	}
	defer n.letLeadersReport()
	return n.watch(ctx, progress, func() Progress { return n.Layout().progress(n.View()) })
}

// progress says how far the cluster is from being as the layout has it.
func (l *Layout) progress(view View) Progress {
	p := Progress{Step: "shards in place", Total: len(l.Shards)}
	for number := range l.Shards {
		if waiting := l.Awaits(uint32(number), view); waiting == "" {
			p.Done++
		} else if p.Waiting == "" {
			p.Waiting = fmt.Sprintf("shard %d: %s", number, waiting)
		}
	}
	if p.Done == p.Total && (l.needsArranging(view) || len(l.membersIn(Leaving)) > 0) {
		p.Done, p.Waiting = p.Done-1, "the catalog's leader has the last word"
	}
	return p
}

// watch reports each change of a step's progress, until it is done.
func (n *Node) watch(ctx context.Context, progress func(Progress), look func() Progress) error {
	ctx, cancel := untilEither(ctx, n.life)
	defer cancel()
	for last := (Progress{}); ; {
		if err := n.AwaitCatalog(); err != nil {
			return err
		}
		if p := look(); p != last {
			progress(p)
			last = p
		}
		if last.Done == last.Total {
			return nil
		}
		if !clock.Pause(ctx, pollEvery) {
			return ctx.Err()
		}
	}
}

// letLeadersReport waits a little, so that an operation does not seem to have left a fault: a new leader's first report lists
// followers that it has yet to hear from as behind.
func (n *Node) letLeadersReport() {
	n.poll(3*renewEvery, func() bool { return n.Layout().inStep(n.View()) })
}

// inStep says whether every voter that is up keeps up with its leader.
func (l *Layout) inStep(view View) bool {
	for number := range l.Shards {
		leader, _ := view.Leader(uint32(number))
		if slices.ContainsFunc(leader.Voters, func(id raftgroup.ID) bool { return view[id.Node()].Up() && !inStep(leader, id) }) {
			return false
		}
	}
	return true
}

// Awaits says what keeps a shard from being as the layout has it, if anything does.
func (l *Layout) Awaits(number uint32, view View) string {
	s := &l.Shards[number]
	leader, ok := view.Leader(number)
	if !ok {
		return "it has no leader"
	}
	for _, id := range s.Replicas {
		switch own, _ := view[id.Node()].Replica(number); {
		case slices.Contains(leader.Voters, id):
		case !view[id.Node()].Up():
			return fmt.Sprintf("%s, which is to have a replica, is down", l.NameOf(id.Node()))
		case own.Fetching > 0:
			return fmt.Sprintf("%s has copied %d%% of %d MiB", l.NameOf(id.Node()), 100*own.Fetched/own.Fetching, own.Fetching>>20)
		default:
			return l.NameOf(id.Node()) + " is catching up"
		}
	}
	fit := func(id raftgroup.ID) bool {
		m := l.Member(id.Node())
		return m != nil && m.State == Active && !view[m.ID].Maintenance
	}
	switch {
	case len(s.Leaving) > 0 || len(leader.Voters) > len(s.Replicas) || s.Survivor != 0:
		return "a replica has yet to leave"
	case !fit(leader.Self) && slices.ContainsFunc(s.Replicas, fit):
		return l.NameOf(leader.Self.Node()) + " has yet to hand it over"
	}
	return ""
}

// NameOf returns a node's name, or a stand-in if it is no longer a member.
func (l *Layout) NameOf(node uint64) string {
	if m := l.Member(node); m != nil {
		return m.Name
	}
	return fmt.Sprintf("former node %d", node)
}
