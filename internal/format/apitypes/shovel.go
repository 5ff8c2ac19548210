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
	// Fields say what it connects, by the names in its definition.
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
}
