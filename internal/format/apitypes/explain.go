package apitypes

import "encoding/json"

// Probe is a message to explain, which is published to Exchange. If DeadLetterOf is set, it is followed from when it
// dies in that queue, for a Reason as x-death names it.
type Probe struct {
	Exchange     string `json:"exchange"`
	DeadLetterOf string `json:"dead_letter_of,omitempty"`
	Reason       string `json:"reason,omitempty"`
	Key          string `json:"routing_key"`
	// Properties has the headers and other properties that bear on its route, as a publish takes them.
	Properties map[string]json.RawMessage `json:"properties,omitempty"`
	// Partial says that some are missing: too long to keep, secret as BCC is, or of a type that JSON lacks.
	Partial bool `json:"partial,omitempty"`
}

// Explanation is where a message would go.
type Explanation struct {
	Vhost string `json:"vhost"`
	// DeadLetterOf is the queue in which the message dies, if that is what was asked. Exchange and Key are then
	// those of the dead letter, and there are no Hops unless the queue has a dead-letter exchange that exists.
	DeadLetterOf string `json:"dead_letter_of,omitempty"`

	Exchange string `json:"exchange"`
	Key      string `json:"routing_key"`
	// Summary has the outcome in one sentence.
	Summary string `json:"summary"`
	// Hops are the exchanges that it would pass, beginning with its own.
	Hops []Hop `json:"hops"`
	// Queues would each get one copy. They are sorted.
	Queues []string `json:"queues"`
	// Cycles are the queues to which a dead letter is routed, but does not go, since it would go round for ever.
	Cycles []string `json:"cycles,omitempty"`
	// Nearest are the bindings that come closest to matching, best first, if Queues is empty.
	Nearest []NearMiss `json:"nearest"`
}

// Hop is what one exchange does with a message.
type Hop struct {
	Exchange string `json:"exchange"`
	Type     string `json:"type"`
	// Internal says that clients cannot publish to it.
	Internal bool `json:"internal,omitempty"`
	// Delay is the milliseconds for which it holds the message first.
	Delay int64 `json:"delay_ms,omitempty"`
	// Bindings is how many it has, and Matches are those that match.
	Bindings int       `json:"bindings"`
	Matches  []Binding `json:"matches"`
	// Random says that only one of the Matches is followed, by chance.
	Random bool `json:"random,omitempty"`
	// Keeps says that it keeps the message in its history.
	Keeps bool `json:"keeps,omitempty"`
	// Alternate is the exchange that it turns to because none does.
	Alternate        string `json:"alternate_exchange,omitempty"`
	AlternateMissing bool   `json:"alternate_exchange_missing,omitempty"`
}

// Binding leads from an exchange to a queue, or to another exchange.
type Binding struct {
	Source          string          `json:"source"`
	Destination     string          `json:"destination"`
	DestinationType string          `json:"destination_type"` // Queue or Exchange
	Key             string          `json:"routing_key"`
	Arguments       json.RawMessage `json:"arguments,omitempty"`
}

// NearMiss is a binding that does not match, and why.
type NearMiss struct {
	Binding
	// Word and BindingWord are the positions, counted from 1 between dots, of the first words at which the message's key and
	// the binding's differ. Either is one past the last word if that key has ended. Both are zero if it is the headers that do
	// not match.
	Word        int `json:"word,omitempty"`
	BindingWord int `json:"binding_word,omitempty"`
	// Reason says the same in words.
	Reason string `json:"reason"`
}

// The kinds of object that a reply can name.
const (
	Queue      = "queue"
	Exchange   = "exchange"
	Connection = "connection"
	Channel    = "channel"
	Shovel     = "shovel"
	Policy     = "policy"
	User       = "user"
	Node       = "node"
	Cluster    = "cluster"
)
