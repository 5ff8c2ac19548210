package httpapi

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var (
	nodeIdentity = shape[*meter]{
		{"name", func(m *meter) any { return m.request.node() }},
		{"type", func(*meter) any { return "disc" }},
		{"running", func(m *meter) any { return m.request.running() }},
		{"being_drained", func(m *meter) any { return m.request.drained() }},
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
		{"listeners", func(m *meter) any { return m.request.listeners() }},
		{"partitions", func(m *meter) any { return m.request.unreachable() }},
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

func (r *request) drained() bool { return r.outline().Member(r.node()).Standing != apitypes.Active }

// unreachable names the members that a node which is cut off cannot reach.
func (r *request) unreachable() []string {
	names := []string{}
	for _, m := range r.outline().Nodes {
		if m.State == apitypes.Unreachable {
			names = append(names, m.Name)
		}
	}
	return names
}

func listNodes(r *request) (any, error) { return r.list(r.describeNodes(r.URL.RawQuery, everyNode)) }

func (r *request) isNamedNode(name string) bool { return name == r.PathValue("node") }

func showNode(r *request) (any, error) {
	return r.showFirst(r.describeNodes(r.URL.RawQuery, r.isNamedNode))
}

func showMemory(r *request) (any, error) {
	clear(r.query) // disable_stats would leave nothing to show
	used := r.describeNodes("", r.isNamedNode)[0].member("mem_used")
	if used == nil {
		return object{"memory": "not_available"}, nil
	}
	return object{"memory": object{"strategy": "rss", "total": object{"rss": used}}}, nil
}

func scrape(r *request) (any, error) {
	r.server.metrics.ServeHTTP(pacedWriter{r.w}, r.Request)
	return written{}, nil
}
