package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A message that is moved to another shard has already been acked here when that shard may decline it. So the outbox
// stores a fallback beside the forwarded batch, and the entry that removes the batch also puts declined messages back.

// Fallback says where a message is to go in its old shard, if its new queue declines it.
type Fallback struct {
	Token uint64
	To    backlog.Key
	// Head is the stored message as it is to be there, without its body.
	Head []byte
	// Others are the other durable queues that it goes to. It does not come back while any of them exists.
	Others []uint64
	// Scan, unless it is zero, is the [Scan.ID] of the scan to report its return to.
	Scan uint64
}

// Fallbacks belong to one forwarded batch, and are stored as the properties of its message in the outbox. This is an
// on-disk format. Fields are varints:
//
//	(token | queue | lane | scan | n | n other queues | length of the head | head) ...
type Fallbacks []byte

// AddFallback adds the fallback of a declinable message. Call it before Forward for the same shard.
func (b *Batch) AddFallback(shard uint32, f *Fallback) {
	if b.fallbacks == nil {
		b.fallbacks = map[uint32]Fallbacks{}
	}
	encoded := record.AppendUints(b.fallbacks[shard], f.Token, f.To.Queue, f.To.Lane, f.Scan, uint64(len(f.Others)))
	b.fallbacks[shard] = record.AppendBytes(record.AppendUints(encoded, f.Others...), f.Head)
}

func (all Fallbacks) byToken() (map[uint64]*Fallback, error) {
	found, fields := map[uint64]*Fallback{}, record.NewReader(all)
	for fields.Len() > 0 {
		f := &Fallback{Token: fields.Uint(), To: backlog.Key{Queue: fields.Uint(), Lane: fields.Uint()}, Scan: fields.Uint()}
		for range fields.Count() {
			f.Others = append(f.Others, fields.Uint())
		}
		f.Head, found[f.Token] = fields.Bytes(), f
	}
	return found, fields.Done()
}

// A Return describes messages that have come back from an outbox: the queue that declined them, and why.
type Return struct {
	Queue  uint64
	Reason Decline
}

// appendReturns adds the records that put back a batch's declined messages. exists is asked about Fallback.Others.
func (s *Shard) appendReturns(records []byte, forwarded ForwardedBatch, all Fallbacks, refused []uint64, exists func(id uint64) bool) ([]byte, error) {
	if len(refused) == 0 || len(all) == 0 {
		return records, nil
	}
	b, _, err := forwarded.unpack()
	if err != nil {
		return nil, err
	}
	fallbacks, err := all.byToken()
	if err != nil {
		return nil, err
	}
	reasons := map[uint64]Decline{}
	for _, marked := range refused {
		if token, reason := DeclineOf(marked); reason != 0 {
			reasons[token] = reason
		}
	}
	for i := range b.guards {
		g := &b.guards[i]
		f, reason := fallbacks[g.token], reasons[g.token]
		if !g.target.Declinable || reason == 0 || f == nil || slices.ContainsFunc(f.Others, exists) {
			continue
		}
		_, _, body := b.message(g).Parts()
		records = appendCopy(records, kindEnqueue, f.To, message.Stored(slices.Concat(f.Head, body)))
		if q := s.lookup(f.To.Queue); q != nil && q.scans[f.Scan] != nil {
			q.scans[f.Scan].returned[Return{g.target.Queue, reason}]++
		}
	}
	return records, nil
}

// ReturnLane is where a message that was withdrawn from here comes back to. A ready one goes ahead of the backlog.
func (s Location) ReturnLane() uint64 {
	if s.State() == Ready {
		return s.Lane | 1
	}
	return s.Lane
}

// TakeReturned counts the scan's messages that have come back since it was last called.
func (scan *Scan) TakeReturned() map[Return]int {
	scan.shard.lock()
	defer scan.shard.unlock()
	returned := scan.returned
	scan.returned = map[Return]int{}
	return returned
}
