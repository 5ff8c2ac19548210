package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"
)

func (s site) publishWith(exchange, key, headers, body string) {
	s.Helper()
	s.api(fmt.Sprintf(`POST exchanges/%%2F/%s/publish {"routing_key":%q,"properties":{"headers":{%s}},"payload_encoding":"string","payload":%q}`,
		exchange, key, headers, body))
}

func TestMessagesInChromium(t *testing.T) {
	browser := launch(t)
	flows := map[string]func(tab){
		"searching and deleting": searchAndDelete, "a delaying exchange": deleteFromAnExchange, "publishing": learnWhatBecameOfAPublish,
	}
	for name, flow := range flows {
		t.Run(name, func(t *testing.T) { flow(start(t).open(browser)) })
	}
	t.Run("in a cluster", func(t *testing.T) {
		s, _ := startMember(t, "n1")
		first := s.node.Broker().Cluster().Mesh().Addr()
		startMember(t, "n2", first)
		last, _ := startMember(t, "n3", first)
		b := last.open(browser)
		for _, flow := range flows {
			flow(b)
		}
	})
}

const marks = `[...document.querySelectorAll("mark")].filter((m) => m.checkVisibility()).map((m) => m.textContent).join("|")`

// deleteTheFirst ends on the page that the deletion leads back to.
func (b tab) deleteTheFirst() {
	b.Helper()
	b.click(`input[name="id"]`)
	b.load(chromedp.Click(chromedp.CSS(`.choices button[value="delete"]`)))
	b.press("Delete 1 message")
	b.shows("1 message deleted")
	b.press("Back to")
}

func searchAndDelete(b tab) {
	b.api(`PUT queues/%2F/orders {"durable":true}`)
	for i := range 60 {
		b.publishWith("amq.default", "orders", `"x-deliver-at":4102444800000`, fmt.Sprintf(`{"n":"<i>%d","total":%s}`, i, []string{"12.50", "9"}[i%2]))
	}
	b.visit("messages?vhost=%2F&name=orders")
	b.has(`document.querySelector(".segments [aria-current]").textContent.trim().split(/\s/)[0]`, "Scheduled")
	b.fill(`input[name="grep"]`, `"total": 12.50`)
	b.load(chromedp.KeyEvent("\r"))
	b.has(marks, strings.Repeat(`|"total":12.50`, 25)[1:])
	b.press("Search on")
	b.click("summary")
	b.has(marks, `"total": 12.50`+strings.Repeat(`|"total":12.50`, 4))
	b.has(`document.querySelectorAll(".message i").length`, "0")
	b.shows(`"<i>50"`)

	b.deleteTheFirst()
	b.has(`document.querySelector("input[name=grep]").value`, `"total": 12.50`)
	b.has(marks, strings.Repeat(`|"total":12.50`, 4)[1:])
	b.press("Search back")
	b.shows(`"<i>48"`)
	b.has(`document.querySelectorAll(".message").length + " " + document.querySelectorAll("a[rel=prev]").length`, "25 0")
}

func deleteFromAnExchange(b tab) {
	b.api(`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`)
	for _, body := range []string{"red", "green", "blue"} {
		b.publishWith("later", "", `"x-delay":3600000`, body)
	}
	b.visit("delayed?vhost=%2F&name=later&grep=re")
	b.has(`[...document.querySelectorAll(".choices .button")].map((e) => e.textContent)`, "Delete,Delete")
	b.deleteTheFirst()
	b.has(`[...document.querySelectorAll(".preview")].map((e) => e.textContent)`, "body green")
	b.holds("exchanges/%2F/later", `"messages_delayed":2`)
}

func learnWhatBecameOfAPublish(b tab) {
	b.api(`PUT queues/%2F/once {"durable":true,"arguments":{"x-message-deduplication":true}}`)
	publish := func(key string) {
		b.visit("publish?vhost=%2F&key=" + key + "&headers=x-deduplication-header+%3D+7")
		b.press("Publish")
	}
	publish("once")
	b.shows("Published the message")
	publish("once")
	b.shows("The message is in no queue. It was discarded as a duplicate by the queue 'once'")
	publish("onec")
	b.press("Explain this message")
	b.has(`["exchange", "key", "headers"].map((name) => document.getElementsByName(name)[0].value)`, "amq.default,onec,x-deduplication-header = 7")
}

func TestAMatchIsShownWhereverItLies(t *testing.T) {
	s := start(t)
	s.api(`PUT queues/%2F/q {}`)
	s.publish("q", strings.Repeat("a", 5000)+"<b>12.50</b>")
	headers := amqp.Table{"price": amqp.Decimal{Scale: 2, Value: 1250}, "rate": 12.5, "sum": 12000.0}
	must(t, s.dial("/", "shop").Publish("", "q", false, false, amqp.Publishing{Headers: headers}))
	p := s.logIn("guest").comesToSay("messages?vhost=%2F&name=q&grep=12.50", "price 12.50", "sum 12000")
	for part, want := range map[string]int{"aaa&lt;b&gt;<mark>12.50</mark>&lt;/b&gt;": 2, `"code"><mark>12.50</mark>`: 1, `"code"><mark>12.5</mark>`: 1} {
		if got := strings.Count(p.html, part); got != want {
			t.Errorf("%s is there %d times, want %d", part, got, want)
		}
	}
}

func TestAStreamsUnackedMessagesAreNotDenied(t *testing.T) {
	s := start(t)
	s.api(`PUT queues/%2F/log {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	s.publish("log", "a", "b", "c")
	ch := s.dial("/", "reader")
	must(t, ch.Qos(2, 0, false))
	_, err := ch.Consume("log", "tail", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	guest := s.logIn("guest")
	guest.comesToSay("queue?vhost=%2F&name=log", "Messages 3", "Ready 3", "Unacked 2")
	guest.get("messages?vhost=%2F&name=log&state=unacked").says("There are 2 unacked messages").follow("See its consumers").says("tail")
}

func TestAHeldOrRefusedPublishIsCalledSo(t *testing.T) {
	s := start(t)
	s.api(`PUT queues/%2F/q {"arguments":{"x-max-length":1,"x-overflow":"reject-publish"}}`)
	guest := s.logIn("guest")
	guest.get("publish?vhost=%2F&key=q").submit("headers", "x-deliver-at = 4102444800000").says("no consumer gets it before 2100-01-01")
	guest.get("publish?vhost=%2F&key=q").submit().says("there is no room in the queue 'q'").omits("PRECONDITION")
}
