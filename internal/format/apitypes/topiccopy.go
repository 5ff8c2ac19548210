package apitypes

// CopyTarget says where the topics of another Kafka go, unless a vhost is named.
type CopyTarget struct {
	Vhost string `json:"vhost"`
	// HiddenFromKafka says in a sentence why Kafka's clients cannot see its topics, if they cannot.
	HiddenFromKafka string `json:"hidden_from_kafka,omitzero"`
}

// PartitionCopy says how far a partition of another Kafka has been copied.
type PartitionCopy struct {
	// Missing says that there is no such partition here.
	Missing bool `json:"missing,omitzero"`
	// Refusal, unless it is empty, is why no more of a section was taken.
	Refusal string `json:"refusal,omitzero"`
	// The partition has been given all that the origin had below CopiedBelow. The last of that lies higher here by Shift.
	CopiedBelow uint64 `json:"copied_below"`
	Shift       uint64 `json:"shift,omitzero"`
	// IdleMillis is how long ago CopiedBelow last rose.
	IdleMillis int64 `json:"idle_ms,omitzero"`
	// First and End are its own offsets.
	First uint64 `json:"first_offset"`
	End   uint64 `json:"end_offset"`
}

// MaxPositions is how many a PositionsCopy may have.
const MaxPositions = 1000

// PositionsCopy has groups' offsets in a topic of another Kafka, to be committed in its copy.
type PositionsCopy struct {
	Topic     string           `json:"topic"`
	Origin    string           `json:"origin"`
	Positions []OriginPosition `json:"positions"`
	// Overwrite replaces even those that a group has committed here.
	Overwrite bool `json:"overwrite,omitzero"`
	DryRun    bool `json:"dry_run,omitzero"`
}

// OriginPosition is the next offset that a group is to read in a partition of the origin.
type OriginPosition struct {
	Group     string `json:"group"`
	Partition int    `json:"partition"`
	Offset    uint64 `json:"offset"`
	Metadata  []byte `json:"metadata,omitzero"`
}

// PositionOutcome is what has become of an OriginPosition.
type PositionOutcome struct {
	// Kept says that the group has committed an offset here, which stays.
	Kept    bool   `json:"kept,omitzero"`
	Refusal string `json:"refusal,omitzero"`
}
