package kafka

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/kafka/group"
	"github.com/usagi-mq/usagi/internal/shard"
)

// maxMetadata is for what a client may keep beside an offset, as in Kafka.
const maxMetadata = 4096

// A commit is the changes that one request makes to a group's offsets.
type commit struct {
	bookmarks []shard.Bookmark
	codes     []*int16 // where the answer has the outcome of each
}

func (m *commit) add(t topic, partition int32, b shard.Bookmark, code *int16) {
	q, err := t.partition(partition)
	if err == nil && len(b.Metadata) > maxMetadata {
		err = kerr.OffsetMetadataTooLarge
	}
	if *code = codeOf(err); err == nil {
		b.Stream = q.ID
		m.bookmarks, m.codes = append(m.bookmarks, b), append(m.codes, code)
	}
}

// save returns once the changes are on disk.
func (m *commit) save(streams *shard.Shard) {
	refusals, err := streams.SetBookmarks(m.bookmarks)
	if err != nil {
		err = kerr.CoordinatorNotAvailable
	}
	for i, code := range m.codes {
		*code = cmp.Or(*code, codeOf(cmp.Or(err, refusals[i])))
	}
}

func (c *connection) commitOffsets(r *kmsg.OffsetCommitRequest, reply *kmsg.OffsetCommitResponse) {
	var m commit
	refused := cmp.Or(checkGroupName(r.Group), c.server.groups.MayCommit(r.Group, group.Who{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation))
	for _, wanted := range r.Topics {
		t, told := c.find(c.client.ReadTopic, wanted.Topic, wanted.TopicID), add(&reply.Topics)
		t.err, told.Topic, told.TopicID = cmp.Or(t.err, refused), wanted.Topic, wanted.TopicID
		told.Partitions = make([]kmsg.OffsetCommitResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			told.Partitions[i].Partition = p.Partition
			m.add(t, p.Partition, shard.Bookmark{Group: r.Group, Offset: p.Offset, Metadata: orEmpty(p.Metadata)}, &told.Partitions[i].ErrorCode)
		}
	}
	m.save(c.broker.Streams())
}

func (c *connection) deleteOffsets(r *kmsg.OffsetDeleteRequest, reply *kmsg.OffsetDeleteResponse) {
	var m commit
	if _, live := c.server.groups.Describe(r.Group); !live && len(c.offsetsOf(r.Group)) == 0 {
		reply.ErrorCode = kerr.GroupIDNotFound.Code
		return
	}
	inUse := c.server.groups.Topics(r.Group)
	for _, wanted := range r.Topics {
		t, told := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		if _, used := slices.BinarySearch(inUse, wanted.Topic); used && t.err == nil {
			t.err = kerr.GroupSubscribedToTopic
		}
		told.Topic, told.Partitions = wanted.Topic, make([]kmsg.OffsetDeleteResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			told.Partitions[i].Partition = p.Partition
			m.add(t, p.Partition, shard.Bookmark{Group: r.Group, Offset: -1}, &told.Partitions[i].ErrorCode)
		}
	}
	m.save(c.broker.Streams())
}

// offsets are a group's in the door's vhost, by topic and partition.
type offsets map[string]map[int32]shard.Bookmark

func (c *connection) offsetsOf(name string) offsets {
	found := offsets{}
	for _, b := range c.broker.Streams().BookmarksOf(name) {
		if t, partition, here := c.broker.Catalog().TopicOf(c.client.Vhost(), b.Stream); here {
			if found[t.Name] == nil {
				found[t.Name] = map[int32]shard.Bookmark{}
			}
			found[t.Name][int32(partition)] = b
		}
	}
	return found
}

func (o offsets) topics() []string { return slices.Sorted(maps.Keys(o)) }

func (c *connection) fetchOffsets(r *kmsg.OffsetFetchRequest, reply *kmsg.OffsetFetchResponse) {
	const manyGroups = 8 // the version
	for _, wanted := range distinct(r.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
		reply.Groups = append(reply.Groups, kmsg.OffsetFetchResponseGroup{Group: wanted.Group, Topics: c.tellOffsets(wanted.Group, wanted.Topics)})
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
	for _, t := range c.tellOffsets(r.Group, wanted) {
		told := add(&reply.Topics)
		told.Topic = t.Topic
		for _, p := range t.Partitions {
			told.Partitions = append(told.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
	}
}

// tellOffsets takes nil for all that the client may read. As in Kafka, a partition that does not exist
// has no offset and is no error.
func (c *connection) tellOffsets(name string, wanted []kmsg.OffsetFetchRequestGroupTopic) (told []kmsg.OffsetFetchResponseGroupTopic) {
	committed := c.offsetsOf(name)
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
		reply := add(&told)
		reply.Topic, reply.TopicID = t.Topic, t.TopicID
		for _, partition := range distinct(t.Partitions, itself) {
			p := add(&reply.Partitions)
			p.Partition, p.Offset, p.Metadata, p.ErrorCode = partition, -1, new(""), codeOf(err)
			if b, found := committed[name][partition]; found && err == nil {
				p.Offset, p.Metadata = b.Offset, &b.Metadata
			}
		}
	}
	return told
}
