package apitypes

// Topic is a partitioned log.
type Topic struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Plain says that it is a single stream, with no exchange.
	Plain      bool  `json:"plain_stream"`
	Partitions int   `json:"partitions"`
	Messages   int64 `json:"messages"`
	Bytes      int64 `json:"bytes"`
	// Unavailable is how many partitions those two leave out, for want of a leader.
	Unavailable int `json:"unavailable_partitions,omitempty"`
	// HiddenFromKafka says in a sentence why Kafka's clients cannot see it, if they cannot.
	HiddenFromKafka string `json:"hidden_from_kafka,omitempty"`
	// Configs, Details and Groups are left out of a list.
	Configs []TopicConfig `json:"configs,omitempty"`
	Details []Partition   `json:"partition_details,omitempty"`
	Groups  []Group       `json:"groups,omitempty"`
	// GroupsWithheld says that Groups is left out because the user may not read the topic.
	GroupsWithheld bool `json:"groups_withheld,omitempty"`
	// GroupsIncomplete says that some leader did not send its offsets, so that groups or part of their lag may be missing.
	GroupsIncomplete bool `json:"groups_incomplete,omitempty"`
}

// Partition is one of a topic's streams. It has the offsets from First up to, but without, Next.
type Partition struct {
	Partition int    `json:"partition"`
	Stream    string `json:"stream"`
	First     uint64 `json:"first_offset"`
	Next      uint64 `json:"next_offset"`
	Bytes     int64  `json:"bytes"`
	// Unavailable says that those figures are not known, since it has no leader just now.
	Unavailable bool `json:"unavailable,omitempty"`
}

// Messages is how many it has.
func (p Partition) Messages() uint64 { return p.Next - p.First }

// Group is how far a group of Kafka consumers has come in a topic.
type Group struct {
	Name string `json:"name"`
	// Lag is the messages that it has yet to read. Of a partition in which it has no offset, that is all of them.
	Lag uint64 `json:"lag"`
	// LagWithoutOffset is the part of Lag that lies in such partitions.
	LagWithoutOffset uint64   `json:"lag_without_offset,omitempty"`
	Committed        int64    `json:"committed_at"`
	Offsets          []Offset `json:"offsets"`
}

// Offset is the next that a group is to read in a partition.
type Offset struct {
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Lag       uint64 `json:"lag"`
}
