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

// orphanVhost is the vhost for queues whose definitions are lost.
const orphanVhost = "/"

// Options say what to check. Only FS and Dir are required.
type Options struct {
	FS  vfs.FS
	Dir string
	// SalvageInto is an empty or new directory, to be made a single node's with all that is sound.
	SalvageInto string
	// Progress is told of the bytes that have been read, and of about how many there are. Its error ends the check.
	Progress func(done, total int64) error
}

type inspection struct {
	Options
	findings
	catalog *catalog.Catalog
	// catalogDamaged says that the catalog may lack a queue which had not been deleted.
	catalogDamaged bool
	queues         map[uint64]shard.Definition
	shards         map[uint32]*shard.Offline
}

// Run returns an error only if it could not finish. Damage is in its report.
func Run(o Options) (report apitypes.Check, _ error) {
	replicas, err := membership.ReadLocalReplicas(o.FS, o.Dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(replicas.Groups) == 0 {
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
	if err := in.recover(replicas); err != nil {
		return report, err
	}
	if err := in.copy(); err != nil {
		return report, err
	}
	return in.report(replicas.Member), nil
}

func (in *inspection) recover(replicas membership.LocalReplicas) error {
	if replicas.Fault != nil {
		in.record(replicas.Fault, lostIdentity)
	}
	readable, damage, err := raftgroup.Examine(in.FS, replicas.Log, replicas.Carry, replicas.Groups)
	if err != nil {
		return err
	}
	for _, cause := range damage {
		in.record(cause, "")
	}
	for i, g := range replicas.Groups {
		if g.Shard == membership.Catalog {
			err = in.recoverCatalog(readable[i])
		} else {
			err = in.recoverShard(g, readable[i])
		}
		readable[i] = (raftgroup.Readable{})
		if err != nil {
			return fmt.Errorf("recovering %s: %w", filepath.Dir(g.Manifest), err)
		}
	}
	in.handleOrphans()
	return nil
}

func (in *inspection) recoverCatalog(r raftgroup.Readable) (err error) {
	in.catalogDamaged = r.Fault != nil
	if in.catalogDamaged {
		in.record(r.Fault, lostCatalog)
		in.catalog.RecoverRecords(r.State)
	} else {
		err = in.catalog.Apply(r.State)
	}
	for _, step := range r.Steps {
		switch {
		case err != nil:
		case step.Damage != nil && step.Damage.Known:
			in.catalogDamaged = in.record(step.Damage.Cause, lostDefinitions)
		case step.Damage != nil:
			in.catalogDamaged = in.record(step.Damage.Cause, perhapsDefinitions)
		case in.catalogDamaged:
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
		harm.Repeats = in.record(r.Fault, lostManifest)
		err = s.Rebuild(in.queues, func(cause error) error {
			harm.Uncertain = in.record(cause, lostRestOfPack)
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
		harm.Repeats, harm.Uncertain = true, !in.recordLogDamage(step.Damage) || harm.Uncertain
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

// handleOrphans deals with the backlogs that the catalog does not have, or has as another kind of queue.
func (in *inspection) handleOrphans() {
	defined := map[uint64]*catalog.Queue{}
	for _, q := range in.catalog.Queues() {
		defined[q.ID] = q
	}
	for _, s := range in.shards {
		for id, n := range s.Messages() {
			switch definition, known := in.queues[id]; {
			case known && (n == 0 || s.IsStream(id) == (definition.Stream != nil)):
			case in.catalogDamaged && n > 0:
				in.catalog.Adopt(orphanVhost, id, s.IsStream(id), defined[id])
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
	progress := &progressWriter{show: in.Progress}
	for _, number := range slices.Sorted(maps.Keys(in.shards)) {
		shares = append(shares, backup.Share{Number: number, Recoveries: membership.RecoveriesOf(in.catalog, number), After: after})
		packs, bytes := in.shards[number].DiskUsage()
		after, progress.total = after+uint64(packs), progress.total+bytes
	}
	return backup.Write(out, backup.About{}, in.catalog.Snapshot(), func(out io.Writer) error {
		for _, share := range shares {
			if err := share.Write(io.MultiWriter(progress, out), in.shards[share.Number], in.recordLoss); err != nil {
				return err
			}
		}
		return nil
	})
}

type progressWriter struct {
	done, total int64
	show        func(done, total int64) error
}

func (m *progressWriter) Write(b []byte) (int, error) {
	m.done += int64(len(b))
	if m.show != nil {
		return len(b), m.show(m.done, max(m.done, m.total))
	}
	return len(b), nil
}
