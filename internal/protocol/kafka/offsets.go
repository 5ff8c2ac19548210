package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// What a client may give in place of a time. Any other negative time asks about tiers of storage, and
// finds nothing.
const (
	latest        = -1
	earliest      = -2
	latestStamp   = -3
	earliestLocal = -4
)

// readCommitted is the isolation level of a client that is to see nothing of open or aborted transactions.
const readCommitted = 1

// visibleEnd is where a partition ends for a client at an isolation level.
func visibleEnd(bounds shard.Bounds, isolation int8) uint64 {
	if isolation == readCommitted {
		return bounds.Stable
	}
	return bounds.Next
}

func (c *connection) listOffsets(r *kmsg.ListOffsetsRequest, reply *kmsg.ListOffsetsResponse) {
	confirm := c.leadershipChecker()
	for _, wanted := range r.Topics {
		t, listed := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		listed.Topic = wanted.Topic
		for _, partition := range wanted.Partitions {
			p := add(&listed.Partitions)
			led, err := c.partitionAtEpoch(t, partition.Partition, partition.CurrentLeaderEpoch)
			if err == nil {
				err = confirm(led.shard)
			}
			if err == nil {
				p.Offset, p.Timestamp, err = offsetAt(led.shard, led.stream, partition.Timestamp, r.IsolationLevel)
			}
			p.Partition, p.ErrorCode = partition.Partition, codeOf(err)
			if p.Offset >= 0 {
				p.LeaderEpoch = led.epoch
			}
			if p.Offset >= 0 && partition.MaxNumOffsets > 0 {
				p.OldStyleOffsets = []int64{p.Offset}
			}
		}
	}
}

// offsetAt returns -1 for an offset or a timestamp that does not exist.
func offsetAt(s *shard.Shard, stream uint64, time int64, isolation int8) (offset, stamp int64, _ error) {
	bounds, err := s.Bounds(stream)
	end := visibleEnd(bounds, isolation)
	switch {
	case err != nil || time < earliestLocal:
		return -1, -1, err
	case time == latest:
		return int64(end), -1, nil
	case time == earliest || time == earliestLocal:
		return int64(bounds.First), -1, nil
	case time == latestStamp:
		time = shard.LatestStamp
	}
	first, stamp, found, err := s.FindStamp(stream, time)
	if !found || first >= end {
		return -1, -1, err
	}
	return int64(first), stamp, nil
}
