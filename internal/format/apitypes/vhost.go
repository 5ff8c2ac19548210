package apitypes

// VhostDefinition is the part of VhostInfo that is sent even without statistics.
type VhostDefinition struct {
	Name        string        `json:"name"`
	Description string        `json:"description"`
	Tags        []string      `json:"tags"`
	QueueType   string        `json:"default_queue_type"`
	Protected   bool          `json:"protected_from_deletion"`
	Metadata    VhostMetadata `json:"metadata"`
	Tracing     bool          `json:"tracing"`
	// ClusterState says for each node whether the vhost runs there.
	ClusterState map[string]string `json:"cluster_state"`
	// ContentsWithheld says that the caller may see its totals, but not its queues and exchanges.
	ContentsWithheld bool `json:"contents_withheld,omitzero"`
}

// VhostMetadata repeats some of a VhostDefinition, as RabbitMQ does.
type VhostMetadata struct {
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	QueueType   string   `json:"default_queue_type,omitzero"`
	Protected   bool     `json:"protected_from_deletion,omitzero"`
}

// VhostInfo is an item of /api/vhosts.
type VhostInfo struct {
	VhostDefinition
	Lengths
	ByteStats
	Stats ClientStats `json:"message_stats,omitzero"`
	// UnavailableQueues counts those that the statistics leave out.
	UnavailableQueues int `json:"unavailable_queues,omitzero"`
}
