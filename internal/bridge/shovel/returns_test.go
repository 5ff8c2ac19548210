package shovel_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// asRabbitMQ returns a URI at which a site is not known for usagi, and counts every delivery that is requeued.
func asRabbitMQ(to *site) string {
	disguise := func(to io.Writer, from io.Reader) {
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			chunk := bytes.ReplaceAll(buffer[:n], []byte("usagi_version"), []byte("other_version"))
			_, _ = to.Write(bytes.ReplaceAll(chunk, []byte("x-count-returns"), []byte("x-other-returns")))
		}
	}
	return proxy(to, disguise)
}

func limitedTo(deliveries int) amqp.Table {
	return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": deliveries}
}

// refuseThrice restarts a shovel that is held up by the same message each time, and then lets it go on.
func refuseThrice(s *site) {
	refusals := func() int { return strings.Count(s.logged(), "to no queue") }
	eventually(s.T, "it is refused", func() bool { return refusals() > 0 })
	for range 3 {
		before := refusals()
		s.do(restart)
		eventually(s.T, "it is refused again", func() bool { return refusals() > before })
	}
	s.do(`POST api/bindings/%2F/e/amq.direct/q/out {"routing_key":"in"}`)
}

func TestRestartsCostNoDeliveryAtAUsagi(t *testing.T) {
	t.Parallel()
	s := start(t)
	arguments := limitedTo(0)
	arguments["x-consumer-timeout"] = 1
	c := s.client().declare("in", arguments).declare("out", nil)
	c.send("", "in", numbered(0, 50)...)
	s.do(shovel(`"dest-exchange":"amq.direct"`))
	refuseThrice(s)
	c.receiveOnce(0, 50)
	if strings.Contains(s.logged(), `cause="source`) {
		t.Errorf("it lost its source: %s", s.logged())
	}
}

func TestAMessageThatWouldBeRequeuedAtRabbitMQAgainIsSpooled(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	source := there.client().declare("in", limitedTo(1))
	source.send("", "in", numbered(0, 50)...)
	first, _, err := source.Get("in", false)
	must(t, errors.Join(err, first.Reject(true), source.Close()))
	c := here.client().declare("out", nil)
	here.do(shovel(`"src-uri":%q,"dest-exchange":"amq.direct"`, asRabbitMQ(there)))
	eventually(t, "it is kept", func() bool { return strings.Contains(here.logged(), "is kept here") })
	refuseThrice(here)
	for _, want := range numbered(0, 50) {
		if d := c.next("out"); d.MessageId != want.MessageId || d.RoutingKey != "in" || d.Headers != nil {
			t.Fatalf("in the place of %s came %+v", want.MessageId, d)
		}
	}
	there.awaitLength("in", 0)
	if strings.Contains(here.do("GET api/queues"), "amq.kept.") {
		t.Errorf("its queue is left: %s", here.logged())
	}
}

func TestAShovelThatStopsWhileHeldUpGivesNothingBackToRabbitMQ(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	there.client().declare("in", limitedTo(0)).send("", "in", numbered(0, 300)...)
	here.client().declare("out", nil)
	here.do(`PUT api/policies/%2F/full {"pattern":"^out$","priority":1,"definition":{"max-length":50,"overflow":"reject-publish"}}`)
	here.do(`PUT api/policies/%2F/all {"pattern":".","priority":-1,"definition":{"max-length":0}}`, `PUT api/policies/%2F/spare {"pattern":"^out$","definition":{"max-length":999}}`)
	define := shovel(`"src-uri":%q,"dest-queue":"out","src-prefetch-count":100`, asRabbitMQ(there))
	here.do(define)
	here.awaitLength("out", 50)
	for _, stop := range []func(){func() { here.do(restart) }, here.restart, func() { here.do(strings.Replace(define, ":100", ":99", 1)) }} {
		here.shows("nacks the next message")
		stop()
	}
	here.do("DELETE api/policies/%2F/full")
	here.client().receiveOnce(0, 300)
	there.awaitLength("in", 0)
}

func TestTheDoctorNamesWhatADeletedShovelHadKept(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	there.client().declare("in", nil).send("", "in", numbered(0, 1)...)
	here.do(shovel(`"src-uri":%q,"dest-exchange":"amq.direct"`, asRabbitMQ(there)))
	here.shows("to no queue")
	here.do(restart)
	there.awaitLength("in", 0)
	named := func() bool { return strings.Contains(here.do("GET api/usagi/doctor"), "no longer exists") }
	if named() {
		t.Error("it is named while its shovel exists")
	}
	here.do("DELETE api/parameters/shovel/%2F/s")
	eventually(t, "it is named", named)
}

func TestACountFetchesNothingThatMustGoBack(t *testing.T) {
	t.Parallel()
	s := start(t)
	c, uri := s.client().declare("in", limitedTo(0)).declare("out", nil), asRabbitMQ(s)
	c.send("", "in", numbered(0, 100)...)
	for _, count := range []int{1, 2, 7, 35} {
		s.do(shovel(`"src-uri":%q,"dest-queue":"out","src-prefetch-count":10,"src-delete-after":%d`, uri, count))
		eventually(t, "they are moved", func() bool { return s.do("GET api/parameters/shovel") == "[]" })
	}
	c.receiveOnce(0, 45)
	s.awaitLength("in", 55)
}

func TestAMessageThatIsTooLargeHoldsUpTheRestAndNoMore(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	there.settings.MaxMessageSize = 100
	there.restart()
	messages := numbered(0, 200)
	messages[100].Body = make([]byte, 101)
	here.client().declare("in", limitedTo(0)).send("", "in", messages...)
	here.do(shovel(`"dest-uri":%q,"dest-queue":"out"`, there.uri()))
	here.shows(`"state":"terminated"`, `"forwarded":100,`, "101")
	there.settings.MaxMessageSize = 101
	there.restart()
	here.do(shovel(`"dest-uri":%q,"dest-queue":"out"`, there.uri()))
	if repeats := there.client().receive(0, 200); repeats >= 100 {
		t.Errorf("%d came again", repeats)
	}
}
