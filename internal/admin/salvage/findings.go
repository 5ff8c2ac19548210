package salvage

import (
	"cmp"
	"errors"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The effects of damage.
const (
	harmless           = "Nothing is lost by it."
	lostIdentity       = "The node's place in its cluster is lost, but no message."
	lostCatalog        = "The definitions were read from it as far as they could be. Any may be missing or altered, so import an export of them."
	lostDefinitions    = "One change of definitions is lost."
	perhapsDefinitions = "Changes of definitions may be lost."
	lostManifest       = "The messages were gathered from the packs and the log. Acked ones may come back, and some may be there twice. " +
		"Streams may have other offsets, and have lost those of their groups."
	lostRestOfPack = "The messages in the rest of that pack are lost, and cannot be counted without the manifest."
	lostMessages   = "The messages in the damaged blocks are lost."
	lostInOutbox   = "Messages that were on their way to another shard may be lost."
	lostEntry      = "One write is lost, with the messages that were in it."
	lostEntries    = "Whatever was written there is lost, and can be counted only in part."
	afterLoss      = "Later messages are kept even if they were acked. Streams that lost any have lower offsets from there on, " +
		"and groups are back at the offsets that they had."
)

type findings struct {
	files   []string // in the order found
	damage  map[string]*apitypes.Damage
	seen    map[string]bool // the texts of faults
	touched map[uint64]*apitypes.Touched
	gaps    map[uint64]int // the offsets that each stream has for lost messages
}

func newFindings() findings {
	return findings{damage: map[string]*apitypes.Damage{}, seen: map[string]bool{}, touched: map[uint64]*apitypes.Touched{}, gaps: map[uint64]int{}}
}

// record adds a fault, with its effect if it has one. It always returns true, so that a caller can set a flag with it.
func (f *findings) record(cause error, effect string) bool {
	file := cause.Error()
	if damage, is := errors.AsType[*record.DamageError](cause); is {
		file = damage.Path
	}
	if f.damage[file] == nil {
		f.files, f.damage[file] = append(f.files, file), &apitypes.Damage{Problem: cause.Error()}
	}
	d := f.damage[file]
	if !f.seen[cause.Error()] {
		f.seen[cause.Error()] = true
		d.Faults++
	}
	if effect != "" && !slices.Contains(d.Effects, effect) {
		d.Effects = append(d.Effects, effect)
	}
	return true
}

func (f *findings) touch(queue uint64) *apitypes.Touched {
	if f.touched[queue] == nil {
		f.touched[queue] = new(apitypes.Touched)
	}
	return f.touched[queue]
}

// recordLogDamage reports whether it could count the messages that a shard has lost with part of the log.
func (f *findings) recordLogDamage(b *raftgroup.Damage) (counted bool) {
	defer f.record(b.Cause, afterLoss)
	for id, n := range shard.CountInDamagedEntry(b.Suspect) {
		f.touch(id).Lost += n
	}
	if b.Guessed {
		f.record(b.Cause, lostEntry)
	} else {
		f.record(b.Cause, lostEntries)
	}
	return b.Guessed
}

func (f *findings) recordLoss(l backlog.Loss) error {
	switch {
	case l.Messages == 0:
		f.record(l.Cause, "")
	case shard.IsOutbox(l.Queue):
		f.record(l.Cause, lostInOutbox)
	default:
		f.record(l.Cause, lostMessages)
		t := f.touch(l.Queue)
		t.Lost += l.Messages
		if l.Offsets.To > 0 {
			t.Offsets, f.gaps[l.Queue] = append(t.Offsets, [2]uint64{l.Offsets.From, l.Offsets.To - 1}), f.gaps[l.Queue]+l.Messages
		}
	}
	return unlessDamage(l.Cause)
}

// unlessDamage passes on what says nothing about a file's contents, such as a lack of permission.
func unlessDamage(err error) error {
	if record.IsDamage(err) || vfs.IsUnreadable(err) {
		return nil
	}
	return err
}

func (in *inspection) report(member bool) apitypes.Check {
	r := apitypes.Check{Damage: []apitypes.Damage{}, Touched: []apitypes.Touched{}, Member: member}
	for _, file := range in.files {
		d := *in.damage[file]
		if d.Effects == nil {
			d.Effects = []string{harmless}
		}
		r.Damage = append(r.Damage, d)
	}
	kept := map[uint64]int{}
	for _, s := range in.shards {
		for id, n := range s.Messages() {
			kept[id] = max(kept[id], n) // a queue that was being relocated may be in two
		}
	}
	queues := in.catalog.Queues()
	for _, q := range queues {
		kept[q.ID] -= in.gaps[q.ID]
		if member && q.Durable && in.shards[q.Shard()] == nil && kept[q.ID] == 0 {
			r.Elsewhere++
		}
		if t := in.touched[q.ID]; t != nil {
			t.Vhost, t.Name, t.Delays, t.Kept, t.Offsets = q.Vhost, q.Name, q.Hidden, kept[q.ID], mergeRuns(t.Offsets)
			r.Touched = append(r.Touched, *t)
		}
	}
	slices.SortFunc(r.Touched, func(a, b apitypes.Touched) int {
		return cmp.Or(cmp.Compare(b.Lost, a.Lost), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	var all backup.About
	all.Count(queues, kept)
	r.Queues, r.Messages = all.Queues, all.Messages
	return r
}

func mergeRuns(runs [][2]uint64) (all [][2]uint64) {
	slices.SortFunc(runs, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	for _, run := range runs {
		if n := len(all); n > 0 && all[n-1][1]+1 == run[0] {
			all[n-1][1] = run[1]
		} else {
			all = append(all, run)
		}
	}
	return all
}
