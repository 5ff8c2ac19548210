package metrics

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/doctor"
	"github.com/usagi-mq/usagi/internal/broker"
)

const (
	// A survey is followed by a rest of surveyRest, or of restFactor times its length if that is longer, up to longestRest.
	surveyRest, restFactor, longestRest = 10 * time.Second, 20, time.Minute
	// surveyWait is how long the scrape that starts a survey waits for it, before it makes do with the last.
	surveyWait = 250 * time.Millisecond
)

// A survey has what takes calls to other nodes to find out. It is never changed.
type survey struct {
	ended, next time.Time
	findings    []doctor.Count
	offsets     []broker.CommittedOffset // of Kafka's groups; nil on a lone node, which has them all itself
}

// A surveyor makes one survey at a time, and only while somebody scrapes.
type surveyor struct {
	broker     *broker.Broker
	kafkaVhost string
	last       atomic.Pointer[survey]
	running    chan struct{} // closed when the latest has ended; nil before the first
	closed     bool
}

// latest starts a survey if one is due. It returns nil until the first has ended.
func (s *surveyor) latest() *survey {
	if !s.closed && s.isDue() {
		done := make(chan struct{})
		s.running = done
		go func() {
			defer close(done)
			s.last.Store(s.survey())
		}()
		select {
		case <-done:
		case <-time.After(surveyWait):
		}
	}
	return s.last.Load()
}

func (s *surveyor) isDue() bool {
	select {
	case <-s.running:
		return time.Now().After(s.last.Load().next)
	default:
		return s.running == nil
	}
}

func (s *surveyor) survey() *survey {
	began := time.Now()
	found := &survey{findings: doctor.CountFindings(s.broker)}
	if s.broker.Cluster() != nil && len(s.broker.Catalog().TopicsIn(s.kafkaVhost)) > 0 {
		ctx, cancel := context.WithTimeout(s.broker.Context(), broker.CallTimeout)
		defer cancel()
		found.offsets, _ = s.broker.CommittedOffsets(ctx, s.kafkaVhost, nil, nil) // those of the leaders that respond will do
	}
	found.ended = time.Now()
	found.next = found.ended.Add(min(max(surveyRest, restFactor*found.ended.Sub(began)), longestRest))
	return found
}

// wait returns once no survey is under way.
func (s *surveyor) wait() {
	if s.running != nil {
		<-s.running
	}
}

var doctorFamilies = []source{
	family[doctor.Count]{objects: (*scrape).findings, keepLabels: true, metrics: []metric[doctor.Count]{
		{"usagi_doctor_findings", "What usagi doctor finds in the whole cluster, apart from default passwords.",
			func(c *doctor.Count) float64 { return float64(c.Findings) }},
	}},
	family[time.Time]{objects: (*scrape).examinations, keepLabels: true, metrics: []metric[time.Time]{
		{"usagi_doctor_examined_timestamp_seconds", "When those findings were made.",
			func(t *time.Time) float64 { return float64(t.Unix()) }},
	}},
}

func (s *scrape) findings() (list []object[doctor.Count]) {
	if found := s.survey(); found != nil {
		for _, c := range found.findings {
			list = append(list, labelled(c, "check", c.Check, "severity", c.Severity))
		}
	}
	return list
}

func (s *scrape) examinations() []object[time.Time] {
	if found := s.survey(); found != nil {
		return []object[time.Time]{{state: found.ended}}
	}
	return nil
}
