package apitypes

// Overview is the reply to /api/overview. Its totals are over the vhosts that the caller may see.
type Overview struct {
	Product           string `json:"product_name"`
	ProductVersion    string `json:"product_version"`
	CompatibleVersion string `json:"rabbitmq_version"`
	ManagementVersion string `json:"management_version"`
	Version           string `json:"usagi_version"`
	ClusterName       string `json:"cluster_name"`

	ExchangeTypes []ExchangeType `json:"exchange_types"`
	QueueType     string         `json:"default_queue_type"`
	// KafkaScope says in a sentence which topics Kafka's clients see.
	KafkaScope string `json:"kafka_scope"`
	RatesMode  string `json:"rates_mode"`
	// Retention has the ages, in seconds, up to which samples are kept at each resolution.
	Retention struct {
		Global   []int64 `json:"global"`
		Basic    []int64 `json:"basic"`
		Detailed []int64 `json:"detailed"`
	} `json:"sample_retention_policies"`
	StatsDisabled           bool         `json:"disable_stats"`
	QueueTotalsEnabled      bool         `json:"enable_queue_totals"`
	OperatorPoliciesEnabled bool         `json:"is_op_policy_updating_enabled"`
	Objects                 ObjectTotals `json:"object_totals"`

	// These need the tag monitoring. With disable_stats, only Node is sent.
	Node      string       `json:"node,omitzero"`
	Churn     *Churn       `json:"churn_rates,omitzero"`
	Listeners []Listener   `json:"listeners,omitzero"`
	Contexts  []WebContext `json:"contexts,omitzero"`

	// These are left out with disable_stats.
	Stats   *ClientStats `json:"message_stats,omitzero"`
	Lengths *Lengths     `json:"queue_totals,omitzero"`
}

// ExchangeType is one that can be declared.
type ExchangeType struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

// ObjectTotals count what there is.
type ObjectTotals struct {
	Queues            int `json:"queues"`
	UnavailableQueues int `json:"unavailable_queues,omitzero"`
	Exchanges         int `json:"exchanges"`
	Connections       int `json:"connections"`
	Channels          int `json:"channels"`
	Consumers         int `json:"consumers"`
}
