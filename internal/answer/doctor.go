package answer

// The severities of a finding.
const (
	Critical = "critical" // messages are being lost or held up, or the node is open to anyone
	Warning  = "warning"  // it will come to that
	Notice   = "notice"   // nothing is wrong, but it is worth knowing
)

// Diagnosis is what is wrong now.
type Diagnosis struct {
	// Healthy says that there is nothing worse than a Notice.
	Healthy bool `json:"healthy"`
	// Findings are the worst first.
	Findings []Finding `json:"findings"`
}

// Finding is one thing that is wrong.
type Finding struct {
	// Check names the kind of fault, such as missing_dead_letter_exchange.
	Check    string `json:"check"`
	Severity string `json:"severity"`
	// Kind and Name are the object at fault. Vhost is empty for a Node or a User.
	Vhost string `json:"vhost,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	// Problem and Fix are whole sentences, and name the object.
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
	// More, on the last finding of a check, counts those of the same check that were left out.
	More int `json:"more,omitempty"`
}
