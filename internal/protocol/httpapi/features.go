package httpapi

import (
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// featureFlags are those of RabbitMQ's that name something that a client can see and usagi has.
// None can be turned off.
var featureFlags = []struct{ name, description string }{
	{"detailed_queues_endpoint", "The path /api/queues/detailed"},
	{"drop_unroutable_metric", "A count of the messages that had no route"},
	{"empty_basic_get_metric", "A count of the gets that found nothing"},
	{"implicit_default_bindings", "Every queue is bound to the default exchange"},
	{"quorum_queue", "Queues of the type quorum"},
	{"stream_queue", "Queues of the type stream"},
	{"user_limits", "Limits on a user's connections and channels"},
	{"virtual_host_metadata", "A vhost's description, tags and default queue type"},
}

func (r *request) featureFlags() items {
	var flags []apitypes.Feature
	for _, f := range featureFlags {
		flags = append(flags, apitypes.Feature{Name: f.name, Description: f.description, State: "enabled", Stability: "required", ProvidedBy: "rabbit"})
	}
	return itemsOf(matching(r, flags))
}

func listFeatureFlags(r *request) (any, error) { return r.list(r.featureFlags()) }

func enableFeatureFlag(r *request) (any, error) {
	if r.featureFlags().count == 0 {
		return nil, badRequest("unsupported")
	}
	return noContent, nil
}

// deprecatedFeatures are those that RabbitMQ means to remove, and that a client of usagi can use.
var deprecatedFeatures = []struct {
	name, description string
	used              func(*request) bool
}{
	{"global_qos", "A prefetch that a channel's consumers share", func(r *request) bool {
		return slices.ContainsFunc(channelsOf(r.allConnections()), func(ch *channel) bool { return ch.GlobalPrefetch > 0 })
	}},
	{"transient_nonexcl_queues", "Queues that are neither durable nor exclusive", func(r *request) bool {
		return slices.ContainsFunc(r.catalog.Queues(), func(q *catalog.Queue) bool { return !q.Durable && q.Owner() == nil && !q.Hidden })
	}},
}

func listDeprecatedFeatures(r *request) (any, error) {
	var found []apitypes.Feature
	for _, f := range deprecatedFeatures {
		if !strings.HasSuffix(r.Pattern, "/used") || f.used(r) {
			found = append(found, apitypes.Feature{Name: f.name, Description: f.description, State: "permitted", Phase: "permitted_by_default", ProvidedBy: "rabbit"})
		}
	}
	return r.list(itemsOf(found))
}
