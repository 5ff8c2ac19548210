package httpapi

import (
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/counters"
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
		samples := h.over([]any{"busy", "steady", "unused"}, span{age: tier.age, step: tier.step}).samples
		if len(samples) != int(tier.age/tier.step)+1 {
			t.Errorf("%+v has %d samples", tier, len(samples))
		}
		for i, s := range samples {
			if wanted := end - int64(i)*tier.step; s.time != wanted || s.reading[0] != wanted+7 {
				t.Fatalf("sample %d of %+v is %v, want %d", i, tier, s, wanted+7)
			}
		}
	}
	if len(h.series) != 2 || len(h.series["steady"].timeline()) != 1 || len(h.series["busy"].timeline()) > 256 {
		t.Errorf("it keeps %d series, with %d and %d samples", len(h.series), len(h.series["steady"].timeline()), len(h.series["busy"].timeline()))
	}
	h.record(end+samplePeriod, maps.All(map[any]reading{"steady": {7}}))
	if h.series["busy"] != nil {
		t.Error("a subject that is gone is remembered")
	}
	h.record(epoch, maps.All(map[any]reading{"steady": {8}}))
	if before, last := h.latest([]any{"steady"}); before != last || last.reading[0] != 8 {
		t.Errorf("after the clock was set back, got %v and %v", before, last)
	}
}

// busyQueue has done a thousand messages a second, for a day and some rounds.
func busyQueue(round int64) reading {
	n := (17_280 + round) * 5000
	return reading{counters.Publish: n, counters.Deliver: n, counters.Ack: n, readySlot: 1000 + round%7, unackedSlot: 100}
}

// Each case has ten subjects, and the part of the budget that ten of so many would have.
func TestBusySubjectsLoseDetailBeforeLength(t *testing.T) {
	for busy, coarsest := range map[int]int64{1000: minute, 3000: minute, 5000: minute, 10_000: 5 * minute, 30_000: 10 * minute} {
		const subjects, rounds = 10, 25*hour/samplePeriod + 7
		h := history{budget: historyBudget / busy * subjects}
		for round := range int64(rounds) {
			h.record(epoch+round*samplePeriod, func(yield func(any, reading) bool) {
				yield("seldom", reading{round / 5000})
				for i := range subjects {
					yield(i, busyQueue(round))
				}
			})
		}
		var total int
		for _, s := range h.series {
			total += len(s.past)
		}
		if before, last := h.latest([]any{0}); total > h.budget || last.reading != busyQueue(rounds-1) || before.reading != busyQueue(rounds-2) {
			t.Errorf("with %d: %d bytes, and the last two are %v and %v", busy, total, before, last)
		}
		lastHour, day := h.over([]any{0}, span{hour, minute, true}), h.over([]any{0}, span{24 * hour, 30 * minute, true})
		if lastHour.shortenedBy+day.shortenedBy != "" || lastHour.widestGap > coarsest {
			t.Errorf("with %d: shortened by %q and %q, with a gap of %d", busy, lastHour.shortenedBy, day.shortenedBy, lastHour.widestGap)
		}
		for _, s := range append(lastHour.samples, day.samples...) {
			if want := busyQueue((s.time - epoch) / samplePeriod)[counters.Publish]; s.reading[counters.Publish] != want {
				t.Fatalf("with %d: got %v, want %d", busy, s, want)
			}
		}
		if gap := h.over([]any{"seldom"}, span{24 * hour, 30 * minute, true}).widestGap; gap != 0 {
			t.Errorf("with %d: a quiet subject has a gap of %d", busy, gap)
		}
	}
}

func TestAFittedSpanHasAllThatThereIs(t *testing.T) {
	const begin = epoch + 1234
	var h history
	h.record(begin, maps.All(map[any]reading{"q": {1}}))
	for now := int64(epoch + samplePeriod); now < epoch+3*hour; now += samplePeriod {
		h.record(now, maps.All(map[any]reading{"q": {now}}))
		for _, tier := range retention {
			r := h.over([]any{"q"}, span{tier.age, tier.step, true})
			newest, oldest, young := r.samples[0], r.samples[len(r.samples)-1], now-begin < tier.age
			if newest.time != now || newest.reading[0] != now || oldest.time != max(begin, now-tier.age) || young != (r.shortenedBy == byStart) ||
				len(r.samples) > fittedSamples+2 || len(r.samples) < min(int(now-begin)/samplePeriod, 20) || r.widestGap > tier.step {
				t.Fatalf("after %d ms, %+v has %d samples from %v to %v, shortened by %q", now-begin, tier, len(r.samples), oldest, newest, r.shortenedBy)
			}
		}
	}
	h.budget = 1
	h.record(epoch+3*hour, maps.All(map[any]reading{"q": {0}}))
	if r := h.over([]any{"q"}, span{hour, minute, true}); r.shortenedBy != byMemory || len(r.samples) != 2 {
		t.Errorf("with no room, got %+v", r)
	}
}

func TestASeriesReturnsWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, given := series{latest: sample{time: epoch}}, []sample{}
	for round := range int64(500) {
		next := sample{time: epoch + round*samplePeriod}
		for slot := range next.reading {
			next.reading[slot] = int64(random.Uint64()) >> (random.IntN(8) * 9) * (round % 3)
		}
		s.add(next)
		given = append(given, next)
	}
	unpacked := s.timeline()
	for _, want := range given {
		if got, gap := unpacked.at(want.time); got != want.reading || gap != 0 {
			t.Fatalf("got %v, want %v", got, want)
		}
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
		server.handle(recorder, httptest.NewRequest("GET", "/api/"+path, nil), viaOwnerSocket)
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
	get("queues/%2F/q?lengths_age=86400&lengths_incr=auto").has(lengths).has(`{"messages_details":{"shortened_by":"start"}}`)
	get("channels").has("[" + traffic + "]")
	get("exchanges/%2F/amq.default?msg_rates_age=10&msg_rates_incr=10").has(
		`{"message_stats":{"publish_in":6,"publish_out":6,"publish_in_details":{"rate":0,"avg_rate":0.5,"samples":[{"sample":5},{"sample":0}]}}}`)
	get("queues/%2F/q?columns=messages_details").equals(`{"messages_details":{"rate":-0.2}}`)
}
