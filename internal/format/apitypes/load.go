package apitypes

// Load says what a queue can take from another broker, and what it has just taken.
type Load struct {
	// Loaded counts the messages, from the first on, that are now in the queue. It is short only if that is full.
	Loaded int `json:"loaded"`

	Stream         bool `json:"stream"`
	Durable        bool `json:"durable"`
	MaxMessageSize int  `json:"max_message_size"`
	// Each of these is -1 if there is no limit. Room is in messages, and the others in milliseconds.
	Room       int64 `json:"room"`
	MessageTTL int64 `json:"message_ttl"`
	Expires    int64 `json:"expires"`

	// A stream has been given the origin's messages below the offset CopiedBelow. NextOffset is its own.
	CopiedBelow uint64 `json:"copied_below"`
	NextOffset  uint64 `json:"next_offset"`
}

// An Objection is what a node would make of one entry in a file of definitions, other than take it whole.
type Objection struct {
	List  string `json:"list"`
	Index int    `json:"index"`
	// Refusal, unless it is empty, is why the entry cannot be imported.
	Refusal string `json:"refusal,omitempty"`
	// UnknownKeys must be taken out of a policy before it can be.
	UnknownKeys []string `json:"unknown_keys,omitempty"`
	// Inert are the arguments, or a policy's keys, that would be stored and have no effect.
	Inert []string `json:"inert,omitempty"`
}
