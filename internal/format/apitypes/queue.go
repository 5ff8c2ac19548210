package apitypes

// The states of a queue. The API has statistics only for one that is QueueRunning.
const (
	QueueRunning    = "running"
	QueueNoQuorum   = "minority"
	QueueRelocating = "moving"
	QueueDown       = "down"
)

// QueueDefinition is the part of QueueInfo that is sent even without statistics.
type QueueDefinition struct {
	Name       string     `json:"name"`
	Vhost      string     `json:"vhost"`
	Type       string     `json:"type"`
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Exclusive  bool       `json:"exclusive"`
	Arguments  Table      `json:"arguments"`
	Node       NullString `json:"node"`
	State      string     `json:"state"`
	Shard      *int       `json:"shard,omitzero"`

	Policy          NullString `json:"policy"`
	OperatorPolicy  NullString `json:"operator_policy"`
	EffectivePolicy Table      `json:"effective_policy_definition"`

	// A classic queue has these three only if it is durable and in a cluster.
	Leader  *NullString `json:"leader,omitzero"`
	Members []string    `json:"members,omitzero"`
	Online  []string    `json:"online,omitzero"`

	DeliveryLimit *int64            `json:"delivery_limit,omitzero"`
	Owner         ConnectionDetails `json:"owner_pid_details,omitzero"`
	// Topic is the one that a stream is a partition of. A plain stream is its own topic.
	Topic string `json:"topic,omitzero"`
}

// QueueInfo is an item of /api/queues.
type QueueInfo struct {
	QueueDefinition
	Lengths
	// OldestReadyAt may cost a disk read, so a list has it only with oldest=true.
	OldestReadyAt  int64 `json:"oldest_ready_at,omitzero"`
	Bytes          int64 `json:"message_bytes"`
	ReadyBytes     int64 `json:"message_bytes_ready"`
	UnackedBytes   int64 `json:"message_bytes_unacknowledged"`
	ScheduledBytes int64 `json:"message_bytes_delayed"`
	ParkedBytes    int64 `json:"message_bytes_parked"`

	// A stream has none of these four. Utilisation is Capacity under its older name.
	HeadTimestamp *uint64  `json:"head_message_timestamp"`
	IdleSince     string   `json:"idle_since,omitzero"`
	Capacity      *float64 `json:"consumer_capacity,omitzero"`
	Utilisation   *float64 `json:"consumer_utilisation,omitzero"`

	Consumers            int        `json:"consumers"`
	ExclusiveConsumer    NullString `json:"exclusive_consumer_tag"`
	SingleActiveConsumer NullString `json:"single_active_consumer_tag"`
	Stats                QueueStats `json:"message_stats,omitzero"`
	// ConsumerDetails is left out of a list.
	ConsumerDetails []ConsumerInfo `json:"consumer_details,omitzero"`
}
