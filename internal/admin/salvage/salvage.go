package salvage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// orphanage is the vhost for queues whose definitions are lost.
const orphanage = "/"

// Options say what to check. Only FS and Dir are required.
type Options struct {
	FS  vfs.FS
	Dir string
	// SalvageInto is an empty or new directory, to be made a lone node's with all that is sound.
	SalvageInto string
	// Progress is told of the bytes that have been read, and of about how many there are. Its error ends the check.
	Progress func(done, total int64) error
}

type inspection struct {
	Options
	findings
	catalog *catalog.Catalog
	// doubted says that the catalog may lack a queue which had not been deleted.
	doubted bool
	queues  map[uint64]shard.Definition
	shards  map[uint32]*shard.Offline
}

// Run gives an error only if it could not finish. Damage is in its report.
func Run(o Options) (report apitypes.Check, _ error) {
	held, err := membership.ReadLocalReplicas(o.FS, o.Dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(held.Groups) == 0 {
		return report, fmt.Errorf("%s is not a node's data directory", o.Dir)
	} else if err != nil {
		return report, err
	}
	lock, err := datadir.Lock(o.FS, o.Dir)
	if err != nil {
		return report, err
	}
	defer lock.Close()
	in := &inspection{Options: o, findings: newFindings(), catalog: catalog.Offline(), shards: map[uint32]*shard.Offline{}}
	defer func() {
		for _, s := range in.shards {
			s.Close()
		}
	}()
	if err := in.recover(held); err != nil {
		return report, err
	}
	if err := in.copy(); err != nil {
		return report, err
	}
	return in.report(held.Member), nil
}

func (in *inspection) recover(held membership.LocalReplicas) error {
	if held.Fault != nil {
		in.note(held.Fault, lostIdentity)
	}
	remains, damage, err := raftgroup.Examine(in.FS, held.Log, held.Carry, held.Groups)
	if err != nil {
		return err
	}
	for _, cause := range damage {
		in.note(cause, "")
	}
	for i, g := range held.Groups {
		if g.Shard == membership.Catalog {
			err = in.recoverCatalog(remains[i])
		} else {
			err = in.recoverShard(g, remains[i])
		}
		remains[i] = (raftgroup.Readable{})
		if err != nil {
			return fmt.Errorf("recovering %s: %w", filepath.Dir(g.Manifest), err)
		}
	}
	in.seeToOrphans()
	return nil
}

func (in *inspection) recoverCatalog(r raftgroup.Readable) (err error) {
	in.doubted = r.Fault != nil
	if in.doubted {
		in.note(r.Fault, lostCatalog)
		in.catalog.RecoverRecords(r.State)
	} else {
		err = in.catalog.Apply(r.State)
	}
	for _, step := range r.Steps {
		switch {
		case err != nil:
		case step.Damage != nil && step.Damage.Known:
			in.doubted = in.note(step.Damage.Cause, lostDefinitions)
		case step.Damage != nil:
			in.doubted = in.note(step.Damage.Cause, perhapsDefinitions)
		case in.doubted:
			err = in.catalog.ApplyAfterLoss(step.Data)
		default:
			err = in.catalog.Apply(step.Data)
		}
	}
	in.catalog.Start()
	in.queues = backup.Queues(in.catalog)
	return err
}

func (in *inspection) recoverShard(g raftgroup.Group, r raftgroup.Readable) error {
	if r.Fault != nil {
		r.State = nil
	}
	s, err := shard.OpenOffline(in.FS, filepath.Dir(g.Manifest), r.State)
	if err != nil {
		return err
	}
	in.shards[uint32(g.Shard)] = s
	var harm apitypes.Touched
	if r.Fault != nil {
		harm.Repeats = in.note(r.Fault, lostManifest)
		err = s.Rebuild(in.queues, func(cause error) error {
			harm.Uncertain = in.note(cause, lostRestOfPack)
			return unlessDamage(cause)
		})
	}
	for _, step := range r.Steps {
		if err != nil {
			return err
		} else if step.Damage == nil {
			err = s.Apply(step.Data)
			continue
		}
		s.MarkLogGap(in.queues)
		harm.Repeats, harm.Uncertain = true, !in.noteEntry(step.Damage) || harm.Uncertain
	}
	messages := s.Messages()
	for _, q := range in.catalog.Queues() {
		if _, known := messages[q.ID]; !known && q.Shard() == uint32(g.Shard) { // its creation was lost too
			messages[q.ID] = 0
		}
	}
	for id, n := range messages {
		if harm.Uncertain || harm.Repeats && n > 0 {
			t := in.touch(id)
			t.Uncertain, t.Repeats = harm.Uncertain, harm.Repeats && n > 0
		}
	}
	return err
}

// seeToOrphans deals with the backlogs that the catalog does not have, or has as another kind of queue.
func (in *inspection) seeToOrphans() {
	defined := map[uint64]*catalog.Queue{}
	for _, q := range in.catalog.Queues() {
		defined[q.ID] = q
	}
	for _, s := range in.shards {
		for id, n := range s.Messages() {
			switch definition, known := in.queues[id]; {
			case known && (n == 0 || s.IsStream(id) == (definition.Stream != nil)):
			case in.doubted && n > 0:
				in.catalog.Adopt(orphanage, id, s.IsStream(id), defined[id])
				in.touch(id).Renamed = true
			default:
				s.Drop(id)
			}
		}
	}
}

// copy makes the backup, and restores it if that is wanted.
func (in *inspection) copy() error {
	if in.SalvageInto == "" {
		return in.writeBackup(io.Discard)
	}
	r, w := io.Pipe()
	restored := make(chan error)
	go func() {
		_, err := backup.Restore(in.FS, in.SalvageInto, r, "the salvage")
		r.CloseWithError(err)
		restored <- err
	}()
	err := in.writeBackup(w)
	w.Close()
	return cmp.Or(err, <-restored)
}

func (in *inspection) writeBackup(out io.Writer) error {
	var shares []backup.Share
	var after uint64
	progress := &meter{show: in.Progress}
	for _, number := range slices.Sorted(maps.Keys(in.shards)) {
		shares = append(shares, backup.Share{Number: number, Recoveries: membership.RecoveriesOf(in.catalog, number), After: after})
		packs, bytes := in.shards[number].DiskUsage()
		after, progress.total = after+uint64(packs), progress.total+bytes
	}
	return backup.Write(out, backup.About{}, in.catalog.Snapshot(), func(out io.Writer) error {
		for _, share := range shares {
			if err := share.Write(io.MultiWriter(progress, out), in.shards[share.Number], in.noteLoss); err != nil {
				return err
			}
		}
		return nil
	})
}

type meter struct {
	done, total int64
	show        func(done, total int64) error
}

func (m *meter) Write(b []byte) (int, error) {
	m.done += int64(len(b))
	if m.show != nil {
		return len(b), m.show(m.done, max(m.done, m.total))
	}
	return len(b), nil
}
