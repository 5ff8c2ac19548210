package config

// maxPartitions is the most that a topic can have.
const maxPartitions = 100_000

// TopicCreation says how Kafka's clients get the topics that they do not describe.
type TopicCreation struct {
	// NotByUse leaves a topic missing when a client asks for its metadata.
	NotByUse bool
	// Partitions is for a topic whose creator leaves the number to the broker. Zero stands for one.
	Partitions int
}

var topicCreationKeys = []key{
	{name: "kafka.auto_create_topics", usual: "`true`", about: "`false` leaves a topic missing until somebody creates it",
		set: func(d *draft, e entry) error {
			byUse, err := boolean(e.value)
			d.TopicCreation.NotByUse = !byUse
			return err
		}},
	{name: "kafka.num_partitions", usual: "`1`", about: "the partitions of a topic that is created by use, or by a CreateTopics with no number",
		set: into(integer(1, maxPartitions), func(d *draft) *int { return &d.TopicCreation.Partitions })},
}
