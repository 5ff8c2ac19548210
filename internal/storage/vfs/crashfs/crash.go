package crashfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorSize = 512

// Crash cuts the power, and returns what the disk holds when it comes back. Each unsynced write
// is dropped, kept or torn at sector boundaries; each unsynced change of size, creation, rename
// and removal persists or not, whatever became of the others. Synced bytes are never harmed.
//
// The new FS has the same capacity and no hook. The old one fails every operation from now on,
// but Crash may be called on it again to draw another outcome of the same instant.
func (f *FS) Crash(rng *rand.Rand) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dead = true

	survivors := names{maps.Clone(f.durable.nodes), maps.Clone(f.durable.paths)}
	for _, m := range f.nameChanges {
		if rng.IntN(2) == 0 {
			survivors.apply(m)
		}
	}
	next := New()
	next.dirs, next.capacity = maps.Clone(f.dirs), f.capacity
	// In a fixed order, so that a seed always gives the same disk.
	for _, path := range slices.Sorted(maps.Keys(survivors.nodes)) {
		node := &inode{data: survivors.nodes[path].afterCrash(rng), refs: 1}
		next.files[path] = node
		next.durable.apply(nameChange{node: node, to: path})
		next.used += node.size()
	}
	return next
}

// Kill is kill -9: it returns the file system as the next process finds it, with everything that was written, and with
// what was not synced still liable to be lost in a later Crash. The old FS hands over its files and fails every
// operation from now on.
func (f *FS) Kill() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dead = true
	next := New()
	next.disk, f.disk = f.disk, next.disk
	next.used = 0
	for _, node := range next.files {
		node.refs = 1
		next.used += node.size()
	}
	return next
}

// afterCrash undoes the unsynced changes, and then redoes a random part of them.
func (n *inode) afterCrash(rng *rand.Rand) []byte {
	data := bytes.Clone(n.data)
	written := make([][]byte, len(n.changes))
	for i, c := range slices.Backward(n.changes) {
		if c.truncated {
			data = bytes.Clone(c.old)
			continue
		}
		written[i] = bytes.Clone(data[c.offset : c.offset+c.length])
		copy(data[c.offset:], c.old)
		data = data[:c.oldSize]
	}

	size := int64(len(data))
	for i, c := range n.changes {
		if c.truncated {
			if rng.IntN(2) == 0 {
				data, size = data[:min(int64(len(data)), c.offset)], min(size, c.offset)
			}
			continue
		}
		end := c.offset + c.length
		data = extend(data, end)
		tear(data, written[i], c.offset, rng)
		if end > size {
			size = []int64{size, size + rng.Int64N(end-size), end, end}[rng.IntN(4)]
		}
	}
	return data[:size]
}

// tear applies none, some or all of the sectors of a write.
func tear(data, written []byte, offset int64, rng *rand.Rand) {
	chance := []float64{0, 0.5, 0.9, 1}[rng.IntN(4)]
	for len(written) > 0 {
		n := min(int64(len(written)), sectorSize-offset%sectorSize)
		if rng.Float64() < chance {
			copy(data[offset:], written[:n])
		}
		written, offset = written[n:], offset+n
	}
}

// A nameChange is an unsynced creation, rename or removal: it gives a file a name, or takes it away.
type nameChange struct {
	node *inode
	dir  string // whose sync makes it durable
	to   string // empty for a removal
}

// names pairs files with paths, one to one.
type names struct {
	nodes map[string]*inode
	paths map[*inode]string
}

func newNames() names { return names{map[string]*inode{}, map[*inode]string{}} }

func (n names) apply(m nameChange) {
	delete(n.nodes, n.paths[m.node])
	delete(n.paths, m.node)
	if m.to != "" {
		delete(n.paths, n.nodes[m.to])
		n.nodes[m.to], n.paths[m.node] = m.node, m.to
	}
}

func (d *disk) syncDir(dir string) {
	// Once a name change is durable, the same file's earlier ones in other directories no longer matter.
	latest := map[*inode]int{}
	for i, m := range d.nameChanges {
		if m.dir == dir {
			d.durable.apply(m)
			latest[m.node] = i
		}
	}
	var unsynced []nameChange
	for i, m := range d.nameChanges {
		if last, moved := latest[m.node]; !moved || i > last {
			unsynced = append(unsynced, m)
		}
	}
	d.nameChanges = unsynced
}
