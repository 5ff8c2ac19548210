package apitypes

// The types of this file are the API's items, and also the entries of a file of definitions. The file of a single
// vhost leaves Vhost out.

// UserInfo is an item of /api/users.
type UserInfo struct {
	Name         string           `json:"name"`
	Tags         []string         `json:"tags"`
	Limits       map[string]int64 `json:"limits"`
	PasswordHash string           `json:"password_hash"`
	Algorithm    string           `json:"hashing_algorithm"`
}

// Permission is an item of /api/permissions.
type Permission struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// TopicPermission is an item of /api/topic-permissions.
type TopicPermission struct {
	User     string `json:"user"`
	Vhost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// LimitsInfo is an item of /api/vhost-limits or of /api/user-limits.
type LimitsInfo struct {
	Vhost  string           `json:"vhost,omitzero"`
	User   string           `json:"user,omitzero"`
	Limits map[string]int64 `json:"value"`
}

// PolicyRule is what a policy matches, and what it sets there.
type PolicyRule struct {
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Definition Table  `json:"definition"`
	Priority   int64  `json:"priority"`
}

// PolicyReach says how a policy that came from RabbitMQ applies, where its keys alone do not.
type PolicyReach struct {
	PassesOver     []string `json:"passes_over,omitzero"`
	ClassicIgnores []string `json:"classic_ignores,omitzero"`
	TieOrder       int64    `json:"tie_order,omitzero"`
}

// PolicyInfo is an item of /api/policies or of /api/operator-policies.
type PolicyInfo struct {
	Vhost string `json:"vhost,omitzero"`
	Name  string `json:"name"`
	PolicyRule
	PolicyReach
	// Queues and Exchanges count those that it applies to, with governed=true.
	Queues    *int `json:"queues,omitzero"`
	Exchanges *int `json:"exchanges,omitzero"`
}

// Parameter is an item of /api/parameters, or with only a name and a value of /api/global-parameters.
type Parameter struct {
	Component string `json:"component,omitzero"`
	Vhost     string `json:"vhost,omitzero"`
	Name      string `json:"name"`
	Value     any    `json:"value"`
	// PolicyReach is not within Value, since RabbitMQ refuses a policy's value with more fields.
	PolicyReach
}
