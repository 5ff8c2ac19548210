package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// A finder looks for messages by id. There is no index, since that would take memory for each message. It looks first
// at the locations in the ids, where most still are, and then reads the lanes that the rest can have gone to.
type finder struct {
	scan    *Scan // reads the locations that remain to be looked at
	missing map[message.LocalID]bool
	widened bool
	block   []BrowsedMessage
}

// ScanIDs begins a scan of the waiting messages with the given ids. It must be closed.
func (s *Shard) ScanIDs(queue uint64, ids []message.LocalID) (*Scan, error) {
	return s.beginScan(queue, func(scan *Scan) error {
		q := scan.queue
		if err := s.awaitMoves(q); err != nil {
			return err
		}
		f := &finder{scan: s.newScan(q, compareForFinder), missing: map[message.LocalID]bool{}}
		for _, id := range ids {
			f.missing[id] = true
			if l := q.lane(id.Lane); l != nil && l.Lane != refusedLane && id.Position < l.Next() {
				f.scan.remaining.add(l, id.Position)
			}
		}
		scan.finder, scan.Total = f, len(f.missing)
		return nil
	})
}

// step reads one block, and adds the wanted messages in it to found. It takes the lock itself.
func (f *finder) step(found *selection) (done bool, err error) {
	var more bool
	f.block, more, err = f.scan.Next(f.block[:0])
	if err != nil {
		return false, err
	}
	f.scan.shard.lock()
	defer f.scan.shard.unlock()
	switch {
	case !more && !f.widened:
		return false, f.widen()
	case !more:
		return true, nil
	case f.scan.part.disturbed: // the block will be read again
		return false, nil
	}
	for i := range f.block {
		if id := f.block[i].ID(); f.missing[id] {
			delete(f.missing, id)
			found.add(f.scan.lane, f.block[i].Position)
		}
	}
	if f.exhaustsLane() {
		delete(f.scan.remaining.lanes, f.scan.lane)
	}
	return len(f.missing) == 0, nil
}

func (f *finder) widen() error {
	f.widened = true
	if err := f.scan.shard.awaitMoves(f.scan.queue); err != nil {
		return err
	}
	for _, l := range f.scan.queue.allLanes() {
		if l.Lane != refusedLane && !l.IsStream() {
			f.scan.remaining.addAll(l)
		}
	}
	return nil
}

// exhaustsLane says that no missing message can lie beyond the block last read, which saves reading a whole backlog for
// one that has been consumed. Only a message that began as a held one can join the ordinary ready ones later. Any other
// has a new position there only if format version 1 relocated it, and then lies before all messages without a stored id.
func (f *finder) exhaustsLane() bool {
	if l := f.scan.lane; !f.widened || l.held() || l.retried() {
		return false
	}
	for id := range f.missing {
		if (Location{Lane: id.Lane}).State() == Held {
			return false
		}
	}
	return slices.ContainsFunc(f.block, func(m BrowsedMessage) bool { return m.Message.Extras().ID == message.LocalID{} })
}

// compareForFinder leaves the ordinary ready messages, which may be most of the queue, until last.
func compareForFinder(a, b *lane) int {
	rank := func(l *lane) int {
		if l.held() || l.retried() {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), compareForScan(a, b))
}
