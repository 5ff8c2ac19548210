package httpapi

import (
	"fmt"
	"testing"
)

func (s site) publishWith(exchange, headers string) reply {
	s.Helper()
	return s.call(fmt.Sprintf(`POST exchanges/%%2F/%s/publish {"routing_key":"","properties":{"headers":{%s}},"payload":"m","payload_encoding":"string"}`,
		exchange, headers))
}

func (s site) boundQueue(name, arguments string) {
	s.Helper()
	s.queue(name, arguments)
	s.prepare(`POST bindings/%2F/e/amq.fanout/q/` + name + ` {}`)
}

func TestAPublishSaysWhichQueuesKnewADuplicate(t *testing.T) {
	s := start(t)
	const id = `"x-deduplication-header":"a"`
	s.publishWith("amq.fanout", id).equals(`{"routed":false}`)
	s.boundQueue("once", `"x-message-deduplication":true`)
	s.publishWith("amq.fanout", id).equals(`{"routed":true}`)
	s.publishWith("amq.fanout", id).equals(`{"routed":true,"duplicate_in":["once"],
		"note":"It was discarded as a duplicate by the queue 'once', where its x-deduplication-header had been seen before."}`)
	s.boundQueue("all", "")
	s.publishWith("amq.fanout", id).has(`{"routed":true,"queued_in":["all"],"duplicate_in":["once"]}`)
	s.holds("once", "m")
	s.holds("all", "m")
}

func TestARefusedPublishSaysWhichQueuesHaveIt(t *testing.T) {
	s := start(t)
	s.boundQueue("full", `"x-max-length":0,"x-overflow":"reject-publish"`)
	s.publishWith("amq.fanout", "").is(400).says(`there is no room in the queue 'full'"`)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		s.boundQueue(name, "")
	}
	s.publishWith("amq.fanout", "").is(400).says("It was taken by the queues 'a', 'b', 'c' and 2 more. Sending it again may leave it there twice.")
	s.holds("e", "m")
}

func TestAPublishSaysUntilWhenItsMessageIsHeld(t *testing.T) {
	s := start(t)
	s.boundQueue("q", "")
	s.publishWith("amq.fanout", `"x-deliver-at":4102444800000`).has(`{"routed":true,"queued_in":["q"],"due_at":4102444800000}`).
		says("no consumer gets it before 2100-01-01 00:00:00 UTC")
	s.publishWith("amq.fanout", `"x-deliver-at":5,"x-delay":60000`).equals(`{"routed":true}`)
	s.delay()
	s.publishWith("later", `"x-delay":60000`).has(`{"routed":true,"delayed_in":["later"]}`).says("It waits in the exchange 'later' until")
}
