package answer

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
	// Details and Groups are left out of a list.
	Details []Partition `json:"partition_details,omitempty"`
	Groups  []Group     `json:"groups,omitempty"`
	// GroupsWithheld says that Groups is left out because the user may not read the topic.
	GroupsWithheld bool `json:"groups_withheld,omitempty"`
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

// Group is how far a group of Kafka consumers has come in a topic.
type Group struct {
	Name string `json:"name"`
	// Lag is the messages that it has yet to read, in the partitions for which it has an offset.
	Lag       uint64   `json:"lag"`
	Committed int64    `json:"committed_at"`
	Offsets   []Offset `json:"offsets"`
}

// Offset is the next that a group is to read in a partition.
type Offset struct {
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Lag       uint64 `json:"lag"`
}
