package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// maxMetadata is for what a client may keep beside an offset, as in Kafka.
	maxMetadata = 4096
	// offsetsTimeout is how long a request waits for the shards that keep committed offsets to have leaders.
	offsetsTimeout = 3 * time.Second
)

// A commit is the changes that one request makes to a group's offsets.
type commit struct {
	offsets []shard.CommittedOffset
	codes   []*int16 // where the response has the outcome of each
}

// committedOffset takes a negative leader epoch for none.
func committedOffset(group string, offset int64, leaderEpoch int32, metadata *string) shard.CommittedOffset {
	return shard.CommittedOffset{Group: group, Offset: offset, Metadata: orEmpty(metadata), LeaderEpoch: max(leaderEpoch, 0), HasLeaderEpoch: leaderEpoch >= 0}
}

func (changes *commit) add(t topic, partition int32, offset shard.CommittedOffset, code *int16) {
	q, err := t.partition(partition)
	if err == nil && len(offset.Metadata) > maxMetadata {
		err = kerr.OffsetMetadataTooLarge
	}
	*code = codeOf(err)
	if err == nil {
		offset.Stream = q.ID
		changes.offsets, changes.codes = append(changes.offsets, offset), append(changes.codes, code)
	}
}

// save returns once the changes are on disk.
func (c *connection) save(changes *commit) {
	ctx, cancel := context.WithTimeout(c.ctx, offsetsTimeout)
	defer cancel()
	for i, err := range c.broker.CommitOffsets(ctx, c.client.Vhost(), changes.offsets) {
		*changes.codes[i] = cmp.Or(*changes.codes[i], codeOf(ofCoordinator(err)))
	}
}

func (c *connection) commitOffsets(r *kmsg.OffsetCommitRequest, reply *kmsg.OffsetCommitResponse) {
	var changes commit
	checkCoordinator := c.loadGroup
	if r.MemberID == "" { // its group has no members as a rule, and each commit would look for them in every shard
		checkCoordinator = c.server.coordinates
	}
	refused := cmp.Or(checkGroupName(r.Group), checkCoordinator(r.Group),
		c.server.groups.MayCommit(r.Group, group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation))
	for _, wanted := range r.Topics {
		t, result := c.find(c.client.ReadTopic, wanted.Topic, wanted.TopicID), add(&reply.Topics)
		t.err, result.Topic, result.TopicID = cmp.Or(t.err, refused), wanted.Topic, wanted.TopicID
		result.Partitions = make([]kmsg.OffsetCommitResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			result.Partitions[i].Partition = p.Partition
			changes.add(t, p.Partition, committedOffset(r.Group, p.Offset, p.LeaderEpoch, p.Metadata), &result.Partitions[i].ErrorCode)
		}
	}
	c.save(&changes)
}

func (c *connection) deleteOffsets(r *kmsg.OffsetDeleteRequest, reply *kmsg.OffsetDeleteResponse) {
	var changes commit
	// Permission is asked for each topic below.
	if _, _, err := c.lookUp(c.offsetsOfOwnGroups([]string{r.Group}), r.Group, c.server.groups.Summarise); err != nil && !errors.Is(err, kerr.GroupAuthorizationFailed) {
		reply.ErrorCode = codeOf(err)
		return
	}
	inUse := c.server.groups.Topics(r.Group)
	for _, wanted := range r.Topics {
		t, result := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		if _, used := slices.BinarySearch(inUse, wanted.Topic); used && t.err == nil {
			t.err = kerr.GroupSubscribedToTopic
		}
		result.Topic, result.Partitions = wanted.Topic, make([]kmsg.OffsetDeleteResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			result.Partitions[i].Partition = p.Partition
			changes.add(t, p.Partition, shard.CommittedOffset{Group: r.Group}.Removal(), &result.Partitions[i].ErrorCode)
		}
	}
	c.save(&changes)
}

// offsets are a group's in the server's vhost, by topic and partition.
type offsets map[string]map[int32]shard.CommittedOffset

func (o offsets) topics() []string { return slices.Sorted(maps.Keys(o)) }

// offsetsOf returns the committed offsets of some groups, by group. With no group named, it returns those of all.
func (c *connection) offsetsOf(groups ...string) (map[string]offsets, error) {
	ctx, cancel := context.WithTimeout(c.ctx, offsetsTimeout)
	defer cancel()
	return byGroup(c.broker.CommittedOffsets(ctx, c.client.Vhost(), groups, nil))
}

func byGroup(committed []broker.CommittedOffset, err error) (map[string]offsets, error) {
	found := map[string]offsets{}
	for _, offset := range committed {
		if found[offset.Group] == nil {
			found[offset.Group] = offsets{}
		}
		if found[offset.Group][offset.Topic] == nil {
			found[offset.Group][offset.Topic] = map[int32]shard.CommittedOffset{}
		}
		found[offset.Group][offset.Topic][int32(offset.Partition)] = offset.CommittedOffset
	}
	return found, ofCoordinator(err)
}

