package metrics

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzhttp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/usagi-mq/usagi/internal/broker"
)

// Options configure a [Handler].
type Options struct {
	Version string // usagi's own
	// PerObject makes /metrics the same as /metrics/per-object.
	PerObject bool
	// KafkaVhost has the topics that Kafka's clients see.
	KafkaVhost string
}

// The endpoints, as rabbitmq_identity_info names them.
const (
	aggregated = "aggregated"
	perObject  = "per-object"
	detailed   = "detailed"
)

// A Handler serves paths that end in /metrics, /metrics/per-object and /metrics/detailed. It asks for no login.
type Handler struct {
	http.Handler
	broker  *broker.Broker
	options Options
	runtime *prometheus.Registry
	// gathering takes scrapes in turn, since one that lists every queue can be large.
	gathering sync.Mutex
	surveyor  surveyor
}

// NewHandler returns one that must be closed before the broker.
func NewHandler(b *broker.Broker, options Options) *Handler {
	h := &Handler{broker: b, options: options, runtime: prometheus.NewRegistry(), surveyor: surveyor{broker: b, kafkaVhost: options.KafkaVhost}}
	h.Handler = gzhttp.GzipHandler(http.HandlerFunc(h.serve))
	h.runtime.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return h
}

// Close waits for the work that the last scrape has left running. Later scrapes leave none.
func (h *Handler) Close() {
	h.gathering.Lock()
	defer h.gathering.Unlock()
	h.surveyor.closed = true
	h.surveyor.wait()
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) {
	s := &scrape{broker: h.broker, options: h.options, endpoint: path.Base(r.URL.Path), survey: sync.OnceValue(h.surveyor.latest)}
	s.heads = sync.OnceValue(s.readHeads)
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
	all, err := h.gather(s, wanted)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, f := range all {
		if _, err := expfmt.MetricFamilyToText(w, f); err != nil {
			return // the client has gone
		}
	}
	if s.endpoint != detailed {
		writeSizes(w, &s.node().published)
	}
}

func (h *Handler) gather(s *scrape, wanted []source) (_ []*dto.MetricFamily, err error) {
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
