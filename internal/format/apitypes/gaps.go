package apitypes

// These headers of a reply say what its list or its totals leave out.
const (
	// WithheldHeader has OtherVhosts or OtherUsers. It comes twice for both.
	WithheldHeader = "Usagi-Withheld"
	// UnansweredHeader has the nodes that were asked in vain, percent-encoded and separated by commas.
	UnansweredHeader = "Usagi-Unanswered"
)

// What a caller may not see.
const (
	OtherVhosts = "vhosts" // those in which it has no permissions
	OtherUsers  = "users"  // their connections and channels
)
