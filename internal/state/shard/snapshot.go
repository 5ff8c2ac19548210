package shard

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Pin flushes the shard and returns its state for another replica. Its packs are kept until the snapshot is released.
func (s *Shard) Pin() (*raftgroup.Snapshot, error) {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	if s.closed {
		s.unlock()
		return nil, ErrStopped
	} else if s.partial {
		s.unlock()
		return nil, ErrElsewhere
	}
	store, applied := s.store, s.applied
	image := s.capture()
	s.unlock()
	if err := s.run(image.Flush); err != nil {
		return nil, err
	}
	state := image.Bytes()
	packs := store.Inventory(state)
	pin := func(by int) {
		s.lock()
		defer s.unlock()
		for _, p := range packs {
			store.Pin(p, by)
		}
	}
	pin(1) // none can have been removed since the capture, as that takes diskMu too
	return &raftgroup.Snapshot{
		Applied: applied, State: state, Files: slices.Sorted(maps.Keys(packs)),
		Verify: func(file string) error { return store.Verify(packs[file]) }, Release: func() { pin(-1) },
	}, nil
}

// Freeze is Pin for a reader on this node, such as a backup.
func (s *Shard) Freeze() (_ *Offline, release func(), _ error) {
	pinned, err := s.Pin()
	if err != nil {
		return nil, nil, err
	}
	frozen, err := OpenOffline(s.options.FS, s.options.Dir, pinned.State)
	if err != nil {
		pinned.Release()
		return nil, nil, err
	}
	unpin := pinned.Release // which lets the state be collected
	return frozen, func() {
		frozen.Close()
		unpin()
	}, nil
}

// Replace replaces a follower's state with another replica's. moveIn puts that replica's packs in place.
func (s *Shard) Replace(at raftgroup.EntryID, state []byte, moveIn func() error) (err error) {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	for _, q := range s.queues {
		s.applyDrop(q) // so that a read under way knows that it is of no use
	}
	clear(s.sources)
	s.groupMembers = groupMembers{}
	clear(s.transactions)
	s.store.Close()
	s.unlock()
	defer func() {
		s.lock()
		defer s.unlock()
		s.partial = err != nil
	}()

	var store *backlog.Store
	err = moveIn()
	if err == nil {
		store, err = openStore(s.options)
	}
	if err != nil {
		return err
	}
	s.lock()
	s.store = store
	s.unlock()
	return s.Restore(at, state)
}
