package kafka

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A deletion is one partition's part of a DeleteRecords request.
type deletion struct {
	shard  *shard.Shard
	stream uint64
	before uint64
	reply  *kmsg.DeleteRecordsResponseTopicPartition
}

func (c *connection) deleteRecords(r *kmsg.DeleteRecordsRequest, reply *kmsg.DeleteRecordsResponse) {
	for _, wanted := range r.Topics {
		t, result := c.find(c.shortenTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		result.Topic, result.Partitions = wanted.Topic, make([]kmsg.DeleteRecordsResponseTopicPartition, len(wanted.Partitions))
		var deletions []deletion
		for i, p := range wanted.Partitions {
			d := deletion{before: uint64(p.Offset), reply: &result.Partitions[i]} // -1 is the end, and any other negative offset beyond it
			d.reply.Partition, d.reply.LowWatermark = p.Partition, -1
			needed, err := c.planDeletion(t, &d)
			d.reply.ErrorCode = codeOf(err)
			if needed {
				deletions = append(deletions, d)
			}
		}
		if len(deletions) > 0 {
			c.carryOutDeletions(t.Topic, deletions)
		}
	}
}

// shortenTopic finds a topic for the client to delete records of.
func (c *connection) shortenTopic(name string) (catalog.Topic, error) {
	t, err := c.client.SeeTopic(name)
	if mayConfigure, _, _ := c.client.TopicRights(name); err == nil && !mayConfigure {
		return t, kerr.TopicAuthorizationFailed
	}
	if err == nil && slices.ContainsFunc(t.Configs(), func(config catalog.Config) bool {
		return config.Name == "cleanup.policy" && !strings.Contains(config.Value, "delete")
	}) {
		return t, kerr.PolicyViolation
	}
	return t, err
}

// planDeletion says whether there is anything to delete. Stream processors ask every half minute, mostly for nothing.
func (c *connection) planDeletion(t topic, d *deletion) (needed bool, _ error) {
	q, s, err := c.ledPartition(t, d.reply.Partition)
	if err != nil {
		return false, err
	}
	bounds, err := s.Bounds(q.ID)
	if d.before == math.MaxUint64 {
		d.before = bounds.Next
	}
	switch {
	case err != nil:
		return false, err
	case d.before > bounds.Next:
		return false, kerr.OffsetOutOfRange
	case d.before <= bounds.First:
		d.reply.LowWatermark = int64(bounds.First)
		return false, nil
	}
	d.shard, d.stream = s, q.ID
	return true, nil
}

func (c *connection) carryOutDeletions(t catalog.Topic, deletions []deletion) {
	byShard := map[*shard.Shard]map[uint64]uint64{}
	for _, d := range deletions {
		if byShard[d.shard] == nil {
			byShard[d.shard] = map[uint64]uint64{}
		}
		byShard[d.shard][d.stream] = max(byShard[d.shard][d.stream], d.before)
	}
	entry := audit.Entry{Action: "messages.deleted", Vhost: t.Vhost, Name: t.Name}
	_, err := c.broker.Catalog().As(c.client.Principal()).RecordRemoval(entry, func() (all int, failure error) {
		for s, offsets := range byShard {
			deleted, err := s.DeleteBefore(offsets)
			all, failure = all+deleted, cmp.Or(failure, err)
		}
		return all, failure
	})
	for _, d := range deletions {
		d.reply.ErrorCode = codeOf(err)
		if err == nil {
			d.reply.LowWatermark = int64(byShard[d.shard][d.stream])
		}
	}
}
