package kafka

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"net"
	"slices"
	"strings"

	pool "github.com/libp2p/go-buffer-pool"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// maxCopied is the most of a partition's records that are copied into the frame. More are sent from where they lie.
const maxCopied = 16 << 10

// A fetchResponse is encoded here and not by kmsg, which would copy every record, and fill in 200 bytes for each quiet
// partition. Of kmsg's fields it has the version, the error code, the session's id and the brokers.
type fetchResponse struct {
	*kmsg.FetchResponse
	partitions   []fetchedPartition // those of a topic come together
	reservations []*bufferquota.Reservation
}

type fetchedPartition struct {
	topic  *topicKey
	number int32
	code   int16
	bounds shard.Bounds
	part   *partitionFetch // nil if it has no records
	hint   *leaderHint
}

// A leaderHint tells a client where a partition has gone, which saves it asking for metadata (KIP-951).
type leaderHint struct{ broker, epoch int32 }

// changedPartitions lists those of which a client with a session has something to learn.
func (f *fetch) changedPartitions() (changed []*sessionPartition) {
	for _, p := range f.parts {
		if p.Len() > 0 || p.err != nil || !p.partition.told || p.bounds != p.partition.bounds {
			changed = append(changed, p.partition)
		}
	}
	slices.SortStableFunc(changed, func(a, b *sessionPartition) int {
		return cmp.Or(strings.Compare(a.topic.name, b.topic.name), bytes.Compare(a.topic.id[:], b.topic.id[:]))
	})
	return changed
}

// describe puts some partitions in the response, and returns how many records they have.
func (f *fetch) describe(partitions []*sessionPartition) (records int) {
	var brokers *brokerList
	if len(f.session.replies) != len(partitions) {
		f.session.replies = make([]fetchedPartition, len(partitions))
	}
	f.response.partitions = f.session.replies
	for i, partition := range partitions {
		reply, p := &f.response.partitions[i], partition.part
		switch {
		case p == nil:
		case p.err != nil:
			p.Release()
			reply.code, partition.told = codeOf(p.err), false
			if f.session.version >= fetchHints && (errors.Is(p.err, shard.ErrElsewhere) || errors.Is(p.err, kerr.FencedLeaderEpoch)) {
				if brokers == nil {
					brokers = f.listBrokers()
				}
				reply.hint = f.response.hintAt(partition, brokers)
			}
		default:
			reply.part, partition.bounds, partition.told = p, p.bounds, true
			if p.Count > 0 {
				p.shard.Pulled(p.stream, p.Count)
				records += p.Count
			}
		}
		reply.topic, reply.number, reply.bounds = &partition.topic.topicKey, partition.number, partition.bounds
	}
	return records
}

// hintAt returns a partition's leader if that is news to the client, and adds its address to the response.
func (r *fetchResponse) hintAt(p *sessionPartition, brokers *brokerList) *leaderHint {
	q, err := p.topic.found.partition(p.number)
	if err != nil {
		return nil
	}
	set, epoch := brokers.replicasAndEpoch(q)
	if set.err != nil || epoch <= p.leaderEpoch {
		return nil
	}
	if !slices.ContainsFunc(r.Brokers, func(b kmsg.FetchResponseBroker) bool { return b.NodeID == set.leader }) {
		leader, _ := brokers.find(set.leader)
		r.Brokers = append(r.Brokers, kmsg.FetchResponseBroker{NodeID: leader.id, Host: leader.host, Port: leader.port})
	}
	return &leaderHint{set.leader, epoch}
}

// A fetchEncoder makes a frame in pieces: its own buffer, cut wherever long records go between.
type fetchEncoder struct {
	version  int16
	flexible bool
	buf      []byte
	cut      int // how much of buf is in pieces
	pieces   net.Buffers
	overlong bool // a name is longer than a string may be
}

