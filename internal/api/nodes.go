package api

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
)

var (
	nodeIdentity = shape[*meter]{
		{"name", func(m *meter) any { return m.request.node() }},
		{"type", func(*meter) any { return "disc" }},
		{"running", func(m *meter) any { return m.request.running() }},
		{"being_drained", func(*meter) any { return false }},
	}
	nodeWithStats = slices.Concat(nodeIdentity, fieldsOf[*meter](resources), fieldsOf[*meter](churn), shape[*meter]{
		{"mem_limit", func(m *meter) any { return m.request.broker.Resources().MemoryWatermark }},
		{"mem_alarm", func(m *meter) any { return m.request.broker.Resources().MemoryAlarm }},
		{"disk_free_limit", func(m *meter) any { return m.request.broker.Resources().DiskFreeLimit }},
		{"disk_free_alarm", func(m *meter) any { return m.request.broker.Resources().DiskAlarm }},
		{"fd_used", func(*meter) any { return openDescriptors() }},
		{"fd_total", func(*meter) any { return descriptorLimit() }},
		{"os_pid", func(*meter) any { return strconv.Itoa(os.Getpid()) }},
		{"processors", func(*meter) any { return runtime.GOMAXPROCS(0) }},
		{"uptime", func(m *meter) any { return time.Since(m.request.server.started).Milliseconds() }},
		{"db_dir", func(m *meter) any { return m.request.broker.Options().DataDir }},
		{"contexts", func(m *meter) any { return m.request.contexts() }},
		{"partitions", func(*meter) any { return []string{} }},
		{"cluster_links", func(*meter) any { return []string{} }},
		{"rates_mode", func(*meter) any { return "basic" }},
		{"rabbitmq_version", func(*meter) any { return broker.CompatibleVersion }},
		{"usagi_version", func(m *meter) any { return m.request.server.options.Version }},
	})
)

func openDescriptors() any {
	open, err := os.ReadDir("/dev/fd")
	if err != nil {
		return nil
	}
	return len(open)
}

func descriptorLimit() any {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return nil
	}
	return limit.Cur
}

func (r *request) node() string { return r.broker.Options().Name }

func (r *request) nodeMeter() *meter {
	return &meter{r, &r.server.totals, []any{nodeSubject{}}, nodeReading(r.broker)}
}

func (r *request) describeNode() view {
	return withStats(r, nodeIdentity, nodeWithStats).of(r.nodeMeter())
}

func listNodes(r *request) (any, error) { return r.list([]view{r.describeNode()}) }

func showNode(r *request) (any, error) { return r.show(r.describeNode()) }

func showMemory(r *request) (any, error) {
	return object{"memory": object{"strategy": "rss", "total": object{"rss": r.broker.Resources().Memory}}}, nil
}

func scrape(r *request) (any, error) {
	r.server.metrics.ServeHTTP(pacedWriter{r.w}, r.Request)
	return written{}, nil
}

// alreadySo answers a request to start a vhost or to spread queues evenly. On one node, whose
// vhosts cannot stop, there is never anything left to do.
func alreadySo(*request) (any, error) { return noContent, nil }

var namesWithTLS = map[string]string{"kafka": "kafka/ssl", "amqp": "amqp/ssl", "http": "https", "http/prometheus": "https/prometheus"}

func (l Listener) protocol() string {
	if l.TLS {
		return cmp.Or(namesWithTLS[l.Protocol], l.Protocol)
	}
	return l.Protocol
}

func (r *request) listeners() (views []view) {
	for _, l := range r.server.options.Listeners {
		views = append(views, object{"node": r.node(), "protocol": l.protocol(), "ip_address": hostOf(l.Addr), "port": portOf(l.Addr), "tls": l.TLS})
	}
	return views
}

// contexts are the ports of this API.
func (r *request) contexts() (views []view) {
	for _, l := range r.server.options.Listeners {
		if protocol := l.protocol(); protocol == "http" || protocol == "https" {
			views = append(views, object{
				"node": r.node(), "description": "RabbitMQ Management", "path": cmp.Or(r.server.options.PathPrefix, "/"),
				"ip": hostOf(l.Addr), "port": fmt.Sprint(portOf(l.Addr)),
			})
		}
	}
	return views
}
