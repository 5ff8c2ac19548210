package apitypes

// NodeIdentity is the part of NodeInfo that is sent even without statistics, or for a node that does not respond.
type NodeIdentity struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Running bool   `json:"running"`
	Drained bool   `json:"being_drained"`
}

// NodeInfo is an item of /api/nodes.
type NodeInfo struct {
	NodeIdentity
	Churn
	Memory          int64   `json:"mem_used"`
	MemoryDetails   Details `json:"mem_used_details"`
	MemoryLimit     int64   `json:"mem_limit"`
	MemoryAlarm     bool    `json:"mem_alarm"`
	DiskFree        int64   `json:"disk_free"`
	DiskFreeDetails Details `json:"disk_free_details"`
	DiskFreeLimit   int64   `json:"disk_free_limit"`
	DiskAlarm       bool    `json:"disk_free_alarm"`
	OpenFiles       int     `json:"fd_used,omitzero"`
	MaxOpenFiles    uint64  `json:"fd_total,omitzero"`

	PID        string       `json:"os_pid"`
	Processors int          `json:"processors"`
	Uptime     int64        `json:"uptime"` // in milliseconds
	DataDir    string       `json:"db_dir"`
	Contexts   []WebContext `json:"contexts"`
	Listeners  []Listener   `json:"listeners"`
	// Unreachable names the members that it cannot reach while it is cut off.
	Unreachable       []string `json:"partitions"`
	ClusterLinks      []string `json:"cluster_links"`
	RatesMode         string   `json:"rates_mode"`
	CompatibleVersion string   `json:"rabbitmq_version"`
	Version           string   `json:"usagi_version"`
}

// HasStats is false if only the NodeIdentity is known.
func (n *NodeInfo) HasStats() bool { return n.CompatibleVersion != "" }

// Listener is one of a node's ports.
type Listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	IP       string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
	Purpose  string `json:"purpose"`
}

// Status returns the listener with the names that `rabbitmqctl status` has for its members.
func (l Listener) Status() StatusListener {
	return StatusListener{Node: l.Node, Port: l.Port, Protocol: l.Protocol, Interface: l.IP, Purpose: l.Purpose}
}

// WebContext is a port of the HTTP API.
type WebContext struct {
	Node        string `json:"node"`
	Description string `json:"description"`
	Path        string `json:"path"`
	IP          string `json:"ip"`
	Port        string `json:"port"`
}

// Feature is an item of /api/feature-flags, with a Stability, or of /api/deprecated-features, with a Phase.
type Feature struct {
	Phase       string `json:"deprecation_phase,omitzero"`
	Description string `json:"desc"`
	DocURL      string `json:"doc_url"`
	Name        string `json:"name"`
	ProvidedBy  string `json:"provided_by"`
	Stability   string `json:"stability,omitzero"`
	State       string `json:"state"`
}

// NodeStatus is the reply to /api/usagi/status. Its fields have the names of `rabbitmqctl status`.
type NodeStatus struct {
	Node              string `json:"node"`
	ClusterName       string `json:"cluster_name"`
	PID               int    `json:"pid"`
	OS                string `json:"os"`
	Cores             int    `json:"cpu_cores"`
	Uptime            int64  `json:"uptime"` // in seconds
	CompatibleVersion string `json:"rabbitmq_version"`
	Product           string `json:"product_name"`
	Version           string `json:"product_version"`
	DataDir           string `json:"data_directory"`
	Maintenance       bool   `json:"is_under_maintenance"`

	Alarms []StatusAlarm `json:"alarms"`
	Memory struct {
		Total struct {
			Used int64 `json:"rss"`
		} `json:"total"`
	} `json:"memory"`
	MemoryWatermark int64 `json:"vm_memory_high_watermark_limit"`
	DiskFree        int64 `json:"disk_free"`
	DiskFreeLimit   int64 `json:"disk_free_limit"`

	Totals struct {
		Vhosts      int `json:"virtual_host_count"`
		Connections int `json:"connection_count"`
		Queues      int `json:"queue_count"`
	} `json:"totals"`
	Listeners []StatusListener `json:"listeners"`
}

// StatusAlarm is an alarm in force, on any node. Its Resource is memory or disk.
type StatusAlarm struct {
	Node     string `json:"node"`
	Type     string `json:"type"`
	Resource string `json:"resource"`
}

// StatusListener is one of the node's ports.
type StatusListener struct {
	Node      string `json:"node"`
	Port      int    `json:"port"`
	Protocol  string `json:"protocol"`
	Interface string `json:"interface"`
	Purpose   string `json:"purpose"`
}
