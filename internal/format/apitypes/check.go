package apitypes

// Check is what was found in a stopped node's files.
type Check struct {
	Damage []Damage `json:"damage"`
	// Touched are the queues that the damage affects.
	Touched []Touched `json:"touched"`
	// Queues and Messages count all that is undamaged.
	Queues   int `json:"queues"`
	Messages int `json:"messages"`
	// Member says that the node belongs to a cluster. Elsewhere counts the queues of shards that it has no replica of.
	Member    bool `json:"member"`
	Elsewhere int  `json:"elsewhere"`
}

// Damage is what is wrong with one file. Problem is the first of its Faults.
type Damage struct {
	Problem string   `json:"problem"`
	Faults  int      `json:"faults"`
	Effects []string `json:"effects"`
}

// Touched is what damage has done to a queue, or to the messages that an exchange delays.
type Touched struct {
	Vhost  string `json:"vhost"`
	Name   string `json:"name"`
	Delays bool   `json:"delays,omitempty"`
	Lost   int    `json:"lost"`
	Kept   int    `json:"kept"`
	// Offsets are the first and the last of each run that a stream has lost.
	Offsets [][2]uint64 `json:"lost_offsets,omitempty"`
	// Uncertain says that it may have lost others, of which no trace is left. Repeats says that some which are
	// kept may have been acked. Renamed says that its definition is lost, and that this name is a new one.
	Uncertain bool `json:"uncertain"`
	Repeats   bool `json:"repeats"`
	Renamed   bool `json:"renamed"`
}
