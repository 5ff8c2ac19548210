package api

import (
	"maps"
	"net/http/httptest"
	"testing"
)

// The clock starts at a whole multiple of every step.
const epoch = 1000 * 24 * hour

func TestHistoryIsExactAtEveryStepThatItPromises(t *testing.T) {
	var h history
	const end = epoch + 30*hour
	for now := int64(epoch); now <= end; now += samplePeriod {
		h.record(now, maps.All(map[any]reading{"busy": {now}, "steady": {7}, "unused": {}}))
	}
	for _, tier := range retention {
		samples := h.over([]any{"busy", "steady", "unused"}, span{tier.age, tier.step})
		if len(samples) != int(tier.age/tier.step)+1 {
			t.Errorf("%+v has %d samples", tier, len(samples))
		}
		for i, s := range samples {
			if wanted := end - int64(i)*tier.step; s.time != wanted || s.reading[0] != wanted+7 {
				t.Fatalf("sample %d of %+v is %v, want %d", i, tier, s, wanted+7)
			}
		}
	}
	if len(h.series) != 2 || len(h.series["steady"].samples) != 1 || len(h.series["busy"].samples) > longestSeries {
		t.Errorf("it keeps %d series, with %d and %d samples", len(h.series), len(h.series["steady"].samples), len(h.series["busy"].samples))
	}
	if h.record(end+samplePeriod, maps.All(map[any]reading{"steady": {7}})); h.series["busy"] != nil {
		t.Error("a subject that is gone is remembered")
	}
	h.record(epoch, maps.All(map[any]reading{"steady": {8}}))
	if before, last := h.latest([]any{"steady"}); before != last || last.reading[0] != 8 {
		t.Errorf("after the clock was set back, got %v and %v", before, last)
	}
}

func TestHistoryKeepsToItsBudget(t *testing.T) {
	const subjects, rounds = 5000, 20
	var idle, busy history
	for round := range int64(rounds) {
		for h, others := range map[*history]int64{&idle: 1, &busy: round} {
			h.record(epoch+round*samplePeriod, func(yield func(any, reading) bool) {
				yield("watched", reading{round})
				for i := range subjects {
					yield(i, reading{others})
				}
			})
		}
	}
	var total int
	for _, s := range busy.series {
		total += len(s.samples)
	}
	if before, last := busy.latest([]any{0}); total > sampleBudget || last.reading[0]-before.reading[0] != 1 {
		t.Errorf("%d samples, and the last two are %v and %v", total, before, last)
	}
	if kept := len(idle.over([]any{"watched"}, span{hour, samplePeriod})); kept != rounds {
		t.Errorf("beside idle subjects, a busy one has %d samples", kept)
	}
}

func TestRatesAndSamples(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.prepare("PUT queues/%2F/q")
	// This server has no sampler but the test.
	server := &Server{broker: s.broker, routes: s.server.routes}
	get := func(path string) reply {
		recorder := httptest.NewRecorder()
		server.handle(recorder, httptest.NewRequest("GET", "/api/"+path, nil), ownersDoor)
		return reply{t, recorder.Result(), path, recorder.Body.String()}
	}
	server.sample(epoch)
	s.publish("q", "1", "2", "3", "4", "5")
	server.sample(epoch + samplePeriod)
	_, _, err := ch.Get("q", true)
	must(t, err)
	server.sample(epoch + 2*samplePeriod)
	s.publish("q", "not sampled yet")

	const lengths = `{"messages":5,"messages_details":{"rate":-0.2,"avg":3,"avg_rate":0.4,"samples":[
		{"sample":4,"timestamp":86400010000},{"sample":5,"timestamp":86400005000},{"sample":0,"timestamp":86400000000}]}}`
	const traffic = `{"message_stats":{"deliver_get":1,"deliver_get_details":{"rate":0.2}}}`
	get("queues/%2F/q?lengths_age=60&lengths_incr=5").has(lengths).has(traffic)
	get("vhosts/%2F?lengths_age=60&lengths_incr=5").has(lengths).has(traffic)
	get("overview?lengths_age=60&lengths_incr=5").has(`{"queue_totals":` + lengths + `}`).has(traffic)
	get("channels").has("[" + traffic + "]")
	get("exchanges/%2F/amq.default?msg_rates_age=10&msg_rates_incr=10").has(
		`{"message_stats":{"publish_in":6,"publish_out":6,"publish_in_details":{"rate":0,"avg_rate":0.5,"samples":[{"sample":5},{"sample":0}]}}}`)
	get("queues/%2F/q?columns=messages_details").equals(`{"messages_details":{"rate":-0.2}}`)
}
