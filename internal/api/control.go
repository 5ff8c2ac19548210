package api

import (
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/refusal"
)

// controlRoutes are what `usagi ctl` needs and RabbitMQ's API lacks.
var controlRoutes = []route{
	{"GET", "/api/usagi/status", administrator, reportStatus},
	{"PUT", "/api/usagi/memory-watermark", administrator, setThreshold("memory watermark", 1, (*broker.Broker).SetMemoryWatermark)},
	{"PUT", "/api/usagi/disk-free-limit", administrator, setThreshold("disk free limit", 1e6, (*broker.Broker).SetDiskFreeLimit)},
	{"POST", "/api/usagi/authenticate", administrator, tryPassword},
	{"DELETE", "/api/usagi/queues/{vhost}/{name}", administrator, deleteAndCount},
	{"POST", "/api/usagi/shutdown", administrator, shutDown},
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

// StatusAlarm is an alarm in force. Its Resource is memory or disk.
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

// purposes gives each protocol's name under TLS, and what it is for.
var purposes = map[string]struct{ secure, purpose string }{
	"amqp":            {"amqp/ssl", "AMQP 0-9-1"},
	"http":            {"https", "HTTP API"},
	"http/prometheus": {"https/prometheus", "Prometheus exporter API over HTTP"},
}

func reportStatus(r *request) (any, error) {
	node, resources := r.broker.Options(), r.broker.Resources()
	s := NodeStatus{
		Node: node.Name, ClusterName: r.broker.ClusterName(), PID: os.Getpid(), OS: runtime.GOOS, Cores: runtime.GOMAXPROCS(0),
		Uptime: int64(time.Since(r.server.started).Seconds()), DataDir: node.DataDir,
		CompatibleVersion: broker.CompatibleVersion, Product: "usagi", Version: r.server.options.Version,
		MemoryWatermark: resources.MemoryWatermark, DiskFree: resources.DiskFree, DiskFreeLimit: resources.DiskFreeLimit,
		Alarms: []StatusAlarm{}, Listeners: []StatusListener{},
	}
	s.Memory.Total.Used = resources.Memory
	if resources.MemoryAlarm {
		s.Alarms = append(s.Alarms, StatusAlarm{s.Node, "resource_limit", "memory"})
	}
	if resources.DiskAlarm {
		s.Alarms = append(s.Alarms, StatusAlarm{s.Node, "resource_limit", "disk"})
	}
	s.Totals.Vhosts, s.Totals.Connections = len(r.catalog.Vhosts()), len(r.broker.Sessions())
	for _, q := range r.catalog.Queues() {
		if !q.Delays {
			s.Totals.Queues++
		}
	}
	for _, l := range r.server.options.Listeners {
		host, port, _ := net.SplitHostPort(l.Addr.String()) // all of them are TCP
		number, _ := strconv.Atoi(port)
		listed := StatusListener{s.Node, number, l.Protocol, host, purposes[l.Protocol].purpose}
		if l.TLS {
			listed.Protocol, listed.Purpose = purposes[l.Protocol].secure, listed.Purpose+" over TLS"
		}
		s.Listeners = append(s.Listeners, listed)
	}
	return s, nil
}

// setThreshold takes {"absolute": BYTES}, or {"relative": MULTIPLE} of the node's memory. The
// setting lasts until the node stops.
func setThreshold(name string, mostRelative float64, set func(*broker.Broker, int64)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		body, err := r.body()
		if err != nil {
			return nil, err
		}
		amount := config.Amount{Bytes: body.Int("absolute")}
		switch {
		case body.Has("absolute") == body.Has("relative"):
			return nil, badRequest(`give either "absolute" or "relative"`)
		case amount.Bytes < 0:
			body.Fail("absolute", "must not be negative")
		case body.Has("relative"):
			amount.Relative, err = strconv.ParseFloat(string(body.Raw("relative")), 64)
			if err != nil || amount.Relative < 0 || amount.Relative > mostRelative {
				body.Fail("relative", "must be a number from 0 to %.0f", mostRelative)
			}
		}
		if err := body.Err(); err != nil {
			return nil, err
		}
		bytes := amount.Of(r.broker.Options().TotalMemory)
		r.server.logger.Info(name+" set", "bytes", bytes, "user", r.caller.name)
		set(r.broker, bytes)
		return noContent, nil
	}
}

// tryPassword answers 200 either way, since a 401 would speak of the caller's own login.
func tryPassword(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("username", "password")
	user, password := body.Text("username"), body.Text("password")
	if err := body.Err(); err != nil {
		return nil, err
	}
	return object{"authenticated": r.catalog.Authenticate(user, password) == nil}, nil
}

// deleteAndCount deletes a queue and, unlike RabbitMQ's route, says how many messages went with it.
func deleteAndCount(r *request) (any, error) {
	name := r.PathValue("name")
	if r.catalog.Queue(r.vhost(), name) == nil {
		return nil, errNotFound
	}
	var messages int
	err := r.asClient(func(client *broker.Client) (err error) {
		messages, err = client.DeleteQueue(name, r.flag("if-unused"), r.flag("if-empty"))
		return err
	})
	return object{"messages": messages}, err
}

// shutDown begins to stop the node. With ?wait=true the reply, which has no length, ends only when
// the data directory is free, so the socket must outlive the server.
func shutDown(r *request) (any, error) {
	stop := r.server.options.Shutdown
	if stop == nil {
		return nil, refusal.New(refusal.Unsupported, "this node cannot be stopped through the API")
	}
	r.server.logger.Info("asked to stop", "user", r.caller.name)
	defer stop()
	if r.query.Get("wait") != "true" {
		return status(http.StatusAccepted), nil
	}
	socket, _, err := http.NewResponseController(r.w).Hijack()
	if err != nil {
		return nil, err
	}
	_, _ = io.WriteString(socket, "HTTP/1.1 202 Accepted\r\nConnection: close\r\n\r\n") // the caller need not stay
	r.broker.AfterClose(func() { socket.Close() })
	return written{}, nil
}
