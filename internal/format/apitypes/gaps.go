package apitypes

// These headers of a reply say what its list or its totals leave out.
const (
	// WithheldHeader has OtherVhosts or OtherUsers. It comes twice for both.
	WithheldHeader = "Usagi-Withheld"
	// UnansweredHeader has the nodes that did not respond, percent-encoded and separated by commas.
	UnansweredHeader = "Usagi-Unanswered"
	// CutOffHeader is on each reply that a cluster's node sends without waiting for an up-to-date catalog. If it is true,
	// the node was cut off, and replied from what it last knew.
	CutOffHeader = "Usagi-Cut-Off"
)

// What a caller may not see.
const (
	OtherVhosts = "vhosts" // those in which it has no permissions
	OtherUsers  = "users"  // their connections and channels
)
