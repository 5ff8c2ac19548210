package connections

import (
	"maps"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// Churn counts what has been opened and closed since the node started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed, ChannelsOpened, ChannelsClosed uint64
	QueuesDeclared, QueuesCreated, QueuesDeleted                         uint64 // which a Registry does not know
}

// OpenCounts is a number of connections and of channels.
type OpenCounts struct{ Connections, Channels int }

// OpenByUser counts what each user has open.
func (r *Registry) OpenByUser() map[string]OpenCounts {
	r.mu.Lock()
	defer r.mu.Unlock()
	open := make(map[string]OpenCounts, len(r.ofUser))
	for user, connections := range r.ofUser {
		open[user] = OpenCounts{connections, r.userChannels[user]}
	}
	return open
}

// AddTraffic counts that of a client which has no connection, as over HTTP.
func (r *Registry) AddTraffic(vhost string, counts counters.Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addTrafficLocked(vhost, counts)
}

func (r *Registry) addTrafficLocked(vhost string, counts counters.Counts) {
	counts.Add(new(r.past[vhost]))
	r.past[vhost] = counts
}

// Totals returns the traffic of each vhost's clients, past and present. So that a sum never falls, a deleted
// vhost keeps its entry.
func (r *Registry) Totals() (map[string]counters.Counts, Churn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	totals := maps.Clone(r.past)
	for e := range r.open {
		counts := e.Traffic()
		counts.Add(new(totals[e.Vhost]))
		totals[e.Vhost] = counts
	}
	return totals, r.churn
}
