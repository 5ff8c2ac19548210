package httpapi

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// describeNode describes this node.
func (r *request) describeNode(info *apitypes.NodeInfo, want wanted) any {
	info.NodeIdentity = apitypes.NodeIdentity{Name: r.nodeName(), Type: nodeType, Running: r.running(), Drained: r.drained()}
	if r.noStats {
		return &info.NodeIdentity
	}
	m, resources := &meter{r, &r.server.totals, []any{nodeSubject{}}, nodeReading(r.broker)}, r.broker.Alarms().Resources()
	m.fillChurn(&info.Churn, want)
	m.fill(want, nodeStats, &info.Memory, &info.MemoryDetails, memorySlot)
	m.fill(want, nodeStats, &info.DiskFree, &info.DiskFreeDetails, diskFreeSlot)
	info.MemoryLimit, info.MemoryAlarm = resources.MemoryWatermark, resources.MemoryAlarm
	info.DiskFreeLimit, info.DiskAlarm = resources.DiskFreeLimit, resources.DiskAlarm
	info.PID, info.Processors, info.Uptime = strconv.Itoa(os.Getpid()), runtime.GOMAXPROCS(0), time.Since(r.server.started).Milliseconds()
	info.Contexts, info.Listeners, info.Unreachable, info.ClusterLinks = r.contexts(), r.listeners(), r.unreachable(), []string{}
	info.DataDir, info.RatesMode = r.broker.Options().DataDir, ratesMode
	info.CompatibleVersion, info.Version = config.CompatibleVersion, r.server.options.Version
	if want.has(&info.OpenFiles) {
		open, _ := os.ReadDir("/dev/fd") // if that fails, the member is left out
		info.OpenFiles = len(open)
	}
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		info.MaxOpenFiles = limit.Cur
	}
	return info
}

// RabbitMQ has other values for these. usagi has only one.
const nodeType, ratesMode = "disc", "basic"

func (r *request) nodeName() string { return r.broker.Options().Name }

func (r *request) drained() bool { return r.outline().Member(r.nodeName()).BeingDrained() }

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

func listNodes(r *request) (any, error) { return r.list(r.describeNodes(everyNode)) }

func (r *request) isNamedNode(name string) bool { return name == r.PathValue("node") }

func showNode(r *request) (any, error) {
	return r.showFirst(r.describeNodes(r.isNamedNode))
}

func showMemory(r *request) (any, error) {
	used := r.broker.Alarms().Resources().Memory
	if remote := r.askNodes("", r.isNamedNode)[0]; remote != nil {
		if !remote.HasStats() {
			return object{"memory": "not_available"}, nil
		}
		used = remote.Memory
	}
	return object{"memory": object{"strategy": "rss", "total": object{"rss": used}}}, nil
}

func scrape(r *request) (any, error) {
	r.server.metrics.ServeHTTP(pacedWriter{r.w}, r.Request)
	return written{}, nil
}
