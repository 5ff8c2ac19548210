package metrics

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/usagi-mq/usagi/internal/broker"
)

// Options configure a [Handler].
type Options struct {
	Version string // usagi's own
	// PerObject makes /metrics the same as /metrics/per-object.
	PerObject bool
}

// The endpoints, as rabbitmq_identity_info names them.
const (
	aggregated = "aggregated"
	perObject  = "per-object"
	detailed   = "detailed"
)

type handler struct {
	broker  *broker.Broker
	options Options
	runtime *prometheus.Registry
	// gathering takes scrapes in turn, since one that lists every queue can be large.
	gathering sync.Mutex
}

// Handler serves paths that end in /metrics, /metrics/per-object and /metrics/detailed. It asks for
// no login.
func Handler(b *broker.Broker, options Options) http.Handler {
	h := &handler{broker: b, options: options, runtime: prometheus.NewRegistry()}
	h.runtime.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s := &scrape{broker: h.broker, version: h.options.Version, endpoint: path.Base(r.URL.Path)}
	wanted := families
	switch {
	case s.endpoint == detailed:
		var err error
		wanted, err = familiesNamed(r.URL.Query()["family"])
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		s.vhosts = r.URL.Query()["vhost"]
	case s.endpoint == perObject || h.options.PerObject:
		s.endpoint = perObject
	default:
		s.endpoint = aggregated
	}
	gather := func() ([]*dto.MetricFamily, error) { return h.gather(s, wanted) }
	promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (h *handler) gather(s *scrape, wanted []source) (_ []*dto.MetricFamily, err error) {
	h.gathering.Lock()
	defer h.gathering.Unlock()
	s.process, err = h.runtime.Gather()
	if err != nil {
		return nil, err
	}
	var all []*dto.MetricFamily
	for _, f := range slices.Concat(wanted, identity) {
		all = f.appendTo(all, s)
	}
	if s.endpoint != detailed {
		all = append(all, s.process...)
	}
	return all, nil
}

// familiesNamed lets an unknown name pass if it is one of RabbitMQ's, so that a scrape's
// configuration keeps working.
func familiesNamed(names []string) ([]source, error) {
	known := slices.Clone(erlangFamilies)
	for _, f := range families {
		known = append(known, f.familyName())
	}
	for _, name := range names {
		if name == "" || !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown metric family %.64q", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(families), func(f source) bool { return !slices.Contains(names, f.familyName()) }), nil
}
