package httpapi

import (
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func reportStatus(r *request) (any, error) {
	node, resources := r.broker.Options(), r.broker.Alarms().Resources()
	s := apitypes.NodeStatus{
		Node: node.Name, ClusterName: r.broker.ClusterName(), PID: os.Getpid(), OS: strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:], Cores: runtime.GOMAXPROCS(0),
		Uptime: int64(time.Since(r.server.started).Seconds()), DataDir: node.DataDir,
		CompatibleVersion: config.CompatibleVersion, Product: "usagi", Version: r.server.options.Version,
		MemoryWatermark: resources.MemoryWatermark, DiskFree: resources.DiskFree, DiskFreeLimit: resources.DiskFreeLimit,
		Maintenance: r.drained(), Alarms: r.alarms(), Listeners: []apitypes.StatusListener{},
	}
	s.Memory.Total.Used = resources.Memory
	s.Totals.Vhosts, s.Totals.Connections = len(r.catalog.Vhosts()), len(r.broker.Connections().List())
	for _, q := range r.catalog.Queues() {
		if !q.Hidden {
			s.Totals.Queues++
		}
	}
	for _, l := range r.listeners() {
		s.Listeners = append(s.Listeners, l.Status())
	}
	return s, nil
}
