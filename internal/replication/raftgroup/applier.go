package raftgroup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// In a cluster each group has an applier: a goroutine that gives its machine the committed entries, and tells it when to lead
// and to follow. So a slow machine holds up no heartbeat, no sync and no other group.

// queueCommitted queues Raft's request to apply entries, which are all on this node's disk.
func (g *group) queueCommitted(request *raftpb.Message) {
	// Raft would be safe with the old members after a crash, but they may have no majority where the new have. So the commit
	// index is synced before a change of members is applied.
	if slices.ContainsFunc(request.Entries, changesMembers) {
		g.queued.needed, g.hardUnlogged = true, true
	}
	g.committed, g.onApplied = append(g.committed, request.Entries...), append(g.onApplied, request.Responses...)
	g.wakeApplier()
}

func (g *group) wakeApplier() { notify.Signal(g.applierWake) }

func (h *Host) runApplier(ctx context.Context, g *group) {
	for {
		more, err := h.applyCommitted(g)
		if more {
			g.wakeApplier()
		} else if err != nil {
			select {
			case h.failed <- err:
			default:
			}
			return
		}
		var retry <-chan time.Time
		removed, waitsToLead := h.updateReplica(g)
		if removed {
			return
		} else if waitsToLead {
			retry = time.After(lazyDelay)
		}
		select {
		case <-g.applierWake:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// updateReplica is an applier's work between entries: it takes the lead if it may, and lets go of old entries.
func (h *Host) updateReplica(g *group) (removed, waitsToLead bool) {
	g.machineMu.Lock()
	defer g.machineMu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.removed {
		return true, false
	}
	waitsToLead = h.leadIfElectedLocked(g)
	h.retainLocked(g)
	return false, waitsToLead
}

// applyCommitted applies a run of committed entries, and says whether another may be waiting.
func (h *Host) applyCommitted(g *group) (more bool, _ error) {
	g.machineMu.Lock()
	defer g.machineMu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.removed {
		return false, nil
	}
	g.followIfDeposed() // before another leader's entries are applied
	entries, err := g.takeCommitted()
	if err != nil || len(entries) == 0 {
		return false, err
	}

	h.mu.Unlock()
	g.applying.begin()
	for i := 0; i < len(entries) && err == nil; i++ {
		err = g.apply(entries[i])
	}
	g.applying.end()
	h.mu.Lock()
	if err != nil {
		return false, err
	}

	g.applied = entries[len(entries)-1].EntryID
	clear(entries)
	h.reportAppliedLocked(g)
	if h.cluster == nil {
		g.dropUpTo(g.applied.Index)
	}
	return len(g.committed) > 0, nil
}

// takeCommitted returns the next run of committed entries. A change of members, which it carries out, only ever comes first.
func (g *group) takeCommitted() (entries []Entry, _ error) {
	entries = g.taken[:0]
	for i, e := range g.committed {
		if changesMembers(e) && (i > 0 || e.GetIndex() > g.syncedCommit) {
			break
		}
		entry, err := g.entryFor(e)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	g.taken, g.committed = entries, slices.Delete(g.committed, 0, len(entries))
	return entries, nil
}

// entryFor returns a committed entry as its machine is to see it. If it is a change of members, that takes effect.
func (g *group) entryFor(e *raftpb.Entry) (Entry, error) {
	entry := Entry{EntryID: EntryID{e.GetIndex(), e.GetTerm()}}
	if changesMembers(e) {
		return entry, g.changeMembers(e)
	}
	entry.Data = e.Data
	if len(g.proposed) > 0 && g.proposed[0].index == entry.Index { // a deposed leader has forgotten its proposals
		entry.Context = g.proposed[0].context
		g.proposed[0], g.proposed = proposed{}, g.proposed[1:]
	}
	return entry, nil
}

func (g *group) apply(entry Entry) error {
	if err := g.Machine.Apply(entry); err != nil {
		return fmt.Errorf("applying entry %d to %s: %w", entry.Index, g.Manifest, err)
	}
	return nil
}

// reportAppliedLocked tells Raft, and whoever else waits, how far the machine has come.
func (h *Host) reportAppliedLocked(g *group) {
	done := 0
	for _, response := range g.onApplied {
		if response.Entries[len(response.Entries)-1].GetIndex() <= g.applied.Index {
			done++
		}
	}
	h.respondLocked(g, g.onApplied[:done])
	g.onApplied = slices.Delete(g.onApplied, 0, done)
	h.advanceLocked(g)
	if h.cluster != nil {
		g.finishReads()
		h.announceLocked(g, g.announced.leader)
		h.progress.Broadcast()
	}
}

func changesMembers(e *raftpb.Entry) bool { return e.GetType() != raftpb.EntryNormal }

func (g *group) changeMembers(e *raftpb.Entry) error {
	change := new(raftpb.ConfChange)
	if err := proto.Unmarshal(e.Data, change); err != nil {
		return fmt.Errorf("entry %d of %s: %w", e.GetIndex(), g.Manifest, err)
	}
	g.setMembers(e.GetIndex(), g.members().after(change))
	if g.node != nil {
		g.node.ApplyConfChange(change)
	}
	return nil
}
