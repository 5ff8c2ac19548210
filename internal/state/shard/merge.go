package shard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Queue ids are the same in all shards, so a restore can make one shard of many by joining their states. What was in
// transit between them is then resolved: a relocating queue is taken from the shard that has all of it, and each batch
// in an outbox that had not been accepted is applied.

// mergeFlush bounds the memory for applying outboxes.
const mergeFlush = 16 << 20

// A Part is the state of one shard. The parts of a merge must not share a pack id.
type Part struct {
	Number     uint32
	Recoveries uint64
	State      []byte
}

type merger struct {
	*Shard
	parts  map[uint32]*Shard
	owners map[uint64]uint32 // by queue
	// outcomes are the settlements in the outboxes. They are applied last, since their messages may be in an outbox too.
	outcomes []remoteSettlement
}

// Merge builds the state of a lone node's shard from the wanted queues of the parts, and counts their messages. The
// parts' packs are in dir, where it leaves only those that the new state names.
func Merge(files vfs.FS, dir string, parts []Part, wanted map[uint64]Definition) (state []byte, messages map[uint64]int, err error) {
	m := merger{parts: map[uint32]*Shard{}, owners: map[uint64]uint32{}}
	for _, p := range parts {
		offline, err := OpenOffline(files, dir, p.State)
		if err != nil {
			return nil, nil, err
		}
		defer offline.Close()
		m.parts[p.Number] = offline.shard
		m.chooseOwners(p.Number, wanted)
	}
	m.Shard, err = New(Options{FS: files, Dir: dir, Log: noLog{}, Budget: NewBudget(mergeFlush), BlockSize: offlineBlock})
	if err != nil {
		return nil, nil, err
	}
	defer m.Close()
	var joined []byte
	for _, p := range parts {
		joined = m.appendOwned(joined, p.State, p.Number, backlog.QueueOfRecord)
	}
	if err := m.Restore(raftgroup.EntryID{}, joined); err != nil {
		return nil, nil, err
	}
	for id, definition := range wanted {
		m.adopt(id, definition)
	}
	if err := m.deliverAll(parts); err != nil {
		return nil, nil, err
	}
	image := m.capture()
	if err := m.run(image.Flush); err != nil {
		return nil, nil, err
	}
	return image.Bytes(), m.countStored(), m.removePacks(m.store.Garbage())
}

// adopt makes a dormant queue ready for messages, whether or not the log has created it.
func (s *Shard) adopt(id uint64, definition Definition) {
	q := s.ensure(id)
	q.Definition = &definition
	if q.Stream != nil && q.streamLane().Empty() {
		q.streamLane().ExtentLimits = q.Stream.ExtentLimits()
	}
}

func (m *merger) chooseOwners(number uint32, wanted map[uint64]Definition) {
	for id, q := range m.parts[number].queues {
		if _, exists := wanted[id]; !exists {
			continue
		}
		if rival, claimed := m.owners[id]; !claimed || q.relocation.compare(m.parts[rival].queues[id].relocation) > 0 {
			m.owners[id] = number
		}
	}
}

// compare orders the copies of a relocating queue by completeness. The old shard's is best until it is relocated.
func (t relocationState) compare(other relocationState) int {
	rank := func(t relocationState) int {
		switch {
		case t.arriving:
			return 1
		case t.stage == relocated:
			return 0
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(t), rank(other)), cmp.Compare(t.number, other.number), cmp.Compare(other.stage, t.stage))
}

// appendOwned appends those of a shard's records that concern no queue, or one that the shard owns, except the kinds
// that only a cluster needs. The records have been validated already.
func (m *merger) appendOwned(to, records []byte, number uint32, subject func(record.Kind, *record.Reader) (id uint64, about bool)) []byte {
	for len(records) > 0 {
		kind, payload, rest, _ := record.Next(records)
		fields := record.NewReader(payload)
		id, about := subject(kind, &fields)
		about = about && kind != kindTransaction
		if kind != kindSource && kind != kindCopied && kind != kindRelocation && kind != kindRelocateIn && (!about || m.owners[id] == number) {
			to = append(to, records[:len(records)-len(rest)]...)
		}
		records = rest
	}
	return to
}

// queueOfForwardedRecord is [backlog.QueueOfRecord] for the records of a forwarded batch. An enqueue applies wherever
// its queues are, but a relocation's copy only if the queue is taken from its new shard.
func queueOfForwardedRecord(kind record.Kind, fields *record.Reader) (id uint64, about bool) {
	if kind != kindImport {
		return fields.Uint(), kind != kindEnqueue
	}
	fields.Count()
	key, _ := readTarget(fields)
	return key.Queue, true
}

