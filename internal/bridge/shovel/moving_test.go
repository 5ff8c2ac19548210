package shovel_test

import (
	"fmt"
	"math"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMessageArrivesAsItWasSent(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	sent := amqp.Publishing{
		ContentType: "a", ContentEncoding: "b", DeliveryMode: 2, Priority: 3, CorrelationId: "c", ReplyTo: "d", Expiration: "60000", MessageId: "e",
		Timestamp: time.Unix(5, 0), Type: "f", UserId: "guest", AppId: "g", Body: []byte("\x00\xff"),
		Headers: amqp.Table{
			"list":  []any{true, int8(-1), uint8(2), int16(3), uint16(4), int32(5), uint32(6), int64(7), float32(8), 9.5, nil, []byte{0}, "\xff"},
			"table": amqp.Table{"time": time.Unix(10, 0), "money": amqp.Decimal{Scale: 2, Value: 199}},
		},
	}
	from, to := here.client().declare("in", nil), there.client().declare("in", nil)
	from.send("", "in", sent)
	here.do(shovel(`"dest-uri":%q`, there.uri()))
	d := to.next("in")
	got := amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId,
		Body: d.Body, Headers: d.Headers,
	}
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v", got)
	}

	here.awaitLength("in", 0) // or the next definition might send it again
	there.addUser("plain", "", ".*")
	here.do(shovel(`"dest-uri":"amqp://plain:plain@%s","add-forward-headers":true,"add-timestamp-header":true,"publish-properties":{"type":"new"}`, there.amqp))
	sent.Headers = amqp.Table{"x-shovelled": []any{"earlier"}}
	from.send("", "in", sent)
	d = to.next("in")
	hop := amqp.Table{
		"shovelled-by": here.Broker().ClusterName(), "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": "/",
		"src-uri": "amqp://", "src-queue": "in", "dest-uri": "amqp://" + there.amqp,
	}
	if !reflect.DeepEqual(d.Headers["x-shovelled"], []any{hop, "earlier"}) || d.Headers["x-shovelled-timestamp"] == nil || d.Type != "new" ||
		d.UserId != "" || d.Headers["x-shovelled-user-id"] != "guest" {
		t.Errorf("got %+v", d)
	}
}

func TestHeadersThatActedAtTheSourceDoNotActAgain(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.client().declare("in", nil).declare("out", nil).declare("copy", nil)
	sent := amqp.Publishing{Headers: amqp.Table{"CC": []any{"copy"}, "x-deliver-after": int32(1)}}
	for _, to := range []string{`"dest-queue":"out"`, `"dest-exchange":"","dest-exchange-key":"out"`} {
		s.do(shovel("%s", to))
		c.send("", "in", sent)
		if got := c.next("out").Headers; !reflect.DeepEqual(got, amqp.Table{"x-shovelled-cc": []any{"copy"}, "x-shovelled-deliver-after": int32(1)}) {
			t.Errorf("with %s, got %v", to, got)
		}
		s.awaitLength("in", 0)
	}
	s.awaitLength("copy", 2)

	s.do(`POST api/bindings/%2F/e/amq.direct/q/out {"routing_key":"copy"}`, shovel(`"dest-exchange":"amq.direct"`))
	c.send("", "in", sent)
	if got := c.next("out").Headers; got["CC"] == nil {
		t.Errorf("a message that keeps its key came with %v", got)
	}
}

func TestBrokenConnectionsCostNeitherMessagesNorOrder(t *testing.T) {
	t.Parallel()
	from, to := start(t), start(t)
	from.client().declare("in", nil).send("", "in", numbered(0, 1000)...)
	out := to.client().declare("out", nil)
	from.do(shovel(`"src-uri":%q,"dest-uri":%q,"dest-queue":"out","src-prefetch-count":20`, flakyProxy(from, 20_000), flakyProxy(to, 9000)))
	out.receive(0, 1000)
	from.awaitLength("in", 0)
	if log := from.logged(); !strings.Contains(log, `cause="source amqp://`) || !strings.Contains(log, `cause="destination amqp://`) {
		t.Errorf("not both ends broke: %s", log)
	}
}

