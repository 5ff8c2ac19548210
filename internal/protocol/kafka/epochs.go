package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A partition's leader epoch rises whenever another node may lead it. Clients use it to tell old metadata from new, and
// ignore any whose epoch is lower than one that they have seen, so it must never go back.
//
// It is the Raft term of the partition's shard, which on a lone node counts as 0, plus a step for each time that the
// partition has come under other terms: by moving to another shard, or by a recovery or a restore.
//
// Clients also ask where an epoch ended, to find out whether a new leader has cut the log. None ever cuts what could have
// been fetched, so no record's epoch is stored: all belong to the present one, and every epoch ends where the log does.

const (
	// epochStep is more than the terms of two shards differ by. It leaves room for 21,474 steps.
	epochStep = 100_000
	noEpoch   = -1
)

// epochOf takes a nil layout for a lone node.
func epochOf(placement catalog.Placement, layout *membership.Layout, term uint64) int32 {
	steps := placement.Moves
	if layout != nil {
		steps += layout.Recoveries()
	}
	return int32(min(steps*epochStep+term, math.MaxInt32))
}

// leaderEpoch returns a partition's epoch as far as this node knows.
func (s *Server) leaderEpoch(q *catalog.Queue) int32 {
	placement, node := q.Placement(), s.broker.Cluster()
	if node == nil {
		return epochOf(placement, nil, 0)
	}
	_, term := node.LeaderAndTerm(placement.Shard)
	return epochOf(placement, node.Layout(), term)
}

// A servedPartition is one that this node leads.
type servedPartition struct {
	shard  *shard.Shard
	stream uint64
	epoch  int32
}

// partitionAtEpoch is ledPartition for a request that may say which epoch the client takes to be the present one.
func (c *connection) partitionAtEpoch(t topic, n, believed int32) (p servedPartition, _ error) {
	q, s, err := c.ledPartition(t, n)
	if err != nil {
		return p, err
	}
	switch epoch := c.server.leaderEpoch(q); {
	case believed == epoch || believed < 0:
		return servedPartition{s, q.ID, epoch}, nil
	case believed < epoch:
		return p, kerr.FencedLeaderEpoch
	}
	return p, kerr.UnknownLeaderEpoch
}

func (c *connection) findEpochEnds(r *kmsg.OffsetForLeaderEpochRequest, reply *kmsg.OffsetForLeaderEpochResponse) {
	confirm := c.leadershipChecker()
	for _, wanted := range r.Topics {
		t, found := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		found.Topic = wanted.Topic
		for _, asked := range wanted.Partitions {
			var bounds shard.Bounds
			led, err := c.partitionAtEpoch(t, asked.Partition, asked.CurrentLeaderEpoch)
			if err == nil {
				err = confirm(led.shard) // the end that a deposed leader knows would look like a cut
			}
			if err == nil {
				bounds, err = led.shard.Bounds(led.stream)
			}
			p := add(&found.Partitions)
			p.Partition, p.ErrorCode = asked.Partition, codeOf(err)
			// Kafka has no answer for a later epoch than its own, on which a client gives up its place. Here that can only
			// have come with an offset that was copied from another broker, and the place is good.
			if err == nil && asked.LeaderEpoch != noEpoch {
				p.LeaderEpoch, p.EndOffset = min(asked.LeaderEpoch, led.epoch), int64(bounds.Next)
			}
		}
	}
}
