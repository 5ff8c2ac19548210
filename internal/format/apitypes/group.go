package apitypes

// The states of a ConsumerGroup that are no stage of a rebalance.
const (
	GroupEmpty = "Empty"
	// GroupUnknown is that of a group whose coordinator is changing. It may have members.
	GroupUnknown = "Unknown"
)

// ConsumerGroupKind is the kind of a finding about a ConsumerGroup.
const ConsumerGroupKind = "group"

// ConsumerGroup is a group of Kafka's consumers, as far as the user may read its topics.
type ConsumerGroup struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// State has Kafka's name, such as Stable or Empty.
	State string `json:"state"`
	// Protocol is "classic" or "consumer". It and Assignor are known only from members.
	Protocol string `json:"protocol,omitempty"`
	Assignor string `json:"assignor,omitempty"`
	Members  int    `json:"members"`
	// Topics are those that its members read or that it has offsets in.
	Topics []string `json:"topics"`
	// Lag is the offsets that it has yet to read in them. Of a partition in which it has no offset, that is all.
	Lag       uint64 `json:"lag"`
	Committed int64  `json:"committed_at,omitempty"`
	// TopicsWithheld says that it also has offsets in topics that the user may not read.
	TopicsWithheld bool `json:"topics_withheld,omitempty"`
	// Incomplete says that some shard's leader did not answer, so that members, offsets or lag may be missing.
	Incomplete bool `json:"incomplete,omitempty"`
	// Details and Positions are left out of a list.
	Details   []GroupMember   `json:"member_details,omitempty"`
	Positions []GroupPosition `json:"partitions,omitempty"`
}

// GroupMember is one consumer in a group.
type GroupMember struct {
	ID       string `json:"id"`
	Instance string `json:"instance_id,omitempty"`
	Client   string `json:"client_id"`
	Host     string `json:"host"`
	Protocol string `json:"protocol"`
	// Assignment has its partitions, by topic.
	Assignment map[string][]int32 `json:"assignment"`
}

// Partitions is how many it has.
func (m GroupMember) Partitions() (n int) {
	for _, partitions := range m.Assignment {
		n += len(partitions)
	}
	return n
}

// GroupPosition is how far a group has come in a partition, which has the offsets from First up to, but without, Next.
type GroupPosition struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	// Offset is the next that the group is to read, or nil if it has committed none.
	Offset *int64 `json:"offset"`
	First  uint64 `json:"first_offset"`
	Next   uint64 `json:"next_offset"`
	Lag    uint64 `json:"lag"`
	// Member is the id of the one that reads it.
	Member string `json:"member,omitempty"`
	// Unavailable says that the figures are not known, since it has no leader just now.
	Unavailable bool `json:"unavailable,omitempty"`
}

// GroupReset is what a reset of a group's offsets in a topic has done, or would do.
type GroupReset struct {
	Group  string `json:"group"`
	Topic  string `json:"topic"`
	DryRun bool   `json:"dry_run"`
	// Summary says it in a sentence.
	Summary string `json:"summary"`
	// NewGroup says that there was no such group.
	NewGroup bool `json:"new_group,omitempty"`
	// Skipped are the offsets that it was yet to read and now will not, and Repeated those that it will read again.
	Skipped  uint64       `json:"skipped"`
	Repeated uint64       `json:"repeated"`
	Moves    []OffsetMove `json:"partitions"`
}

// OffsetMove is a reset in one partition. From is nil if the group had no offset there.
type OffsetMove struct {
	Partition int    `json:"partition"`
	From      *int64 `json:"old_offset"`
	To        uint64 `json:"new_offset"`
	// Lag is the group's afterwards.
	Lag uint64 `json:"lag"`
}