func TestWhatIsRefusedIsHeldAndCostsNoDelivery(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.client().declare("in", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0}).declare("out", nil)
	c.send("", "in", numbered(0, 50)...)
	s.do(shovel(`"dest-exchange":"x"`))
	s.shows(`"state":"terminated"`, "no exchange 'x'")
	s.do(`PUT api/exchanges/%2F/x {"type":"direct"}`)
	s.shows(`"state":"terminated"`, "exchange 'x' routes the key 'in' to no queue")
	s.refuses("guest", "GET api/usagi/doctor", 200, "Shovel 's' is terminated, at 0.0 messages a second. Its last error: destination amqp://: exchange 'x' routes")

	s.do(`PUT api/policies/%2F/p {"pattern":"out","definition":{"max-length":5,"overflow":"reject-publish"}}`, `POST api/bindings/%2F/e/x/q/out {"routing_key":"in"}`)
	s.shows(`"blocked_status":"flow"`, `"forwarded":5,`)
	c.receiveOnce(0, 50)
	s.awaitLength("in", 0)
	s.shows(running, `"forwarded":50,`, `"pending":0`, "it nacks")
}

func TestADeletedDestinationIsDeclaredAgain(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.do(shovel(`"dest-queue":"out","dest-queue-args":{"x-queue-type":"quorum"}`))
	s.shows(running)
	c := s.client()
	c.send("", "in", numbered(0, 10)...)
	c.receiveOnce(0, 10)
	s.awaitLength("in", 0)
	s.do("DELETE api/queues/%2F/out")
	c.send("", "in", numbered(10, 200)...)
	s.awaitLength("out", 190)
	c.receiveOnce(10, 200)
	s.refuses("guest", "GET api/queues/%2F/out", 200, `"type":"quorum"`)

	s.do(shovel(`"dest-queue":"other","dest-predeclared":true,"reconnect-delay":0`))
	s.shows(`"state":"terminated"`, "no queue 'other'")
	c.declare("other", nil)
	s.do(restart)
	s.shows(running)
}

func TestAPortOfAnotherProtocolIsCalledThat(t *testing.T) {
	t.Parallel()
	s := start(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	s.do(shovel(`"dest-uri":"amqp://%s","reconnect-delay":0`, listener.Addr()))
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("\x15\x03\x03\x00\x02\x02\x0a")) // the alert of a port for TLS
	must(t, err)
	s.shows("does it need amqps")
}

func TestAWeakerAckModeDropsTheUnroutable(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.client().declare("in", nil).send("", "in", numbered(0, 5)...)
	s.do(shovel(`"dest-exchange":"amq.direct","ack-mode":"on-publish"`))
	s.awaitLength("in", 0)
}

func TestAnAlarmHoldsAShovelUpWithBoundedMemory(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	messages, body := numbered(0, 48), make([]byte, 1<<20)
	for i := range messages {
		messages[i].Body = body
	}
	here.client().declare("in", nil).send("", "in", messages...)
	there.Broker().Alarms().SetDiskFreeLimit(math.MaxInt64 / 2)
	here.do(shovel(`"dest-uri":%q,"dest-queue":"out"`, there.uri()))
	here.shows(`"blocked_status":"blocked"`, "low on disk")
	for range 40 {
		if pending := here.Broker().Shovels()[0].Pending; pending > 17 {
			t.Fatalf("it holds %d MiB", pending)
		}
		time.Sleep(5 * time.Millisecond)
	}
	there.Broker().Alarms().SetDiskFreeLimit(1)
	there.client().receiveOnce(0, 48)
	here.shows(running)
}

func TestAnExchangesMessagesWaitThroughARestart(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(shovel(`"src-uri":%q,"src-queue":null,"src-exchange":"amq.topic","src-exchange-key":"a.*","dest-queue":"out"`, there.uri()))
	here.shows(running)
	must(t, here.Close())
	there.client().send("amq.topic", "b.1", numbered(7, 8)...)
	there.client().send("amq.topic", "a.1", numbered(0, 5)...)
	here.restart()
	here.shows(`"forwarded":5,`)
	here.client().receiveOnce(0, 5)
	here.do("DELETE api/parameters/shovel/%2F/s")
	eventually(t, "its queue is gone", func() bool { return there.do("GET api/queues") == "[]" })
}

