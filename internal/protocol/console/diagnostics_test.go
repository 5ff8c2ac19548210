package console_test

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"
)

// marked returns the text of what a pattern finds in a page.
func (p page) marked(pattern string) string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.html, -1) {
		found = append(found, textOf(match[1]))
	}
	return strings.Join(found, ", ")
}

const litBoxes = `class="box \w+ lit[^>]*>\s*<title>([^:,]*)`

func TestExplainLightsTheRouteOrMarksTheWord(t *testing.T) {
	s := start(t)
	s.api(`PUT exchanges/%2F/orders {"type":"topic"}`, "PUT queues/%2F/eu {}", "PUT queues/%2F/us {}",
		`POST bindings/%2F/e/orders/q/eu {"routing_key":"order.*.eu"}`, `POST bindings/%2F/e/orders/q/us {"routing_key":"bill.us"}`,
		`POST bindings/%2F/e/amq.headers/q/us {"arguments":{"n":5}}`)
	v := s.logIn("guest")
	v.get("explain").follow("Declare a fanout exchange").submit("name", "all").says("Type fanout")
	for address, want := range map[string]string{
		"exchange=orders&key=order.paid.eu": "orders, eu", "exchange=amq.default&key=us": "amq.default, us", "exchange=amq.headers&headers=n%3D5": "amq.headers, us",
	} {
		if lit := v.get("explain?" + address).marked(litBoxes); lit != want {
			t.Errorf("%s lights %q, not %q", address, lit, want)
		}
	}
	for key, want := range map[string]string{"order.paid.ue": "ue, eu", "order.paid": "ends here, eu", "order.paid.eu.x": "x, ends here"} {
		if marks := v.get("explain?exchange=orders&key=" + key).marked(`<mark>(.*?)</mark>`); !strings.HasPrefix(marks, want) {
			t.Errorf("%s marks %q, not %q", key, marks, want)
		}
	}
	v.get("explain?exchange=odrers&key=typed").is(404).says("odrers")
}

func TestTheMapFoldsWhatIsMuchButNotTheRoute(t *testing.T) {
	s := start(t)
	for i := range 80 {
		s.api(fmt.Sprintf("PUT queues/%%2F/q%02d {}", i), fmt.Sprintf(`POST bindings/%%2F/e/amq.direct/q/q%02d {"routing_key":"k%02[1]d"}`, i),
			fmt.Sprintf("POST bindings/%%2F/e/amq.fanout/q/q%02d {}", i))
	}
	v := s.logIn("guest")
	v.get("map").says("amq.direct", "65 more bindings", "every queue").omits("amq.topic")
	v.get("map?find=amq.direct").says("50 more bindings")
	v.get("map?find=q79").says("amq.fanout", "k79")
	if lit := v.get("explain?exchange=amq.direct&key=k79").says("73 more bindings").marked(litBoxes); lit != "amq.direct, q79" {
		t.Errorf("the route is %q", lit)
	}
	if lit := v.get("explain?exchange=amq.fanout").marked(litBoxes); !strings.HasSuffix(lit, "60 more that match") {
		t.Errorf("the route is %q", lit)
	}
}

func TestTheOverviewLeadsWithTheWorstFindings(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	v.get("").says("Nothing is wrong")
	for i := range 25 {
		s.api(fmt.Sprintf(`PUT queues/%%2F/q%02d {"arguments":{"x-dead-letter-exchange":"gone%[1]d"}}`, i))
	}
	v.get("").omits("Nothing is wrong").follow("23 more findings").says("5 more like this") // and guest's password
	v.get("queue?name=q01").says("'gone1'").omits("'gone2'")
}

func TestPeeking(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/q {}", `PUT queues/%2F/log {"durable":true,"arguments":{"x-queue-type":"stream"}}`,
		`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`,
		`POST exchanges/%2F/later/publish {"routing_key":"","properties":{"headers":{"x-delay":9000000}},"payload":"AP8=","payload_encoding":"base64"}`)
	for i := range 30 {
		s.publish("q", fmt.Sprintf(`{"n":%d}`, i))
	}
	s.publish("log", "zero", "one")
	v := s.logIn("guest")
	v.get("messages?name=q").says(`{ "n": 24 }`).omits(`"n": 25`).follow("Next").says(`"n": 25`).omits("Next").
		follow("Open on its own page").says(`"n": 29`).omits(`"n": 28`)
	v.get("messages?name=q&grep=17").says(`"n": 17`).omits(`"n": 16`)
	v.get("messages?name=log&offset=1").says("one").omits("zero", "Replay")
	v.get("exchange?name=later").follow("Messages 1").says("due in 2 h", "00000000 00 ff")
}

func TestATransferDoesWhatItsDryRunCounted(t *testing.T) {
	s := start(t)
	s.deadLetters("red 1", "red 2", "blue 3", "blue 4", "green 5")
	s.api("PUT queues/%2F/aside {}")
	v := s.logIn("guest")
	lengths := func(want string) {
		t.Helper()
		if got := fmt.Sprint(s.length("dead"), s.length("jobs"), s.length("aside")); got != want {
			t.Errorf("dead, jobs and aside have %s, not %s", got, want)
		}
	}
	v.get("transfer?name=dead&do=delete").is(400).says("No message was chosen")
	v.get("transfer?name=dead&do=delete&all=true&limit=1,000").is(400).says("whole number")
	v.send("POST", "transfer?name=dead&do=delete&all=true", v.get("").fields().Encode()).says("5 messages would be deleted")
	v.get("transfer?name=dead&do=move&all=true&to=nowhere").is(404).says("nowhere")
	trial := v.get("messages?name=dead&grep=red").follow("Replay").says("2 messages would be replayed", "2 to jobs")
	lengths("5 0 0")
	trial.submit().says("2 messages replayed.")
	lengths("3 2 0")

	id := html.UnescapeString(v.get("messages?name=dead&grep=green").marked(`name="id" value="([^"]*)"`))
	trial = v.get("transfer?name=dead&do=move&to=aside&id=" + id).says("Move 1 chosen message")
	trial.submit().says("1 message moved.", "1 to aside")
	lengths("2 2 1")
	v.get("messages?name=aside").says("green 5")

	trial = v.get("transfer?name=dead&do=move&to=aside&all=true")
	s.api("DELETE queues/%2F/aside")
	trial.submit().says("aside", "0 messages moved.")
	s.api("PUT queues/%2F/aside {}")

	trial = v.get("messages?name=dead").follow("Delete").says("2 messages would be deleted")
	counted := time.Now().UnixMilli()
	eventually(t, "the clock moves on", func() bool { return time.Now().UnixMilli() > counted+1 })
	s.publish("dead", "late")
	trial.submit().says("2 messages deleted.")
	lengths("1 2 0")
}
