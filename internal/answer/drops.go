package answer

import (
	"cmp"
	"strings"
)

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
	Last    int64  `json:"last_at"`
	// Recent are the latest of them, newest first. Those that went in bulk leave no sample.
	Recent []Drop `json:"recent"`
}

// Drop is one discarded message.
type Drop struct {
	Time      int64      `json:"time"`
	Exchange  string     `json:"exchange"`
	Key       string     `json:"routing_key"`
	Publisher *Publisher `json:"publisher,omitempty"`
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
	switch peer, _, _ := strings.Cut(p.Connection, " -> "); {
	case p.Connection == "":
		who += " over HTTP"
	case p.User != "": // the owner comes by a socket that has no address
		who += " at " + peer
	}
	if p.Client == "" {
		return who
	}
	return p.Client + " (" + who + ")"
}