func TestAShovelDeletesItselfAfterACount(t *testing.T) {
	t.Parallel()
	s := start(t)
	exited := func() bool { return s.do("GET api/parameters/shovel") == "[]" }
	c := s.client().declare("in", nil)
	c.send("", "in", numbered(0, 3)...)
	s.do(shovel(`"dest-queue":"out","src-delete-after":5`))
	s.shows(`"remaining":2,`, `"pending":0`)
	s.restart()
	c = s.client()
	c.send("", "in", numbered(3, 20)...)
	eventually(t, "five are moved", exited)
	s.awaitLength("out", 5)
	for range 2 { // the second time there are none
		s.do(shovel(`"dest-queue":"out","src-delete-after":"queue-length"`))
		eventually(t, "the rest are moved", exited)
	}
	c.receiveOnce(0, 20)
	s.awaitLength("in", 0)
}

func TestAStreamIsResumedFromItsOffset(t *testing.T) {
	t.Parallel()
	stream := amqp.Table{"x-queue-type": "stream"}
	for _, remote := range []bool{false, true} {
		here := start(t)
		source, uri := here, "amqp://"
		if remote {
			source = start(t)
			uri = source.uri()
		}
		source.client().declare("in", stream).send("", "in", numbered(0, 10)...)
		here.do(shovel(`"src-uri":%q,"dest-queue":"out","dest-predeclared":true`, uri))
		here.shows(`"offset":10,`, "no queue 'out'") // the default is next
		source.client().send("", "in", numbered(10, 20)...)
		here.restart()
		here.client().declare("out", nil).receiveOnce(10, 20)
		here.restart()
		here.do(shovel(`"src-uri":%q,"dest-queue":"out","src-prefetch-count":3`, uri))
		source.client().send("", "in", numbered(20, 30)...)
		here.client().receiveOnce(20, 30)
		eventually(t, "the offset is stored as it runs", func() bool { s, _ := here.Broker().Catalog().Shovel("/", "s"); return s.Offset == 30 })

		here.do(shovel(`"src-uri":%q,"dest-queue":"out","src-consumer-args":{"x-stream-offset":"first"},"src-predeclared":true`, uri))
		here.client().receiveOnce(0, 30)
		source.do("DELETE api/queues/%2F/in")
		source.client().declare("in", stream).send("", "in", numbered(100, 105)...)
		here.client().receiveOnce(100, 105)
	}
}

func TestAQueueIsNotTakenForAStreamByItsMessages(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.client().declare("in", nil).send("", "in", amqp.Publishing{Headers: amqp.Table{"x-stream-offset": int64(5)}})
	s.do(shovel(`"src-uri":%q,"dest-queue":"out"`, s.uri()))
	s.shows(`"forwarded":1,`)
	if strings.Contains(s.do("GET api/shovels"), "offset") {
		t.Error("it has an offset")
	}
}

func TestAStreamThatIsMadeAnewAndHasGrownIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	here, there, stream := start(t), start(t), amqp.Table{"x-queue-type": "stream"}
	there.client().declare("in", stream).send("", "in", numbered(0, 5)...)
	here.client().declare("out", nil)
	here.do(shovel(`"src-uri":%q,"dest-queue":"out",%s`, there.uri(), fromFirst))
	here.shows(`"offset":5,`)
	must(t, here.Close())
	there.do("DELETE api/queues/%2F/in")
	there.client().declare("in", stream).send("", "in", numbered(5, 20)...)
	here.restart()
	here.client().receiveOnce(0, 20)
}

func TestAnExchangesMessagesOutlastAChangeOfSource(t *testing.T) {
	t.Parallel()
	s := start(t)
	const fields = `"src-queue":null,"src-exchange":"amq.topic","src-exchange-key":%q,"dest-exchange":"amq.direct"`
	s.do(shovel(fields, "a"))
	s.shows(running)
	defined, _ := s.Broker().Catalog().Shovel("/", "s")
	former := fmt.Sprintf("shovel.s.%016x", defined.Lineage)
	s.client().send("amq.topic", "a", numbered(0, 5)...)
	s.do(shovel(fields, "b"))
	eventually(t, "the log tells of them", func() bool { return strings.Contains(s.logged(), "still has messages") })
	s.client().send("amq.topic", "a", numbered(5, 9)...)
	s.awaitLength(former, 5)
	if strings.Contains(s.do("GET api/queues/%2F/"+former), "x-expires") {
		t.Error("the queue expires")
	}
}
