package routing

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	// Partitioned is the type of a topic's exchange. A binding's key is the number of a partition.
	Partitioned = "x-partitioned"
	// MaxPartitions bounds the partitions of one topic.
	MaxPartitions = 100_000
)

// partitioned matches the binding whose number the key hashes to. The highest bound number sets how many partitions there are.
type partitioned[D any] []*Binding[D]

func newPartitioned[D any]() Matcher[D] { return new(partitioned[D]) }

func (p *partitioned[D]) Bind(b *Binding[D]) {
	n, _ := PartitionOf(b.Key)
	*p = append(*p, make([]*Binding[D], max(n+1-len(*p), 0))...)
	(*p)[n] = b
}

func (p *partitioned[D]) Unbind(b *Binding[D]) {
	if n, _ := PartitionOf(b.Key); n < len(*p) && (*p)[n] == b {
		(*p)[n] = nil
	}
	for len(*p) > 0 && (*p)[len(*p)-1] == nil {
		*p = (*p)[:len(*p)-1]
	}
}

func (p *partitioned[D]) Match(found []D, key []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	if len(*p) == 0 {
		return found
	}
	if b := (*p)[int(murmur2(key)&math.MaxInt32)%len(*p)]; b != nil {
		return append(found, b.Destination)
	}
	return found
}

// PartitionOf parses the key of a binding as the number of a partition.
func PartitionOf(key string) (_ int, ok bool) {
	n, err := strconv.Atoi(key)
	if err != nil || n < 0 || n >= MaxPartitions || strconv.Itoa(n) != key {
		return 0, false
	}
	return n, true
}

func checkPartition(key string, arguments fieldtable.Table) error {
	if _, ok := PartitionOf(key); !ok || len(arguments) > 0 {
		return refusal.New(refusal.Precondition, "The binding key must be the number of a partition, below %d, with no arguments", MaxPartitions)
	}
	return nil
}

func ownKey[D any](key []byte, _ fieldtable.Table, _ []byte, _ *Scratch[D]) []byte { return key }

// murmur2 is MurmurHash2 with the seed of Kafka's Java client, so that a key has the same partition by AMQP and by Kafka. It
// can never change.
func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
