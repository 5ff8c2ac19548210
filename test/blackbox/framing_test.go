package blackbox

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const messageLimit = 128 << 20

// noise is a body in which a misplaced piece shows.
func noise(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it cannot fail
	return body
}

func openWithFrameMax(t *testing.T, frameMax int) *socket {
	t.Helper()
	return dial(t).logIn().tune(amqpwire.ConnectionTuneOk{ChannelMax: 1, FrameMax: uint32(frameMax)}).open()
}

// The socket itself refuses to read a frame over its frame_max.
func TestBodiesAroundTheFrameSize(t *testing.T) {
	each(t, map[string]int{"4096": 4096, "8192": 8192, "default": defaultFrameMax}, func(t *testing.T, frameMax int) {
		if frameMax < 8192 {
			onlyUsagi(t, "RabbitMQ 4 refuses a frame_max under 8192")
		}
		ch, s := connect(t), openWithFrameMax(t, frameMax)
		queue, room := ch.queue(durable, ""), frameMax-amqpwire.FrameOverhead
		s.call(1, &amqpwire.BasicConsume{Queue: queue, NoAck: true})
		for _, size := range []int{0, 1, room - 1, room, room + 1, 2 * room, 3*defaultFrameMax + 1} {
			body := noise(size)
			s.write(s.message(1, queue, noProperties, body))
			_, own := s.delivery()
			ch.publish("", queue, persistent(string(body)))
			_, recut := s.delivery()
			equal(t, fmt.Sprint(size, " bytes intact"), bytes.Equal(own, body) && bytes.Equal(recut, body), true)
		}
		s.sync(1)
	})
}

// Some clients fill a frame's payload up to frame_max, forgetting its overhead.
func TestPayloadMayReachFrameMaxButNotPassIt(t *testing.T) {
	t.Parallel()
	const frameMax = 8192
	s := openWithFrameMax(t, frameMax)
	publish := func(size int) {
		s.write(method(1, &amqpwire.BasicPublish{}), header(1, size), frame(amqpwire.FrameBody, 1, string(noise(size))))
	}
	publish(frameMax)
	s.sync(1)
	publish(frameMax + 1)
	s.expectCloseAmong(amqpwire.FrameError)
}

func TestFramesMayArriveAByteAtATime(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	queue := ch.queue(durable, "")
	for _, octet := range s.message(1, queue, noProperties, []byte("trickle")) {
		s.write([]byte{octet})
	}
	ch.expectQueue(queue, "trickle")
}

func TestContentOfTwoChannelsMayInterleave(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	one, two := ch.queue(durable, ""), ch.queue(durable, "")
	s.call(2, &amqpwire.ChannelOpen{})
	s.write(
		method(1, &amqpwire.BasicPublish{RoutingKey: one}), method(2, &amqpwire.BasicPublish{RoutingKey: two}),
		header(2, 4), header(1, 4),
		frame(amqpwire.FrameBody, 1, "ab"), frame(amqpwire.FrameBody, 2, "wx"),
		amqpwire.AppendHeartbeat(nil), frame(amqpwire.FrameBody, 1, ""),
		frame(amqpwire.FrameBody, 2, "yz"), frame(amqpwire.FrameBody, 1, "cd"),
	)
	ch.expectQueue(one, "abcd")
	ch.expectQueue(two, "wxyz")
}

func TestMessageCutOffByALostConnectionIsNotQueued(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	queue := ch.queue(durable, "")
	s.call(1, &amqpwire.BasicConsume{Queue: queue})
	s.write(method(1, &amqpwire.BasicPublish{RoutingKey: queue}), header(1, 4), frame(amqpwire.FrameBody, 1, "ha"))
	must(t, s.tcp.Close())
	eventually(t, "consumers", func() int { return ch.inspect(queue).Consumers }, 0)
	ch.expectQueue(queue, "")
}

