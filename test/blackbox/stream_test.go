package blackbox

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

var stream = durable.with("x-queue-type", "stream")

func from(start any) amqp.Table { return amqp.Table{"x-stream-offset": start} }

// read starts a consumer of a stream, on a channel of its own, with room for all that a test sends.
func (c *channel) read(queue string, args amqp.Table) consumer {
	c.t.Helper()
	reader := c.sibling()
	reader.prefetch(1000)
	return reader.consume(queue, args)
}

func offsetOf(delivery amqp.Delivery) int64 { return delivery.Headers["x-stream-offset"].(int64) }

func TestReadingAStreamRemovesNothing(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "a b c")
	for range 2 {
		reader := c.read(queue, from("first"))
		for offset, body := range []string{"a", "b", "c"} {
			delivery := reader.expect(body)
			equal(t, "offset", offsetOf(delivery), int64(offset))
			must(t, delivery.Ack(false))
		}
	}
}

func TestWhereAStreamConsumerStarts(t *testing.T) {
	type start struct {
		args amqp.Table
		sees string // of a b c, which are there, and d e, which come
	}
	each(t, map[string]start{
		"by default":         {nil, "d e"},
		"first":              {from("first"), "a b c d e"},
		"first, as bytes":    {from([]byte("first")), "a b c d e"},
		"last":               {from("last"), "c d e"},
		"next":               {from("next"), "d e"},
		"an offset":          {from(int64(1)), "b c d e"},
		"a narrow offset":    {from(int8(2)), "c d e"},
		"a negative offset":  {from(-1), "a b c d e"},
		"an offset to come":  {from(4), "e"},
		"an interval":        {from("1h"), "a b c d e"},
		"a time in the past": {from(time.Unix(0, 0)), "a b c d e"},
		"a time to come":     {from(time.Now().Add(distant)), "d e"},
	}, func(t *testing.T, s start) {
		c := connect(t)
		queue := c.queue(stream, "a b c")
		reader := c.read(queue, s.args)
		c.put(queue, "d e")
		reader.expect(s.sees)
	})
}

func TestEveryStartOnAnEmptyStreamGivesTheFirstMessage(t *testing.T) {
	each(t, map[string]any{"first": "first", "last": "last", "next": "next", "offset": 0, "interval": "1D"}, func(t *testing.T, start any) {
		c := connect(t)
		queue := c.queue(stream, "")
		reader := c.read(queue, from(start))
		c.put(queue, "a")
		reader.expect("a")
	})
}

func TestATimestampFindsItsPlaceInAStream(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "a b")
	boundary := time.Now().Truncate(time.Second).Add(time.Second) // a timestamp has whole seconds
	eventually(t, "the next second has begun", func() bool { return time.Since(boundary) > time.Millisecond }, true)
	c.put(queue, "c d")
	c.read(queue, from(boundary)).expect("c d")
}

func TestEverySettlementOfAStreamDeliveryOnlyGivesCredit(t *testing.T) {
	each(t, map[string]func(*channel, amqp.Delivery) error{
		"ack":     func(_ *channel, d amqp.Delivery) error { return d.Ack(false) },
		"requeue": func(_ *channel, d amqp.Delivery) error { return d.Nack(false, true) },
		"reject":  func(_ *channel, d amqp.Delivery) error { return d.Reject(false) },
		"recover": func(c *channel, _ amqp.Delivery) error { return c.recoverAll() },
	}, func(t *testing.T, settle func(*channel, amqp.Delivery) error) {
		c := connect(t)
		queue := c.queue(stream, "a b c")
		c.prefetch(1)
		reader := c.consume(queue, from("first"))
		first := reader.expect("a")
		c.read(queue, from("first")).expect("a b c") // which the full consumer does not hold up
		select {
		case extra := <-reader.inbox:
			t.Fatalf("%s came beyond the prefetch", extra.Body)
		default:
		}
		must(t, settle(c, first))
		reader.expect("b")
		c.read(queue, from("first")).expect("a b c")
	})
}

