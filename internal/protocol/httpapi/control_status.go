package httpapi

import (
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
)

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

func reportStatus(r *request) (any, error) {
	node, resources := r.broker.Options(), r.broker.Resources()
	s := NodeStatus{
		Node: node.Name, ClusterName: r.broker.ClusterName(), PID: os.Getpid(), OS: strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:], Cores: runtime.GOMAXPROCS(0),
		Uptime: int64(time.Since(r.server.started).Seconds()), DataDir: node.DataDir,
		CompatibleVersion: broker.CompatibleVersion, Product: "usagi", Version: r.server.options.Version,
		MemoryWatermark: resources.MemoryWatermark, DiskFree: resources.DiskFree, DiskFreeLimit: resources.DiskFreeLimit,
		Maintenance: r.drained(), Alarms: r.alarms(), Listeners: []StatusListener{},
	}
	s.Memory.Total.Used = resources.Memory
	s.Totals.Vhosts, s.Totals.Connections = len(r.catalog.Vhosts()), len(r.broker.Sessions())
	for _, q := range r.catalog.Queues() {
		if !q.Delays {
			s.Totals.Queues++
		}
	}
	for _, l := range r.server.options.Listeners {
		host, port, _ := net.SplitHostPort(l.Addr.String()) // all of them are TCP
		number, _ := strconv.Atoi(port)
		s.Listeners = append(s.Listeners, StatusListener{s.Node, number, l.protocol(), host, l.purpose()})
	}
	return s, nil
}
