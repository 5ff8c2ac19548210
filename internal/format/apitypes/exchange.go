package apitypes

// ExchangeDefinition is the part of ExchangeInfo that is sent even without statistics.
type ExchangeDefinition struct {
	Name       string `json:"name"`
	Vhost      string `json:"vhost"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	Arguments  Table  `json:"arguments"`
	Policy     string `json:"policy,omitzero"`
}

// ExchangeInfo is an item of /api/exchanges.
type ExchangeInfo struct {
	ExchangeDefinition
	// Delayed counts the messages that an x-delayed-message exchange holds.
	Delayed *int          `json:"messages_delayed,omitzero"`
	Stats   ExchangeStats `json:"message_stats,omitzero"`
}

// BindingInfo is an item of /api/bindings.
type BindingInfo struct {
	Source          string `json:"source"`
	Vhost           string `json:"vhost"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"` // Queue or Exchange
	Key             string `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
	// PropertiesKey tells it from the other bindings between the same source and destination.
	PropertiesKey string `json:"properties_key"`
}

// Dependent is a queue or an exchange that has some exchange as its dead-letter or alternate exchange.
type Dependent struct {
	Vhost string `json:"vhost"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	As    string `json:"as"`
	// Policy is the one that makes it so, unless an argument does.
	Policy string `json:"policy,omitzero"`
	Key    string `json:"routing_key,omitzero"`
}