func TestStreamFilters(t *testing.T) {
	type filter struct {
		values     any
		unfiltered bool
		sees       string
	}
	each(t, map[string]filter{
		"one value":           {"jp", false, "jp1 jp2"},
		"several":             {[]any{"eu", "jp"}, false, "jp1 eu1 jp2"},
		"with the unfiltered": {"jp", true, "jp1 plain empty jp2"},
		"none":                {nil, true, "jp1 us1 plain empty eu1 jp2"},
	}, func(t *testing.T, f filter) {
		c := connect(t)
		queue := c.queue(stream, "")
		valued := func(body, value string) amqp.Publishing {
			return withHeaders(body, amqp.Table{"x-stream-filter-value": value})
		}
		c.send(queue, valued("jp1", "jp"), valued("us1", "us"), persistent("plain"), valued("empty", ""), valued("eu1", "eu"), valued("jp2", "jp"))
		args := amqp.Table{"x-stream-offset": "first", "x-stream-match-unfiltered": f.unfiltered}
		if f.values != nil {
			args["x-stream-filter"] = f.values
		}
		equal(t, "the last offset", offsetOf(c.read(queue, args).expect(f.sees)), 5)
	})
}

func TestWhatAStreamRefuses(t *testing.T) {
	type refused struct {
		attempt func(c *channel, queue string)
		code    amqpwire.Code
		text    string
	}
	consume := func(prefetch, global int, autoAck bool, args amqp.Table) func(*channel, string) {
		return func(c *channel, queue string) {
			c.prefetch(prefetch)
			if global > 0 {
				c.globalPrefetch(global)
			}
			_, _ = c.Consume(queue, "", autoAck, false, false, false, args)
		}
	}
	each(t, map[string]refused{
		"no prefetch":            {consume(0, 0, false, nil), amqpwire.PreconditionFailed, "consumer prefetch count is not set for stream %s"},
		"only a global prefetch": {consume(0, 5, false, nil), amqpwire.PreconditionFailed, "consumer prefetch count is not set for stream %s"},
		"a global prefetch too":  {consume(5, 5, false, nil), amqpwire.NotImplemented, "%s does not support global qos"},
		"auto-ack":               {consume(5, 0, true, nil), amqpwire.NotImplemented, "automatic acknowledgement not supported by stream %s"},
		"a priority": {consume(5, 0, false, amqp.Table{"x-priority": 1}), amqpwire.PreconditionFailed,
			"invalid arg 'x-priority' for %s of queue type rabbit_stream_queue"},
		"an interval of nothing": {consume(5, 0, false, from("0s")), amqpwire.PreconditionFailed, "invalid arg 'x-stream-offset' for %s: *"},
		"an offset as text":      {consume(5, 0, false, from("5")), amqpwire.PreconditionFailed, "invalid arg 'x-stream-offset' for %s: *"},
		"get": {func(c *channel, queue string) { _, _, _ = c.Get(queue, false) }, amqpwire.NotImplemented,
			"basic.get not supported by stream queues %s"},
		"purge": {func(c *channel, queue string) { _, _ = c.QueuePurge(queue, false) }, amqpwire.NotImplemented,
			"queue.purge not supported by stream queues %s"},
	}, func(t *testing.T, r refused) {
		c := connect(t)
		queue := c.queue(stream, "a")
		r.attempt(c, queue)
		refusal := receive(t, "the refusal", c.closed)
		checkText(t, refusal.Reason, r.code.String()+" - "+fmt.Sprintf(r.text, described(t, "queue", queue)))
		equal(t, "reply code", amqpwire.Code(refusal.Code), r.code)
		connect(t).read(queue, from("first")).expect("a")
	})
}

