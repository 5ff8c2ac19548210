package apitypes

// Selection chooses messages of a queue to replay, move or delete, or of a delaying exchange to delete. They must meet all of
// its conditions. Unacked messages belong to their consumers, and are never chosen.
type Selection struct {
	// All must be set if neither IDs nor Grep is, so that a forgotten field does not mean everything.
	All  bool     `json:"all,omitempty"`
	IDs  []string `json:"ids,omitempty"`
	Grep string   `json:"grep,omitempty"`
	// State is Ready, the default, Scheduled or Parked. IDs may be of any. An exchange has only Scheduled.
	State string `json:"state,omitempty"`
	// Limit, if not zero, is the most to transfer.
	Limit int `json:"limit,omitempty"`
	// Before, if not zero, is the Started of a dry run with the same IDs, Grep and State, and limits the transfer to the
	// messages that it counted. In a dry run it may be any time, and leaves out those that arrived later.
	Before int64 `json:"before,omitempty"`

	// To is the queue to move them to.
	To     string `json:"to,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// Transfer is how far a replay, a move or a deletion has come.
type Transfer struct {
	DryRun  bool  `json:"dry_run"`
	Started int64 `json:"started_at"`
	// Scanned is how many messages have been looked at, of at most Total.
	Scanned int `json:"scanned"`
	Total   int `json:"total"`
	// Count is how many have been replayed, moved or deleted, or in a dry run would be.
	Count int `json:"count"`
	// Targets are the queues that they went to, by name.
	Targets []Share `json:"targets"`
	// Skipped are the chosen messages that stay where they are.
	Skipped []Share `json:"skipped"`
	// Done marks the last report. With an Error it ended early, and what it counts has still happened.
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
}

// Share is some of a transfer's messages.
type Share struct {
	Queue  string `json:"queue,omitempty"`
	Reason string `json:"reason,omitempty"` // for skipping them, in words that name the queue
	Count  int    `json:"count"`
}
