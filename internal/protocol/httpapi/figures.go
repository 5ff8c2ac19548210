package httpapi

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// A group is figures whose history one pair of parameters asks for: its name with _age and _incr.
type group uint8

const (
	messageRates group = iota
	dataRates
	churnRates
	lengths // this and the next are levels, which may fall
	nodeStats
	groups
)

var groupNames = [groups]string{"msg_rates", "data_rates", "churn_rates", "lengths", "node_stats"}

// A figure is the sum of some slots of a reading.
type figure struct {
	name  string
	group group
	slots []int
}

func counted(name string, g group, kinds ...counters.Kind) figure {
	f := figure{name: name, group: g}
	for _, kind := range kinds {
		f.slots = append(f.slots, int(kind))
	}
	return f
}

var (
	queueTraffic = []figure{
		counted("publish", messageRates, counters.Publish),
		counted("deliver", messageRates, counters.Deliver),
		counted("deliver_no_ack", messageRates, counters.DeliverNoAck),
		counted("get", messageRates, counters.Get),
		counted("get_no_ack", messageRates, counters.GetNoAck),
		counted("get_empty", messageRates, counters.GetEmpty),
		counted("deliver_get", messageRates, counters.Deliver, counters.DeliverNoAck, counters.Get, counters.GetNoAck),
		counted("redeliver", messageRates, counters.Redeliver),
		counted("ack", messageRates, counters.Ack),
	}
	clientTraffic = slices.Concat(queueTraffic, []figure{
		counted("confirm", messageRates, counters.Confirm),
		counted("return_unroutable", messageRates, counters.Return),
		counted("drop_unroutable", messageRates, counters.Drop),
	})
	exchangeTraffic = []figure{counted("publish_in", messageRates, counters.Publish), counted("publish_out", messageRates, counters.Deliver)}
	byteTraffic     = []figure{counted("recv_oct", dataRates, counters.BytesIn), counted("send_oct", dataRates, counters.BytesOut)}
	queueLengths    = []figure{
		{"messages", lengths, []int{messagesSlot}},
		{"messages_ready", lengths, []int{readySlot}},
		{"messages_unacknowledged", lengths, []int{unackedSlot}},
	}
	churn = []figure{
		{"connection_created", churnRates, []int{connectionsOpenedSlot}},
		{"connection_closed", churnRates, []int{connectionsClosedSlot}},
		{"channel_created", churnRates, []int{channelsOpenedSlot}},
		{"channel_closed", churnRates, []int{channelsClosedSlot}},
		{"queue_created", churnRates, []int{queuesCreatedSlot}},
		{"queue_deleted", churnRates, []int{queuesDeletedSlot}},
	}
	resources = []figure{{"mem_used", nodeStats, []int{memorySlot}}, {"disk_free", nodeStats, []int{diskFreeSlot}}}
)

func (f *figure) of(r *reading) (sum int64) {
	for _, slot := range f.slots {
		sum += r[slot]
	}
	return sum
}

// rate is the change in a second. A count falls only when its channel's number is used again.
func (f *figure) rate(from, to *sample) float64 {
	change := f.of(&to.reading) - f.of(&from.reading)
	if from.time == to.time || change < 0 && f.group < lengths {
		return 0
	}
	return float64(change) * second / float64(to.time-from.time)
}

// A meter is the figures of one thing: as they are now, and the subjects whose sum is their past.
type meter struct {
	request  *request
	history  *history
	subjects []any
	now      reading
}

func (m *meter) metered() *meter { return m }

type metered interface{ metered() *meter }

// fieldsOf gives two fields for each figure: its value, and its details.
func fieldsOf[T metered](figures []figure) (fields shape[T]) {
	for _, f := range figures {
		fields = append(fields,
			field[T]{f.name, func(item T) any { return f.of(&item.metered().now) }},
			field[T]{f.name + "_details", func(item T) any { return detailsShape.of(details{item.metered(), &f}) }})
	}
	return fields
}

// messageStats gives the field of that name, which RabbitMQ leaves out until something has happened.
func messageStats[T metered](figures []figure) field[T] {
	stats := fieldsOf[*meter](figures)
	return field[T]{"message_stats", func(item T) any {
		if m := item.metered(); slices.ContainsFunc(figures, func(f figure) bool { return f.of(&m.now) != 0 }) {
			return stats.of(m)
		}
		return nil
	}}
}

type details struct {
	*meter
	*figure
}

var detailsShape = shape[details]{
	{"rate", func(d details) any {
		before, last := d.history.latest(d.subjects)
		return d.rate(&before, &last)
	}},
	{"samples", fromSamples(func(f *figure, samples []sample) any {
		type point struct {
			Sample    int64 `json:"sample"`
			Timestamp int64 `json:"timestamp"`
		}
		points := make([]point, len(samples))
		for i := range samples {
			points[i] = point{f.of(&samples[i].reading), samples[i].time}
		}
		return points
	})},
	{"avg", fromSamples(func(f *figure, samples []sample) any {
		var sum float64
		for i := range samples {
			sum += float64(f.of(&samples[i].reading))
		}
		return sum / float64(len(samples))
	})},
	{"avg_rate", fromSamples(func(f *figure, samples []sample) any { return f.rate(&samples[len(samples)-1], &samples[0]) })},
	{"shortened_by", fromRecollection(func(r *recollection, wanted span) any {
		if !wanted.fitted {
			return nil
		}
		return unlessEmpty(r.shortenedBy)
	})},
	{"interpolated_across", fromRecollection(func(r *recollection, wanted span) any {
		if r.widestGap <= wanted.step {
			return nil
		}
		return r.widestGap / second
	})},
}

// fromRecollection makes a member that is there only if the caller has asked for a history.
func fromRecollection(get func(*recollection, span) any) func(details) any {
	return func(d details) any {
		if wanted := d.request.spans[d.group]; wanted.step != 0 {
			return get(d.recall(wanted), wanted)
		}
		return nil
	}
}

// fromSamples is fromRecollection for a member that depends on the figure.
func fromSamples(get func(*figure, []sample) any) func(details) any {
	return func(d details) any {
		return fromRecollection(func(r *recollection, _ span) any { return get(d.figure, r.samples) })(d)
	}
}

// recall gives the present for a history that is too young to have any step.
func (d details) recall(wanted span) *recollection {
	// A reply gives one thing's figures together, so the request need remember only the last.
	memo := &d.request.samples
	if memo.meter != d.meter || memo.group != d.group {
		*memo = recalled{d.meter, d.group, d.history.over(d.subjects, wanted)}
		if memo.samples == nil || memo.samples[0].time == 0 {
			memo.samples = []sample{{time.Now().UnixMilli(), d.now}}
		}
	}
	return &memo.recollection
}

type recalled struct {
	meter *meter
	group group
	recollection
}
