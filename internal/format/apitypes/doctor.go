package apitypes

import "encoding/json"

// The severities of a finding.
const (
	Critical = "critical" // messages are being lost or held up, or the node is open to anyone
	Warning  = "warning"  // it will come to that, or messages are discarded in a way that somebody may have meant
	Notice   = "notice"   // nothing is wrong, but it is worth knowing
)

// Diagnosis is what is wrong now.
type Diagnosis struct {
	// Healthy says that there is nothing worse than a Notice, in what was examined.
	Healthy bool `json:"healthy"`
	// Summary has the outcome in a sentence or two. It says that nothing is wrong only if nothing was left unexamined, and no
	// message was discarded lately.
	Summary string `json:"summary"`
	// Findings are the worst first.
	Findings []Finding `json:"findings"`
	// Discarded has every cause for which messages were discarded lately, whether or not that is a fault.
	Discarded  []Discarded `json:"discarded"`
	Unexamined []Omission  `json:"unexamined"`
}

// Discarded says that messages were discarded lately for one cause of [Drops].
type Discarded struct {
	Cause string `json:"cause"`
	Last  int64  `json:"last_at"`
	// Text is a sentence that says where, and what the cause means.
	Text string `json:"text"`
}

// Omission is something that a reply does not cover. It names only what the user may see.
type Omission struct {
	// What is one of vhosts, queues, nodes, before_restart, users and shovels.
	What string `json:"what"`
	// Text says the same in whole sentences, and why.
	Text string `json:"text"`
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
	// Remedies are the steps towards the fix that this user may take, the likeliest first.
	Remedies []Remedy `json:"remedies,omitempty"`
	// More, on the last finding of a check, counts those of the same check that were left out.
	More int `json:"more,omitempty"`
}

// The actions of a Remedy, each with what its Name is.
const (
	DeclareExchange    = "declare_exchange"     // the exchange, of a Type
	DeclareQueue       = "declare_queue"        // the queue
	Bind               = "bind"                 // the exchange to bind a queue to, with a Key
	AddPolicy          = "add_policy"           // the policy, with a Pattern and a Definition
	EditPolicy         = "edit_policy"          // the policy
	EditOperatorPolicy = "edit_operator_policy" // the policy
	EditShovel         = "edit_shovel"          // the shovel
	EditUser           = "edit_user"            // the user
	Peek               = "peek"                 // the queue, for its messages in a State
	Explain            = "explain"              // none: there is a Probe
	ListDrops          = "list_drops"           // none: those of the finding's object, for a Cause
)

// Remedy is a step in the finding's vhost, with the values to begin it with.
type Remedy struct {
	Action string `json:"action"`
	// Text says what it does, in a few words.
	Text       string          `json:"text"`
	Name       string          `json:"name,omitempty"`
	Type       string          `json:"type,omitempty"`
	Key        string          `json:"routing_key,omitempty"`
	Pattern    string          `json:"pattern,omitempty"`
	Definition json.RawMessage `json:"definition,omitempty"`
	State      string          `json:"state,omitempty"`
	Cause      string          `json:"cause,omitempty"`
	Probe      *Probe          `json:"probe,omitempty"`
}
