package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
)

// A family is some metrics about one kind of object.
type family[T any] struct {
	name    string // by which /metrics/detailed is asked for it, if it can be
	objects func(*scrape) []object[T]
	metrics []metric[T]

	// The aggregated endpoint sums over the objects, unless one of these says otherwise.
	keepLabels bool            // they are few, and always keep their labels
	unsummed   bool            // a sum would mean nothing
	highest    bool            // their maximum is given instead
	worst      int             // so many keep their labels: those for which the first metric is highest
	total      func(*scrape) T // replaces the sum, and includes objects that are gone, so that no counter falls
}

type object[T any] struct {
	labels []*dto.LabelPair // shared by all of its metrics
	state  T
}

// A metric is a counter if its name ends in _total, and else a gauge.
type metric[T any] struct {
	name, help string
	read       func(*T) float64
}

// A source is a family, whatever the type of its objects.
type source interface {
	familyName() string
	appendTo(all []*dto.MetricFamily, s *scrape) []*dto.MetricFamily
}

func (f family[T]) familyName() string { return f.name }

func (f family[T]) appendTo(all []*dto.MetricFamily, s *scrape) []*dto.MetricFamily {
	summed := s.endpoint == aggregated && !f.keepLabels && f.worst == 0
	var objects []object[T]
	switch {
	case summed && f.unsummed:
		return all
	case summed && f.total != nil:
		objects = []object[T]{{state: f.total(s)}}
	default:
		objects = f.objects(s)
	}
	if s.endpoint == aggregated && f.worst > 0 && len(objects) > f.worst {
		rank := f.metrics[0].read
		slices.SortStableFunc(objects, func(a, b object[T]) int { return cmp.Compare(rank(&b.state), rank(&a.state)) })
		objects = objects[:f.worst]
	}
	for _, m := range f.metrics {
		out := &dto.MetricFamily{Name: new(m.name), Help: &m.help, Type: dto.MetricType_GAUGE.Enum()}
		if rest, rabbits := strings.CutPrefix(m.name, "rabbitmq_"); rabbits && s.endpoint == detailed && f.name != "" && !strings.HasPrefix(rest, "cluster_") {
			*out.Name = "rabbitmq_detailed_" + rest
		}
		if strings.HasSuffix(m.name, "_total") {
			*out.Type = dto.MetricType_COUNTER
		}
		var total float64
		for i := range objects {
			switch value := m.read(&objects[i].state); {
			case !summed:
				addSample(out, objects[i].labels, value)
			case f.highest:
				total = max(total, value)
			default:
				total += value
			}
		}
		if summed {
			addSample(out, nil, total)
		}
		if len(out.Metric) > 0 {
			all = append(all, out)
		}
	}
	return all
}

func addSample(to *dto.MetricFamily, labels []*dto.LabelPair, value float64) {
	sample := &dto.Metric{Label: labels}
	if to.GetType() == dto.MetricType_COUNTER {
		sample.Counter = &dto.Counter{Value: &value}
	} else {
		sample.Gauge = &dto.Gauge{Value: &value}
	}
	to.Metric = append(to.Metric, sample)
}

// labelled takes names and values in turn. It quotes a value that is not UTF-8, for which Prometheus would refuse the
// whole scrape.
func labelled[T any](state T, labels ...string) object[T] {
	o := object[T]{state: state}
	for pair := range slices.Chunk(labels, 2) {
		if !utf8.ValidString(pair[1]) {
			pair[1] = strconv.QuoteToASCII(pair[1])
		}
		o.labels = append(o.labels, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
	}
	return o
}
