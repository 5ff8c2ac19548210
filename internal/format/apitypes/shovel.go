package apitypes

// The states of a shovel, as RabbitMQ names them. One that is ShovelTerminated tries again, as a rule.
const (
	ShovelStarting   = "starting"
	ShovelRunning    = "running"
	ShovelTerminated = "terminated"
)

// What holds up a running shovel, in RabbitMQ's words.
const (
	ShovelBlocked = "blocked" // the destination has an alarm
	ShovelRefused = "flow"    // it nacks
)

// ShovelStatus is how a shovel is doing. It holds no password.
type ShovelStatus struct {
	Vhost, Name string
	Definer     string // empty for the owner of the data directory
	// Node is empty while no node has it.
	Node string
	// Fields describe its two endpoints, by the names in its definition.
	Fields map[string]string

	State, Hindrance string
	// Reason is why it is not at work now. LastError stays after that has passed.
	Reason, LastError string
	// These two are in Unix milliseconds.
	Since, LastErrorAt int64

	// Forwarded counts the messages confirmed since it started on this node, and Rate those of a second, lately.
	Forwarded uint64
	Rate      float64
	Pending   int // taken from the source, and not yet confirmed
	// Remaining is -1 unless it deletes itself after a count, and so is Offset, the next, unless it reads a stream.
	Remaining, Offset int64
	Partitions        int // of the topic that it copies
}

// ShovelInfo is an item of /api/shovels. It holds no password.
type ShovelInfo struct {
	Name      string `json:"name"`
	Vhost     string `json:"vhost"`
	Type      string `json:"type"`
	Node      string `json:"node"`
	DefinedBy string `json:"defined_by,omitzero"`

	State       string `json:"state"`
	Since       string `json:"timestamp"`
	Blocked     string `json:"blocked_status,omitzero"` // of one that runs: ShovelRunning, ShovelBlocked or ShovelRefused
	Reason      string `json:"reason,omitzero"`
	LastError   string `json:"last_error,omitzero"`
	LastErrorAt int64  `json:"last_error_at,omitzero"`

	Forwarded        uint64  `json:"forwarded"`
	ForwardedDetails Details `json:"forwarded_details"`
	Pending          int     `json:"pending"`
	// Remaining and RemainingUnacked are each a number, or "unlimited".
	Remaining        any    `json:"remaining"`
	RemainingUnacked any    `json:"remaining_unacked"`
	Offset           *int64 `json:"offset,omitzero"`
	Partitions       int    `json:"partitions,omitzero"`
	// Backlog and BacklogDropped need backlog=true. Backlog is nil if it is unknown.
	Backlog        *int `json:"backlog,omitzero"`
	BacklogDropped int  `json:"backlog_dropped,omitzero"`

	// An empty exchange is the default one, and an empty key is not the same as none.
	SourceProtocol      string  `json:"src_protocol,omitzero"`
	SourceURI           string  `json:"src_uri,omitzero"`
	SourceQueue         string  `json:"src_queue,omitzero"`
	SourceTopic         string  `json:"src_topic,omitzero"`
	SourceExchange      *string `json:"src_exchange,omitzero"`
	SourceKey           *string `json:"src_exchange_key,omitzero"`
	DestinationProtocol string  `json:"dest_protocol,omitzero"`
	DestinationURI      string  `json:"dest_uri,omitzero"`
	DestinationQueue    string  `json:"dest_queue,omitzero"`
	DestinationTopic    string  `json:"dest_topic,omitzero"`
	DestinationExchange *string `json:"dest_exchange,omitzero"`
	DestinationKey      *string `json:"dest_exchange_key,omitzero"`

	// Component and Value are its parameter's. They are left out of a list.
	Component string `json:"component,omitzero"`
	Value     any    `json:"value,omitzero"`
}