// encode returns the response's frame, which begins with head. The pieces are valid until release, and until own goes
// back to the pool. There are none if it cannot be encoded.
func (r *fetchResponse) encode(head []byte) (pieces net.Buffers, own []byte) {
	size := 1 << 10
	for i := range r.partitions {
		size += 48
		if p := r.partitions[i].part; p != nil && p.Len() <= maxCopied {
			size += p.Len()
		}
	}
	e := fetchEncoder{version: r.Version, flexible: r.IsFlexible(), buf: append(pool.Get(size)[:0], head...)}
	if e.version >= 1 {
		e.buf = kbin.AppendInt32(e.buf, 0) // the time for which it was throttled
	}
	if e.version >= 7 {
		e.buf = kbin.AppendInt32(kbin.AppendInt16(e.buf, r.ErrorCode), r.SessionID)
	}
	topics := r.byTopic()
	e.length(len(topics))
	for _, partitions := range topics {
		e.topic(partitions)
	}
	e.brokers(r.Brokers)
	if e.overlong {
		return nil, e.buf
	}
	return append(e.pieces, e.buf[e.cut:]), e.buf
}

func (r *fetchResponse) byTopic() (topics [][]fetchedPartition) {
	first := 0
	for i := range r.partitions {
		if next := i + 1; next == len(r.partitions) || r.partitions[next].topic != r.partitions[i].topic {
			topics, first = append(topics, r.partitions[first:next]), next
		}
	}
	return topics
}

// length begins an array, or some bytes. That of a null one is -1.
func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.buf = kbin.AppendInt32(e.buf, int32(n))
	}
}

// tags ends a structure with one tagged field, or with none if that is nil.
func (e *fetchEncoder) tags(tag byte, field []byte) {
	if field != nil {
		e.buf = append(kbin.AppendUvarint(append(e.buf, 1, tag), uint32(len(field))), field...)
	} else if e.flexible {
		e.buf = append(e.buf, 0)
	}
}

func (e *fetchEncoder) topic(partitions []fetchedPartition) {
	switch t := partitions[0].topic; {
	case e.version >= fetchByID:
		e.buf = kbin.AppendUuid(e.buf, t.id)
	case len(t.name) > math.MaxInt16:
		e.overlong = true
	case e.flexible:
		e.buf = kbin.AppendCompactString(e.buf, t.name)
	default:
		e.buf = kbin.AppendString(e.buf, t.name)
	}
	e.length(len(partitions))
	for i := range partitions {
		e.partition(&partitions[i])
	}
	e.tags(0, nil)
}

func (e *fetchEncoder) partition(p *fetchedPartition) {
	first, stable, next := int64(p.bounds.First), int64(p.bounds.Stable), int64(p.bounds.Next)
	if p.code != 0 {
		first, stable, next = -1, -1, -1
	}
	e.buf = kbin.AppendInt64(kbin.AppendInt16(kbin.AppendInt32(e.buf, p.number), p.code), next)
	if e.version >= 4 {
		e.buf = kbin.AppendInt64(e.buf, stable)
	}
	if e.version >= 5 {
		e.buf = kbin.AppendInt64(e.buf, first)
	}
	if e.version >= 4 {
		e.length(-1) // aborted transactions, whose records have been left out
	}
	if e.version >= 11 {
		e.buf = kbin.AppendInt32(e.buf, noBroker) // the replica to read from instead
	}
	var records, hint []byte
	if p.part != nil {
		records = p.part.Bytes()
	}
	e.length(len(records))
	if len(records) <= maxCopied {
		e.buf = append(e.buf, records...)
	} else {
		e.pieces, e.cut = append(e.pieces, e.buf[e.cut:], records), len(e.buf)
	}
	if p.hint != nil {
		hint = append(kbin.AppendInt32(kbin.AppendInt32(nil, p.hint.broker), p.hint.epoch), 0)
	}
	e.tags(1, hint)
}

func (e *fetchEncoder) brokers(brokers []kmsg.FetchResponseBroker) {
	var field []byte
	if len(brokers) > 0 {
		field = kbin.AppendCompactArrayLen(nil, len(brokers))
	}
	for _, b := range brokers {
		field = kbin.AppendInt32(kbin.AppendCompactString(kbin.AppendInt32(field, b.NodeID), b.Host), b.Port)
		field = append(field, 0, 0) // no rack, and no tags
	}
	e.tags(0, field)
}

func (r *fetchResponse) release() {
	for i := range r.partitions {
		if p := r.partitions[i].part; p != nil {
			p.Release()
		}
	}
	clear(r.partitions) // the session uses them again
	for _, reservation := range r.reservations {
		reservation.Release()
	}
}