func TestAnInvalidStreamArgumentIsNamed(t *testing.T) {
	each(t, map[string]amqp.Table{
		"a word":         from("whenever"),
		"a flag":         from(true),
		"a number":       {"x-stream-filter": 1},
		"an empty array": {"x-stream-filter": []any{}},
		"a mixed array":  {"x-stream-filter": []any{"a", 1}},
		"no flag":        {"x-stream-match-unfiltered": "yes"},
	}, func(t *testing.T, args amqp.Table) {
		onlyUsagi(t, "RabbitMQ ignores the argument, or closes the connection with 541")
		c := connect(t)
		c.prefetch(1)
		_, _ = c.Consume(c.queue(stream, ""), "", false, false, false, false, args)
		for name := range args {
			c.expectMentions("invalid arg '"+name+"'", "but it must be")
		}
	})
}

func TestAQueueRefusesAStreamsArguments(t *testing.T) {
	each(t, map[string]kind{"classic": durable, "quorum": quorum}, func(t *testing.T, k kind) {
		for name, value := range (amqp.Table{"x-stream-offset": "first", "x-stream-filter": "a", "x-stream-match-unfiltered": true}) {
			c := connect(t)
			queue := c.queue(k, "")
			_, _ = c.Consume(queue, "", false, false, false, false, amqp.Table{name: value})
			_, queueType, _ := strings.Cut(t.Name(), "/")
			c.expectRefusal(amqpwire.PreconditionFailed,
				fmt.Sprintf("invalid arg '%s' for %s of queue type rabbit_%s_queue", name, described(t, "queue", queue), queueType))
		}
	})
}

func TestAnExclusiveConsumerShutsNobodyOutOfAStream(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "a")
	c.prefetch(1)
	_, err := c.Consume(queue, "", false, true, false, false, nil)
	must(t, err)
	c.read(queue, from("first")).expect("a")
}

func TestAStreamIgnoresExpirationAndPriority(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "")
	c.send(queue, expiring(persistent("a"), 0), ranked("b", 9), amqp.Publishing{Body: []byte("c")})
	reader := c.read(queue, from("first"))
	equal(t, "expiration", reader.expect("a").Expiration, "0")
	equal(t, "priority", reader.expect("b").Priority, 9)
	reader.expect("c")
}

func TestAStreamKeepsEveryHeaderButAFalseOffset(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ drops tables and arrays")
	c := connect(t)
	queue := c.queue(stream, "a")
	headers := amqp.Table{"table": amqp.Table{"n": int16(1)}, "array": []any{"x", true}, "long": strings.Repeat("x", 2000), "x-stream-offset": "false"}
	c.send(queue, amqp.Publishing{ContentType: "text/plain", Headers: headers, MessageId: "id", Body: []byte("b")})
	got := c.read(queue, from(1)).expect("b")
	headers["x-stream-offset"] = int64(1)
	equal(t, "headers", got.Headers, headers)
	equal(t, "the properties around them", got.ContentType+" "+got.MessageId, "text/plain id")
}

func TestAStreamTakesDeadLetters(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, c *channel, k kind) {
		dead := c.queue(stream, "")
		queue := c.queue(k.dyingInto(dead), "a b")
		c.discard(queue, "a b")
		equal(t, "the source", c.read(dead, from("first")).expect("a b").Headers["x-first-death-queue"], any(queue))
	})
}

func TestAStreamInATransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "a")
	tx := c.transactional()
	tx.prefetch(1)
	reader := tx.consume(queue, from("first"))
	tx.put(queue, "undone")
	must(t, tx.TxRollback())
	must(t, reader.expect("a").Ack(false))
	tx.put(queue, "b")
	must(t, tx.TxCommit())
	equal(t, "offset", offsetOf(reader.expect("b")), 1)
}

