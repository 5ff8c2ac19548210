package apitypes

import (
	"cmp"
)

// DropReport is some Drops, and what they cannot tell.
type DropReport struct {
	Drops      []Drops    `json:"drops"`
	Unexamined []Omission `json:"unexamined"`
}

// Drops counts the messages that were discarded at one place for one cause, by each node since it started.
type Drops struct {
	Vhost string `json:"vhost"`
	// Kind is Queue or Exchange. It is empty, and Name too, for the sum of the places that have been
	// forgotten to make room.
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Cause string `json:"cause"`
	// Meaning says what the cause means, in a few words.
	Meaning string `json:"meaning"`
	Count   int64  `json:"count"`
	// Estimated says that Count is how many a queue was last seen to hold, or zero if it never was seen.
	Estimated bool  `json:"estimated,omitempty"`
	Last      int64 `json:"last_at"`
	// Recent has the latest for each key, newest first, and then any with another publisher or other headers.
	// Those that went in bulk leave no sample.
	Recent []Drop `json:"recent"`
}

// Drop is the latest of some discarded messages that have the same exchange, key and publisher, and the same
// headers if those decided their route.
type Drop struct {
	Time      int64      `json:"time"`
	Exchange  string     `json:"exchange"`
	Key       string     `json:"routing_key"`
	Publisher *Publisher `json:"publisher,omitempty"`
	// Count is how many there have been. It starts afresh once other keys have taken the sample's place.
	Count int64 `json:"count"`
	// Explain is the probe that shows why it was discarded, if routing is the cause. It is Withheld if the route depends on
	// headers, and the user may not read the message.
	Explain  *Probe `json:"explain,omitempty"`
	Withheld bool   `json:"explain_withheld,omitempty"`
}

// Publisher is who sent a message. The node forgets that when it restarts.
type Publisher struct {
	User string `json:"user"`
	// Connection is the connection's name, and empty for a publish over HTTP.
	Connection string `json:"connection,omitempty"`
	// Client is what the client called its connection, if anything.
	Client string `json:"client,omitempty"`
}

func (p *Publisher) String() string {
	if p == nil {
		return "an unknown publisher"
	}
	who := cmp.Or(p.User, "the node's owner")
	switch {
	case p.Connection == "":
		who += " over HTTP"
	case p.User != "": // the owner comes by a socket that has no address
		who += " at " + PeerOf(p.Connection)
	}
	if p.Client == "" {
		return who
	}
	return p.Client + " (" + who + ")"
}
