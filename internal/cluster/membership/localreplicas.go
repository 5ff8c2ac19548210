package membership

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// LocalReplicas are the groups in a stopped node's data directory.
type LocalReplicas struct {
	// Groups are in the order of their shards, and so begin with the catalog's. They have no machines.
	Groups     []raftgroup.Group
	Log, Carry string
	// Member says that the node belongs to a cluster. Fault is what is wrong with its identity file, if anything.
	Member bool
	Fault  error
}

// ReadLocalReplicas lists the groups from the identity file, or without a usable one from the names of the directories. A
// directory that is no node's has no groups.
func ReadLocalReplicas(files vfs.FS, dir string) (h LocalReplicas, _ error) {
	names, err := files.List(dir)
	if err != nil {
		return h, err
	}
	h.Log, h.Carry = filepath.Join(dir, LogDir), filepath.Join(dir, carryFile)
	id, err := readIdentity(files, dir)
	h.Member = !errors.Is(err, fs.ErrNotExist)
	if record.IsDamage(err) || vfs.IsUnreadable(err) {
		h.Fault = err
	} else if err != nil && h.Member {
		return h, err
	}
	replicas := id.Replicas
	if err != nil {
		replicas = replicasNamed(names)
		if !h.Member && slices.Contains(names, carryFile) {
			h.Member, h.Fault = true, fmt.Errorf("%s is %w", filepath.Join(dir, identityFile), record.ErrMissing)
		}
		if len(replicas) > 0 || slices.Contains(names, LogDir) {
			replicas[Catalog] = raftgroup.First
		}
		if len(replicas) == 1 && !h.Member {
			replicas[catalog.DataShard] = raftgroup.First
		}
	}
	for _, number := range slices.Sorted(maps.Keys(replicas)) {
		self := replicas[number]
		h.Groups = append(h.Groups, raftgroup.Group{Shard: uint64(number), Self: self, Manifest: filepath.Join(dir, ReplicaDir(number, self), Manifest)})
	}
	return h, nil
}

// replicasNamed is the reverse of ReplicaDir, and returns the latest generation of each shard.
func replicasNamed(names []string) map[uint32]raftgroup.ID {
	replicas := map[uint32]raftgroup.ID{}
	for _, name := range names {
		var number uint32
		var generation uint64
		_, _ = fmt.Sscanf(name, shardPrefix+"%d.%d", &number, &generation) // what it cannot read stays zero
		if id := raftgroup.NewID(raftgroup.First.Node(), generation); name == ReplicaDir(number, id) {
			replicas[number] = max(replicas[number], id)
		}
	}
	return replicas
}

// RecoveriesOf returns a shard's [Shard.Recoveries] from a catalog's layout, or zero.
func RecoveriesOf(c *catalog.Catalog, number uint32) uint64 {
	if l, err := decodeLayout(c.Layout()); err == nil && int(number) < len(l.Shards) {
		return l.Shards[number].Recoveries
	}
	return 0
}