func (c *connection) fetchOffsets(r *kmsg.OffsetFetchRequest, reply *kmsg.OffsetFetchResponse) {
	const manyGroups = 8 // the version from which a request names several
	ctx, cancel := context.WithTimeout(c.ctx, offsetsTimeout)
	defer cancel()
	for _, wanted := range distinct(r.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
		if err := c.server.groups.MayFetchOffsets(wanted.Group, orEmpty(wanted.MemberID), wanted.MemberEpoch); err != nil {
			reply.Groups = append(reply.Groups, kmsg.OffsetFetchResponseGroup{Group: wanted.Group, ErrorCode: codeOf(err)})
			continue
		}
		result, err := c.describeOffsets(ctx, wanted.Group, wanted.Topics, r.RequireStable)
		reply.Groups = append(reply.Groups, kmsg.OffsetFetchResponseGroup{Group: wanted.Group, Topics: result, ErrorCode: codeOf(err)})
	}
	if r.Version >= manyGroups {
		return
	}
	// The older versions say the same of one group, in types of their own.
	var wanted []kmsg.OffsetFetchRequestGroupTopic
	if r.Topics != nil {
		wanted = make([]kmsg.OffsetFetchRequestGroupTopic, len(r.Topics))
	}
	for i, t := range r.Topics {
		wanted[i].Topic, wanted[i].Partitions = t.Topic, t.Partitions
	}
	topics, err := c.describeOffsets(ctx, r.Group, wanted, r.RequireStable)
	reply.ErrorCode = codeOf(err)
	for _, t := range topics {
		result := add(&reply.Topics)
		result.Topic = t.Topic
		for _, p := range t.Partitions {
			result.Partitions = append(result.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
	}
}

// wantedOffsets returns a group's offsets from the shards that have the wanted partitions, or for nil from all shards. With
// stable, one that an open transaction is to replace is Pending.
func (c *connection) wantedOffsets(ctx context.Context, group string, wanted []kmsg.OffsetFetchRequestGroupTopic, stable bool) (offsets, error) {
	var partitions []*catalog.Queue
	for _, w := range wanted {
		t := c.find(c.client.ReadTopic, w.Topic, w.TopicID)
		for _, n := range w.Partitions {
			if q, err := t.partition(n); err == nil {
				partitions = append(partitions, q)
			}
		}
	}
	if err := c.server.coordinates(group); err != nil || wanted != nil && len(partitions) == 0 {
		return nil, err
	}
	list := c.broker.CommittedOffsets
	if stable {
		list = c.broker.OffsetsWithPending
	}
	found, err := byGroup(list(ctx, c.client.Vhost(), []string{group}, distinct(partitions, itself)))
	if err != nil {
		return nil, err
	}
	return found[group], nil
}

// describeOffsets takes a nil wanted for every topic that the client may read. As in Kafka, a partition that does not exist
// has no offset and is no error. The group's error is each partition's too, where the oldest clients look.
func (c *connection) describeOffsets(ctx context.Context, name string, wanted []kmsg.OffsetFetchRequestGroupTopic, stable bool) (result []kmsg.OffsetFetchResponseGroupTopic, _ error) {
	committed, failure := c.wantedOffsets(ctx, name, wanted, stable)
	if wanted == nil {
		for _, name := range committed.topics() {
			if t, err := c.client.ReadTopic(name); err == nil {
				wanted = append(wanted, kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: idOf(t), Partitions: slices.Sorted(maps.Keys(committed[name]))})
			}
		}
	}
	for _, t := range distinct(wanted, func(t kmsg.OffsetFetchRequestGroupTopic) string { return t.Topic + string(t.TopicID[:]) }) {
		name, err := c.nameOf(t.Topic, t.TopicID)
		if err == nil && !c.client.MayReadTopic(name) {
			err = kerr.TopicAuthorizationFailed
		}
		reply := add(&result)
		reply.Topic, reply.TopicID = t.Topic, t.TopicID
		for _, partition := range distinct(t.Partitions, itself) {
			p := add(&reply.Partitions)
			p.Partition, p.Offset, p.Metadata, p.ErrorCode = partition, -1, new(""), codeOf(cmp.Or(failure, err))
			if offset, found := committed[name][partition]; offset.Pending && err == nil {
				p.ErrorCode = kerr.UnstableOffsetCommit.Code
			} else if found && err == nil {
				p.Offset, p.Metadata = offset.Offset, &offset.Metadata
				if offset.HasLeaderEpoch {
					p.LeaderEpoch = offset.LeaderEpoch
				}
			}
		}
	}
	return result, failure
}