func TestAStreamKeepsWhatAQueueBesideItHasGivenOut(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange := c.exchange("fanout", nil)
	queue, log := c.bound(exchange, "", nil), c.queue(stream, "")
	must(t, c.QueueBind(log, "", exchange, false, nil))
	bodies := []string{"small", strings.Repeat("m", 1000), strings.Repeat("l", 300_000)}
	for _, body := range bodies {
		c.publish(exchange, "", amqp.Publishing{Body: []byte(body)})
	}
	for range bodies {
		delivery := c.get(queue)
		equal(t, "the queue's headers", len(delivery.Headers), 0)
		must(t, delivery.Ack(false))
	}
	c.read(log, from("first")).expect(strings.Join(bodies, " "))
}

func TestADelayedMessageGetsItsOffsetWhenItIsDue(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ has no delays")
	c := connect(t)
	queue := c.queue(stream, "")
	c.send(queue, carrying(persistent("never"), "x-deliver-after", distant.Milliseconds()), persistent("a"))
	due := thisMillisecond().Add(brief)
	c.send(queue, carrying(persistent("b"), "x-deliver-after", brief.Milliseconds()))
	equal(t, "offset", offsetOf(c.read(queue, from("first")).expect("a b")), 1)
	notBefore(t, "the delayed message", due)
}

func TestDeletingAStreamCancelsItsConsumers(t *testing.T) {
	t.Parallel()
	c := connect(t)
	queue := c.queue(stream, "a b")
	c.prefetch(1)
	cancelled := c.NotifyCancel(make(chan string, 2))
	held := c.consume(queue, from("first")).expect("a")
	c.consume(queue, from("next"))
	_, err := connect(t).QueueDelete(queue, false, false, false)
	must(t, err)
	receive(t, "one cancel", cancelled)
	receive(t, "the other", cancelled)
	must(t, held.Ack(false))

	c.declare(queue, stream)
	c.put(queue, "anew")
	equal(t, "offset", offsetOf(c.read(queue, from("first")).expect("anew")), 0)
}

func TestAStreamIsCounted(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ counts a stream's messages late and its consumers never, and deletes it whatever the conditions")
	c := connect(t)
	queue := c.queue(stream, "a b c")
	must(t, c.read(queue, from("first")).expect("a b").Ack(true))
	equal(t, "counts", c.inspect(queue), amqp.Queue{Name: queue, Messages: 3, Consumers: 1})
	careful := c.sibling()
	_, _ = careful.QueueDelete(queue, false, true, false)
	careful.expectMentions("not empty")
	count, err := c.QueueDelete(queue, false, false, false)
	must(t, err)
	equal(t, "deleted messages", count, 3)
}

func TestAStreamKeepsToItsSize(t *testing.T) {
	t.Parallel()
	const messages, size, kept = 100, 1000, 20
	c := connect(t)
	queue := c.queue(stream.with("x-max-length-bytes", kept*size).with("x-stream-max-segment-size-bytes", 4*size), "")
	for left := messages; left > 0; left-- {
		c.send(queue, withHeaders(strings.Repeat("x", size), amqp.Table{"left": int32(left)}))
	}
	left := func(start any) int32 {
		reader := c.read(queue, from(start))
		defer reader.on.Close()
		return reader.next().Headers["left"].(int32)
	}
	const segment = 5 // messages, at most
	eventually(t, "the stream is near its limit", func() bool { return left("first") <= kept+segment }, true)
	if got := left(1); got < kept-segment || got > kept+segment {
		t.Errorf("a consumer from an offset that is gone finds %d messages", got)
	}
}

func TestAnIdleStreamKeepsToItsAge(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ keeps the last segment, however old")
	c := connect(t)
	due := thisMillisecond().Add(time.Second)
	queue := c.queue(stream.with("x-max-age", "1s"), "a b")
	c.expectReady(queue, 0)
	notBefore(t, "the end of the messages", due)
	reader := c.read(queue, from("first"))
	c.put(queue, "c")
	equal(t, "offset", offsetOf(reader.expect("c")), 2)
}
