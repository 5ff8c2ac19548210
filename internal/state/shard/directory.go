package shard

import "sync"

// A Directory is a cluster node's view of the durable queues in its catalog. Each node applies the catalog and its
// shards at its own pace, so a shard may know a queue that the directory does not know yet, or no longer knows. Queue
// ids only rise, which tells the two cases apart.
type Directory struct {
	mu       sync.RWMutex
	listings map[uint64]listing
	counts   map[uint32]int // of the listings in each shard
	last     uint64
}

type listing struct {
	*Definition
	shard uint32
}

// Put adds or updates a queue. New ones must be added in the order of their ids.
func (d *Directory) Put(id uint64, shard uint32, definition Definition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listings == nil {
		d.listings, d.counts = map[uint64]listing{}, map[uint32]int{}
	}
	d.deleteLocked(id)
	d.counts[shard]++
	d.listings[id], d.last = listing{&definition, shard}, max(d.last, id)
}

// Delete records that a queue has been deleted.
func (d *Directory) Delete(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deleteLocked(id)
}

func (d *Directory) deleteLocked(id uint64) {
	if l, listed := d.listings[id]; listed {
		d.counts[l.shard]--
		delete(d.listings, id)
	}
}

// Count returns how many queues are listed in a shard.
func (d *Directory) Count(shard uint32) int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.counts[shard]
}

// Owner returns a queue's Definition.Owner, or nil if it is not listed.
func (d *Directory) Owner(id uint64) any {
	if l, _ := d.find(id); l.Definition != nil {
		return l.Owner
	}
	return nil
}

// find returns a queue's listing or, if there is none, whether the queue is known to be deleted.
func (d *Directory) find(id uint64) (_ listing, deleted bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	l, listed := d.listings[id]
	return l, !listed && id <= d.last
}

func (d *Directory) in(shard uint32) (ids []uint64) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for id, l := range d.listings {
		if l.shard == shard {
			ids = append(ids, id)
		}
	}
	return ids
}