// deliverAll empties the outboxes. Relocations' copies go first, since they name positions, which nothing else may have taken.
func (m *merger) deliverAll(parts []Part) error {
	for _, copies := range []bool{true, false} {
		for _, p := range parts {
			for _, to := range slices.Sorted(maps.Keys(m.parts[p.Number].outboxes)) {
				if err := m.deliver(p, to, copies); err != nil {
					return err
				}
			}
		}
	}
	for _, c := range m.outcomes {
		if err := m.apply(m.outcomeRecord(c), false); err != nil {
			return err
		}
	}
	return nil
}

// isCopy says whether a batch of an outbox belongs to a relocation's copy. Any other has only enqueues and settlements.
func (s ForwardedBatch) isCopy() bool {
	b, _, err := slices.Clip(s).unpack()
	if err != nil {
		return false
	}
	kind, _, _, err := record.Next(b.records)
	return err == nil && kind != kindEnqueue
}

// deliver applies those of an outbox's batches, copies or others, that the receiver had not accepted, and puts back the messages
// that it had declined.
func (m *merger) deliver(from Part, to uint32, copies bool) (err error) {
	sender := m.parts[from.Number]
	taken := new(source)
	if receiver := m.parts[to]; receiver != nil {
		taken = receiver.source(SourceOf(from.Number, from.Recoveries))
	}
	var next uint64
	sender.lock()
	defer sender.unlock()
	for more := true; more && err == nil; {
		var fault error
		more, err = sender.visitBlock(sender.lane(outboxFor(to)), next, func(item *backlog.Item) {
			_, fallbacks, body := message.Stored(item.Message).Parts()
			next = item.Position + 1
			switch {
			case ForwardedBatch(body).isCopy() != copies:
			case next > taken.applied:
				fault = cmp.Or(fault, m.take(body, fallbacks, to))
			default:
				fault = cmp.Or(fault, m.putBack(body, fallbacks, taken.refusals[next]))
			}
		})
		err = cmp.Or(err, fault)
		if err == nil && m.Dirty() > mergeFlush {
			err = m.Flush()
		}
	}
	return err
}

func (m *merger) take(forwarded ForwardedBatch, fallbacks Fallbacks, to uint32) error {
	b, remote, err := slices.Clone(forwarded).unpack()
	if err != nil {
		return err
	}
	refused, err := m.takeBatch(b, remote, to)
	return cmp.Or(err, m.putBack(forwarded, fallbacks, refused))
}

// putBack returns a forwarded batch's declined messages to the queues that they came from.
func (m *merger) putBack(forwarded ForwardedBatch, fallbacks Fallbacks, refused []uint64) error {
	m.lock()
	defer m.unlock()
	records, err := m.appendReturns(nil, forwarded, fallbacks, refused, func(id uint64) bool { return m.queues[id] != nil })
	return cmp.Or(err, m.apply(records, false))
}

func (m *merger) takeBatch(b *Batch, remote []remoteSettlement, to uint32) (refused []uint64, _ error) {
	m.lock()
	defer m.unlock()
	b.Mode = Forced
	for i := range b.guards {
		b.guards[i].target.NeverEvicts = false // no queue is counted yet
	}
	v := m.checkGuards(b) // to find duplicates and deleted queues
	records := append(m.appendOwned(nil, b.records, to, queueOfForwardedRecord), m.records...)
	m.records = nil
	for _, c := range remote {
		if owner, wanted := m.owners[c.queue]; wanted && (owner == to || m.keptPositions(to, c.queue)) {
			m.outcomes = append(m.outcomes, c)
		}
	}
	return v.refused, m.apply(records, false)
}

func (m *merger) keptPositions(left uint32, id uint64) bool {
	part := m.parts[left]
	return part != nil && part.queues[id] != nil && part.queues[id].relocation.keptPositions
}

// outcomeRecord returns the record, if any, for a transaction's ack or rejection.
func (m *merger) outcomeRecord(c remoteSettlement) []byte {
	switch l := m.lane(backlog.Key{Queue: c.queue, Lane: c.Lane}); {
	case l.IsStream() || !l.Holds(c.Position):
	case c.outcome == Acked:
		return appendRemove(nil, l.Key, backlog.Extend(nil, c.Position), int64(c.size))
	case c.outcome == Rejected:
		return backlog.AppendNote(nil, kindNote, l.Key, backlog.Note{Position: c.Position, Returns: 1, DeathReason: uint8(message.Rejected), Size: int(c.size)})
	}
	return nil
}