func TestContentOutOfOrder(t *testing.T) {
	type disorder struct {
		frames [][]byte
		text   string
		cause  amqpwire.MethodID
	}
	const (
		wantMethod = "expected method frame, got non method frame instead"
		wantHeader = "expected content header for class 60, got non content header frame instead"
		wantBody   = "expected content body, got non content body frame instead"
	)
	publish, body := method(1, &amqpwire.BasicPublish{}), frame(amqpwire.FrameBody, 1, "x")
	each(t, map[string]disorder{
		"header first":         {[][]byte{header(1, 1)}, wantMethod, noMethod},
		"body first":           {[][]byte{body}, wantMethod, noMethod},
		"body after the end":   {[][]byte{publish, header(1, 1), body, body}, wantMethod, noMethod},
		"header, unopened":     {[][]byte{header(9, 1)}, wantMethod, noMethod},
		"body for header":      {[][]byte{publish, body}, wantHeader, amqpwire.IDBasicPublish},
		"method for header":    {[][]byte{publish, method(1, &amqpwire.BasicQos{})}, wantHeader, amqpwire.IDBasicPublish},
		"header for body":      {[][]byte{publish, header(1, 1), header(1, 1)}, wantBody, amqpwire.IDBasicPublish},
		"close within a body":  {[][]byte{publish, header(1, 2), body, method(1, closeChannel())}, wantBody, amqpwire.IDBasicPublish},
		"header on channel 0":  {[][]byte{header(0, 1)}, "*", noMethod},
		"body on channel 0":    {[][]byte{frame(amqpwire.FrameBody, 0, "x")}, "*", noMethod},
		"heartbeat on channel": {[][]byte{frame(amqpwire.FrameHeartbeat, 1, "")}, "*", noMethod},
	}, func(t *testing.T, c disorder) {
		s := open(t)
		s.write(c.frames...)
		s.expectClose(amqpwire.UnexpectedFrame, c.text, c.cause)
	})
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	type malformed struct {
		frames   []byte
		codes    []amqpwire.Code
		rabbitMQ string // what it does instead, if it does not answer properly
	}
	const qos, declare = "\x00\x3c\x00\x0a", "\x00\x32\x00\x0a\x00\x00\x00\x00"
	var (
		frameError = []amqpwire.Code{amqpwire.FrameError}
		badContent = []amqpwire.Code{amqpwire.FrameError, amqpwire.UnexpectedFrame}
		badSyntax  = []amqpwire.Code{amqpwire.FrameError, amqpwire.SyntaxError}
		unknown    = []amqpwire.Code{amqpwire.FrameError, amqpwire.CommandInvalid, amqpwire.NotImplemented}
		publish    = method(1, &amqpwire.BasicPublish{})
	)
	methodFrame := func(payload string) []byte { return frame(amqpwire.FrameMethod, 1, payload) }
	each(t, map[string]malformed{
		"unknown frame type":  {frame(5, 1, "?"), frameError, ""},
		"wrong end octet":     {append(amqpwire.AppendFrameStart(nil, amqpwire.FrameHeartbeat, 0, 0), 0xEC), frameError, ""},
		"claims a gigabyte":   {amqpwire.AppendFrameStart(nil, amqpwire.FrameBody, 1, 1<<30), frameError, ""},
		"empty method":        {methodFrame(""), frameError, ""},
		"arguments cut short": {methodFrame(qos + "\x00"), frameError, ""},
		"arguments too long":  {methodFrame(qos + strings.Repeat("\x00", 8)), frameError, ""},
		"header cut short":    {slices.Concat(publish, frame(amqpwire.FrameHeader, 1, "\x00\x3c")), frameError, ""},
		"header of another class": {
			slices.Concat(publish, frame(amqpwire.FrameHeader, 1, "\x00\x32"+strings.Repeat("\x00", 12))), badContent, "",
		},
		"body longer than declared": {slices.Concat(publish, header(1, 1), frame(amqpwire.FrameBody, 1, "xx"), publish), badContent, ""},
		"unknown class":             {methodFrame("\x03\x03\x00\x0a"), unknown, hangsUp},
		"unknown method":            {methodFrame("\x00\x3c\x03\x03"), unknown, hangsUp},
		"unknown field type":        {methodFrame(declare + "\x00\x00\x00\x03\x01a?"), badSyntax, hangsUp},
		"table longer than frame":   {methodFrame(declare + "\xff\xff\xff\xff"), badSyntax, ""},
	}, func(t *testing.T, c malformed) {
		if c.rabbitMQ != "" {
			onlyUsagi(t, c.rabbitMQ)
		}
		bystander, s := connect(t), open(t)
		s.write(c.frames)
		s.expectCloseAmong(c.codes...)
		bystander.sync()
	})
}

func TestLargestMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("under the race detector, it stalls the tests beside it for longer than they wait")
	}
	t.Parallel()
	onlyUsagi(t, "RabbitMQ 4 stops at 16 MiB")
	ch, body := connect(t), noise(messageLimit)
	queue := ch.queue(durable, "")
	ch.publish("", queue, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	equal(t, "body intact", bytes.Equal(ch.get(queue).Body, body), true)
}

func TestOversizeMessageIsRefusedAtItsHeader(t *testing.T) {
	each(t, map[string]int{"by a byte": messageLimit + 1, "by far": 1 << 30}, func(t *testing.T, size int) {
		onlyUsagi(t, "RabbitMQ reads the whole body before it refuses")
		s := open(t)
		s.write(method(1, &amqpwire.BasicPublish{}), header(1, size), frame(amqpwire.FrameBody, 1, "start"))
		s.expectChannelClose(1, amqpwire.PreconditionFailed,
			fmt.Sprintf("message size %d is larger than configured max size %d", size, messageLimit), amqpwire.IDBasicPublish)
		s.write(frame(amqpwire.FrameBody, 1, "more"), method(1, &amqpwire.ChannelCloseOk{}))
		s.call(1, &amqpwire.ChannelOpen{})
	})
}

// Not parallel, since the heap is shared.
func TestDeclaredBodySizeAloneTakesNoMemory(t *testing.T) {
	onlyInProcess(t)
	s := open(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for channel := uint16(2); channel < 10; channel++ {
		s.call(channel, &amqpwire.ChannelOpen{})
		s.write(method(channel, &amqpwire.BasicPublish{}), header(channel, messageLimit), frame(amqpwire.FrameBody, channel, "x"))
	}
	s.sync(1)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken >= messageLimit {
		t.Fatalf("eight one-byte beginnings of large messages took %d bytes", taken)
	}
}

func TestFaultIsLoggedOnceWithPeerAndCause(t *testing.T) {
	each(t, map[string]func(*socket) (replyText string){
		"of a connection": func(s *socket) string {
			s.write(frame(5, 1, "?"))
			text := expect[*amqpwire.ConnectionClose](s, 0).ReplyText
			s.send(0, &amqpwire.ConnectionCloseOk{})
			return text
		},
		"of a channel": func(s *socket) string {
			s.write(method(1, &amqpwire.BasicAck{DeliveryTag: 7}), method(1, &amqpwire.BasicAck{DeliveryTag: 7}))
			text := expect[*amqpwire.ChannelClose](s, 1).ReplyText
			s.send(1, &amqpwire.ChannelCloseOk{})
			s.call(0, &goodbye)
			return text
		},
	}, func(t *testing.T, offend func(*socket) string) {
		onlyInProcess(t)
		s := open(t)
		peer, earlier := s.tcp.LocalAddr().String(), len(brokerLog.all())
		_, cause, _ := strings.Cut(offend(s), " - ")
		eventually(t, "lines naming the peer and "+cause, func() (count int) {
			for _, line := range brokerLog.all()[earlier:] {
				if strings.Contains(line, peer) && strings.Contains(line, cause) {
					count++
				}
			}
			return count
		}, 1)
	})
}

// A header cannot be cut into frames, and to hold its message back would hold up the queue.
func TestAHeaderIsDeliveredWholePastTheConsumersFrameMax(t *testing.T) {
	t.Parallel()
	queue, publisher, s := connect(t).queue(durable, ""), open(t), openWithFrameMax(t, 8192)
	properties := headerProperties(fieldtable.Table{}.With("long", fieldtable.Text(string(noise(20_000)))))
	s.call(1, &amqpwire.BasicConsume{Queue: queue, NoAck: true})
	publisher.write(publisher.message(1, queue, properties, nil))
	expect[*amqpwire.BasicDeliver](s, 1)
	s.frameMax = defaultFrameMax
	equal(t, "the header is whole", bytes.HasSuffix(s.read(amqpwire.FrameHeader).Payload, properties), true)
}
