package shard

import (
	"math"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A ForwardedBatch is a batch on its way to a shard that another node may lead. It is an on-disk format,
// since outboxes hold it. Fields are varints:
//
//	revision of the catalog | mode + 4 if returnable | weight | n | n targets | n | n guards | n | n settlements | records ...
//
//	target      queue | lane | downgraded
//	guard       queue | lane | persistent | 1 if it never evicts + 2 if declinable | record | offset | size | token | 0, or 16 and an id
//	settlement  token, or 0 if it is prepared | queue | lane | position | size of the body | outcome
type ForwardedBatch []byte

// A remoteSettlement settles a delivery that was made to a consumer on another node.
type remoteSettlement struct {
	token uint64 // of the remote subscription
	location
	size    uint32
	outcome Outcome
}

// Encode packs a batch for forwarding. Its receipts must all be from a [Proxy]. The receiving node waits until it has
// applied the catalog up to revision.
func (b *Batch) Encode(revision uint64) ForwardedBatch {
	return append(b.encodeHead(revision), b.records...)
}

// EncodeAndReset is Encode and then Reset, but does not copy a large message.
func (b *Batch) EncodeAndReset(revision uint64) ForwardedBatch {
	defer b.Reset()
	head := b.encodeHead(revision)
	if start := len(b.front) - len(head); start >= 0 && &b.front[:len(b.front)+1][len(b.front)] == &b.records[0] {
		copy(b.front[start:], head)
		return b.front[start : len(b.front)+len(b.records)]
	}
	return append(head, b.records...)
}

// encodeHead encodes all but the records.
func (b *Batch) encodeHead(revision uint64) []byte {
	out := make([]byte, 0, 32+12*len(b.targets)+48*len(b.guards)+24*len(b.settlements))
	out = record.AppendUints(out, revision, b.modeBits(), uint64(b.weight), uint64(len(b.targets)))
	for _, t := range b.targets {
		out = record.AppendBool(record.AppendUints(out, t.Queue, t.Lane), t.Downgraded)
	}
	out = record.AppendUint(out, uint64(len(b.guards)))
	for i := range b.guards {
		g := &b.guards[i]
		out = record.AppendUint(record.AppendBool(record.AppendUints(out, g.target.Queue, g.target.Lane), g.target.Persistent), g.target.bits())
		var id []byte
		if g.hasID {
			id = g.id[:]
		}
		out = record.AppendBytes(record.AppendUints(out, uint64(g.record), uint64(g.offset), uint64(g.size), g.token), id)
	}
	out = record.AppendUint(out, uint64(len(b.settlements)))
	for i := range b.settlements {
		r := &b.settlements[i]
		if i == 0 || r.consumer != b.settlements[i-1].consumer {
			r.consumer.proxy.lastSettled.Store(time.Now().UnixMilli())
		}
		token := r.consumer.Remote.Token
		if r.prepared {
			token = 0
		}
		out = remoteSettlement{token, location{r.consumer.queue.id, Location{uint64(r.proxyLane), r.position}}, r.size, r.outcome}.appendTo(out)
	}
	return out
}

func (r remoteSettlement) appendTo(b []byte) []byte {
	return record.AppendUints(b, r.token, r.queue, r.Lane, r.Position, uint64(r.size), uint64(r.outcome))
}

// settlementsBatch encodes a batch of nothing but settlements.
func settlementsBatch(settlements []remoteSettlement) ForwardedBatch {
	const revision, weight, targets, guards = 0, 0, 0, 0
	out := record.AppendUints(nil, revision, uint64(Forced), weight, targets, guards, uint64(len(settlements)))
	for _, r := range settlements {
		out = r.appendTo(out)
	}
	return out
}

const returnableBit = 4

func (b *Batch) modeBits() uint64 {
	if b.Returnable {
		return uint64(b.Mode) | returnableBit
	}
	return uint64(b.Mode)
}

const (
	neverEvictsBit = 1 << iota
	declinableBit
)

func (a GuardFlags) bits() (bits uint64) {
	if a.NeverEvicts {
		bits |= neverEvictsBit
	}
	if a.Declinable {
		bits |= declinableBit
	}
	return bits
}

func guardedAs(bits int) GuardFlags {
	return GuardFlags{Guarded: true, NeverEvicts: bits&neverEvictsBit != 0, Declinable: bits&declinableBit != 0}
}

// Revision returns the catalog revision that was passed to Encode.
func (s ForwardedBatch) Revision() uint64 {
	fields := record.NewReader(s)
	return fields.Uint()
}

// leastSlack is room for the record of a batch's source.
const leastSlack = 48

// unpack decodes the batch. The result must not be reset, since its records may point into s, with its spare capacity.
func (s ForwardedBatch) unpack() (b *Batch, remote []remoteSettlement, _ error) {
	fields := record.NewReader(s)
	fields.Uint()
	mode := fields.UpTo(int(Strict) | returnableBit)
	b = &Batch{Mode: Mode(mode &^ returnableBit), Returnable: mode&returnableBit != 0, weight: fields.UpTo(math.MaxInt)}
	key := func() backlog.Key { return backlog.Key{Queue: fields.Uint(), Lane: fields.Uint()} }
	for range fields.Count() {
		b.targets = append(b.targets, Target{Key: key(), Downgraded: fields.Bool()})
	}
	for range fields.Count() {
		g := guard{
			target: Target{Key: key(), Persistent: fields.Bool(), GuardFlags: guardedAs(fields.UpTo(neverEvictsBit | declinableBit))},
			record: fields.UpTo(math.MaxInt), offset: fields.UpTo(math.MaxInt), size: fields.UpTo(math.MaxInt32), token: fields.Uint(),
		}
		g.hasID = copy(g.id[:], fields.Bytes()) > 0
		b.guards = append(b.guards, g)
	}
	remote = make([]remoteSettlement, fields.Count())
	for i := range remote {
		remote[i] = remoteSettlement{fields.Uint(), location{fields.Uint(), Location{fields.Uint(), fields.Uint()}}, uint32(fields.Uint()), Outcome(fields.UpTo(int(prepared)))}
	}
	b.records = fields.Take(fields.Len())
	b.unpooled = len(b.records) >= ownEntry
	if len(b.guards) > 0 { // verdicts are written into them
		b.records = slices.Grow(b.records, entrySlack)
	} else if b.unpooled {
		b.records = slices.Grow(s[len(s)-len(b.records):], leastSlack)
	}
	return b, remote, fields.Done()
}

// Local says that the batch cannot be forwarded, since it has the shard's own receipts or waits for Kafka offsets.
func (b *Batch) Local() bool {
	return len(b.appends) > 0 || len(b.settlements) > 0 && b.settlements[0].consumer.proxy == nil
}

// Settles says whether the batch ends any delivery.
func (b *Batch) Settles() bool { return len(b.settlements) > 0 }

// Guarded says whether a queue could refuse any of the batch's messages.
func (b *Batch) Guarded() bool { return len(b.guards) > 0 }

// Guards encodes just the part of the batch that RefusesForwarded needs.
func (b *Batch) Guards() ForwardedBatch { return (&Batch{guards: b.guards}).Encode(0) }

// Abandon resets a batch that has no shard to go to.
func (b *Batch) Abandon() {
	abandon(b.appends)
	b.Reset()
}

// RefusesForwarded is Refuses for a forwarded batch. It returns ErrNoQueue if a queue that might refuse has left.
func (s *Shard) RefusesForwarded(forwarded ForwardedBatch) (bool, error) {
	b, _, err := forwarded.unpack()
	if err != nil {
		return false, err
	}
	s.lock()
	defer s.unlock()
	switch {
	case slices.ContainsFunc(b.guards, func(g guard) bool { return s.isSealed(g.target.Queue) }):
		return false, ErrElsewhere
	case s.departedLimits(b) != nil:
		return false, ErrNoQueue
	}
	return s.wouldRefuse(b) != nil, nil
}
