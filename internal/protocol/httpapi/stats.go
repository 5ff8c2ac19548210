package httpapi

import (
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A group is the figures whose history one pair of parameters asks for: the group's name with _age and _incr.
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
type figure []counters.Kind

func (f figure) of(r *reading) (sum int64) {
	for _, slot := range f {
		sum += r[slot]
	}
	return sum
}

// rate is the change per second. A count falls only when its channel's number is used again.
func (f figure) rate(g group, from, to *sample) float64 {
	change := f.of(&to.reading) - f.of(&from.reading)
	if from.time == to.time || change < 0 && g < lengths {
		return 0
	}
	return float64(change) * second / float64(to.time-from.time)
}

// A meter has the figures of one object: their values now, and the subjects whose sum is their history.
type meter struct {
	request  *request
	history  *history
	subjects []any
	now      reading
}

// fill sets a figure's value, and its details if they are wanted.
func (m *meter) fill(want wanted, g group, value *int64, details *apitypes.Details, slots ...counters.Kind) {
	f := figure(slots)
	*value = f.of(&m.now)
	if want.has(&details.Rate) {
		before, last := m.history.latest(m.subjects)
		details.Rate = f.rate(g, &before, &last)
	}
	if m.request.spans[g].step != 0 && want.has(&details.History) {
		details.History = m.historyOf(f, g)
	}
}

func (m *meter) fillLengths(l *apitypes.Lengths, want wanted) {
	m.fill(want, lengths, &l.Messages, &l.MessagesDetails, messagesSlot)
	m.fill(want, lengths, &l.Ready, &l.ReadyDetails, readySlot)
	m.fill(want, lengths, &l.Unacked, &l.UnackedDetails, unackedSlot)
	l.Scheduled, l.Parked = m.now[scheduledSlot], m.now[parkedSlot]
}

func (m *meter) fillQueueStats(s *apitypes.QueueStats, want wanted) {
	m.fill(want, messageRates, &s.Publish, &s.PublishDetails, counters.Publish)
	m.fill(want, messageRates, &s.Deliver, &s.DeliverDetails, counters.Deliver)
	m.fill(want, messageRates, &s.DeliverNoAck, &s.DeliverNoAckDetails, counters.DeliverNoAck)
	m.fill(want, messageRates, &s.Get, &s.GetDetails, counters.Get)
	m.fill(want, messageRates, &s.GetNoAck, &s.GetNoAckDetails, counters.GetNoAck)
	m.fill(want, messageRates, &s.GetEmpty, &s.GetEmptyDetails, counters.GetEmpty)
	m.fill(want, messageRates, &s.DeliverGet, &s.DeliverGetDetails, counters.Deliver, counters.DeliverNoAck, counters.Get, counters.GetNoAck)
	m.fill(want, messageRates, &s.Redeliver, &s.RedeliverDetails, counters.Redeliver)
	m.fill(want, messageRates, &s.Ack, &s.AckDetails, counters.Ack)
}

func (m *meter) fillClientStats(s *apitypes.ClientStats, want wanted) {
	m.fillQueueStats(&s.QueueStats, want)
	m.fill(want, messageRates, &s.Confirm, &s.ConfirmDetails, counters.Confirm)
	m.fill(want, messageRates, &s.Returned, &s.ReturnedDetails, counters.Return)
	m.fill(want, messageRates, &s.Dropped, &s.DroppedDetails, counters.Drop)
}

func (m *meter) fillExchangeStats(s *apitypes.ExchangeStats, want wanted) {
	m.fill(want, messageRates, &s.In, &s.InDetails, counters.Publish)
	m.fill(want, messageRates, &s.Out, &s.OutDetails, counters.Deliver)
}

func (m *meter) fillByteStats(s *apitypes.ByteStats, want wanted) {
	m.fill(want, dataRates, &s.Received, &s.ReceivedDetails, counters.BytesIn)
	m.fill(want, dataRates, &s.Sent, &s.SentDetails, counters.BytesOut)
}

func (m *meter) fillChurn(c *apitypes.Churn, want wanted) {
	m.fill(want, churnRates, &c.ConnectionCreated, &c.ConnectionCreatedDetails, connectionsOpenedSlot)
	m.fill(want, churnRates, &c.ConnectionClosed, &c.ConnectionClosedDetails, connectionsClosedSlot)
	m.fill(want, churnRates, &c.ChannelCreated, &c.ChannelCreatedDetails, channelsOpenedSlot)
	m.fill(want, churnRates, &c.ChannelClosed, &c.ChannelClosedDetails, channelsClosedSlot)
	m.fill(want, churnRates, &c.QueueDeclared, &c.QueueDeclaredDetails, queuesDeclaredSlot)
	m.fill(want, churnRates, &c.QueueCreated, &c.QueueCreatedDetails, queuesCreatedSlot)
	m.fill(want, churnRates, &c.QueueDeleted, &c.QueueDeletedDetails, queuesDeletedSlot)
}

// fillMessageStats leaves stats zero, and so out of the JSON, until something has been counted, as RabbitMQ does.
func fillMessageStats[S comparable](m *meter, stats *S, want wanted, fill func(*meter, *S, wanted)) {
	if !want.has(stats) {
		return
	}
	var zero S
	fill(m, stats, wanted{}) // only the counts
	if *stats != zero {
		fill(m, stats, want)
	}
}

// historyOf returns a figure's past, over the span that the request has for its group.
func (m *meter) historyOf(f figure, g group) *apitypes.History {
	asked, past := m.request.spans[g], m.windowOf(g)
	h := &apitypes.History{Samples: make([]apitypes.Sample, len(past.samples))}
	var sum float64
	for i := range past.samples {
		h.Samples[i] = apitypes.Sample{Value: f.of(&past.samples[i].reading), Time: past.samples[i].time}
		sum += float64(h.Samples[i].Value)
	}
	h.Average, h.AverageRate = sum/float64(len(h.Samples)), f.rate(g, &past.samples[len(past.samples)-1], &past.samples[0])
	if asked.fitted {
		h.ShortenedBy = past.shortenedBy
	}
	if past.widestGap > asked.step {
		h.InterpolatedAcross = past.widestGap / second
	}
	return h
}

// windowOf returns the samples that the request asks for in a group. A history that is too young to have any has just the
// present.
func (m *meter) windowOf(g group) *window {
	// The figures of one object and group are filled in together, so the request need only cache the last.
	memo := &m.request.samples
	if memo.meter != m || memo.group != g {
		*memo = cachedWindow{m, g, m.history.over(m.subjects, m.request.spans[g])}
		if memo.samples == nil || memo.samples[0].time == 0 {
			memo.samples = []sample{{time.Now().UnixMilli(), m.now}}
		}
	}
	return &memo.window
}

type cachedWindow struct {
	meter *meter
	group group
	window
}
