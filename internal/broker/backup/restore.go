package backup

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/pack"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Restore turns an empty directory into the data directory of a single node with all that a backup has. If it fails it
// leaves the directory as it was. The counts in the description are of what was restored.
func Restore(files vfs.FS, dir string, in io.Reader, name string) (about About, _ error) {
	definitions, messages := membership.LoneGroup(dir, membership.Catalog), membership.LoneGroup(dir, catalog.DataShard)
	packs := filepath.Dir(messages.Manifest)
	r := reader{name: name, packs: func(id uint64) (io.WriteCloser, error) {
		file, err := files.Create(filepath.Join(packs, pack.Name(id)))
		if err != nil {
			return nil, err
		}
		return packFile{io.NewOffsetWriter(file, 0), file}, nil
	}}
	subdirs := []string{filepath.Base(packs), filepath.Base(filepath.Dir(definitions.Manifest))}
	err := datadir.Fill(files, dir, subdirs, func() error {
		if err := files.MkdirAll(packs); err != nil {
			return err
		}
		if err := r.read(in); err != nil {
			return err
		}
		c, err := catalog.AsSingleNode(r.catalog)
		if err != nil {
			return fmt.Errorf("the definitions in %s: %w", name, err)
		}
		state, counts, err := shard.Merge(files, packs, r.parts, Queues(c))
		if err != nil {
			return fmt.Errorf("the messages in %s: %w", name, err)
		}
		r.about.Count(c.Queues(), counts)
		// Kafka's leader epochs count a stream's moves and its cluster's recoveries, and must pass those of the backup.
		moves := uint64(1)
		for _, part := range r.parts {
			moves += part.Recoveries
		}
		c.AddMoves(moves)
		c.RecordRestore()
		return errors.Join(raftgroup.Bootstrap(files, messages, state), raftgroup.Bootstrap(files, definitions, c.Snapshot()))
	})
	return r.about, err
}

// Queues returns the durable queues of a started catalog.
func Queues(c *catalog.Catalog) map[uint64]shard.Definition {
	queues := map[uint64]shard.Definition{}
	for _, q := range c.Queues() {
		if q.Durable {
			queues[q.ID] = shard.Definition{Settings: *q.Settings()}
		}
	}
	return queues
}

// Count sets the numbers of durable queues and of their messages, given those by id.
func (a *About) Count(queues []*catalog.Queue, messages map[uint64]int) {
	a.Queues, a.Messages = 0, 0
	for _, q := range queues {
		a.Messages += messages[q.ID]
		if q.Durable && !q.Hidden {
			a.Queues++
		}
	}
}

// A packFile is durable once it is closed, but for its name.
type packFile struct {
	io.Writer
	file vfs.File
}

func (p packFile) Close() error { return errors.Join(p.file.Sync(), p.file.Close()) }
