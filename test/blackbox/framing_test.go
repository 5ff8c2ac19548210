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

	"github.com/usagi-mq/usagi/internal/wire"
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
	return dial(t).logIn().tune(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: uint32(frameMax)}).open()
}

// The socket itself refuses to read a frame over its frame_max.
func TestBodiesAroundTheFrameSize(t *testing.T) {
	each(t, map[string]int{"4096": 4096, "8192": 8192, "default": defaultFrameMax}, func(t *testing.T, frameMax int) {
		if frameMax < 8192 {
			onlyUsagi(t, "RabbitMQ 4 refuses a frame_max under 8192")
		}
		ch, s := connect(t), openWithFrameMax(t, frameMax)
		queue, room := ch.queue(durable, ""), frameMax-wire.FrameOverhead
		s.call(1, &wire.BasicConsume{Queue: queue, NoAck: true})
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
		s.write(method(1, &wire.BasicPublish{}), header(1, size), frame(wire.FrameBody, 1, string(noise(size))))
	}
	publish(frameMax)
	s.sync(1)
	publish(frameMax + 1)
	s.expectCloseAmong(wire.FrameError)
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
	s.call(2, &wire.ChannelOpen{})
	s.write(
		method(1, &wire.BasicPublish{RoutingKey: one}), method(2, &wire.BasicPublish{RoutingKey: two}),
		header(2, 4), header(1, 4),
		frame(wire.FrameBody, 1, "ab"), frame(wire.FrameBody, 2, "wx"),
		wire.AppendHeartbeat(nil), frame(wire.FrameBody, 1, ""),
		frame(wire.FrameBody, 2, "yz"), frame(wire.FrameBody, 1, "cd"),
	)
	ch.expectQueue(one, "abcd")
	ch.expectQueue(two, "wxyz")
}

func TestMessageCutOffByALostConnectionIsNotQueued(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	queue := ch.queue(durable, "")
	s.call(1, &wire.BasicConsume{Queue: queue})
	s.write(method(1, &wire.BasicPublish{RoutingKey: queue}), header(1, 4), frame(wire.FrameBody, 1, "ha"))
	must(t, s.tcp.Close())
	eventually(t, "consumers", func() int { return ch.inspect(queue).Consumers }, 0)
	ch.expectQueue(queue, "")
}

func TestContentOutOfOrder(t *testing.T) {
	type disorder struct {
		frames [][]byte
		text   string
		cause  wire.MethodID
	}
	const (
		wantMethod = "expected method frame, got non method frame instead"
		wantHeader = "expected content header for class 60, got non content header frame instead"
		wantBody   = "expected content body, got non content body frame instead"
	)
	publish, body := method(1, &wire.BasicPublish{}), frame(wire.FrameBody, 1, "x")
	each(t, map[string]disorder{
		"header first":         {[][]byte{header(1, 1)}, wantMethod, noMethod},
		"body first":           {[][]byte{body}, wantMethod, noMethod},
		"body after the end":   {[][]byte{publish, header(1, 1), body, body}, wantMethod, noMethod},
		"header, unopened":     {[][]byte{header(9, 1)}, wantMethod, noMethod},
		"body for header":      {[][]byte{publish, body}, wantHeader, wire.IDBasicPublish},
		"method for header":    {[][]byte{publish, method(1, &wire.BasicQos{})}, wantHeader, wire.IDBasicPublish},
		"header for body":      {[][]byte{publish, header(1, 1), header(1, 1)}, wantBody, wire.IDBasicPublish},
		"close within a body":  {[][]byte{publish, header(1, 2), body, method(1, closeChannel())}, wantBody, wire.IDBasicPublish},
		"header on channel 0":  {[][]byte{header(0, 1)}, "*", noMethod},
		"body on channel 0":    {[][]byte{frame(wire.FrameBody, 0, "x")}, "*", noMethod},
		"heartbeat on channel": {[][]byte{frame(wire.FrameHeartbeat, 1, "")}, "*", noMethod},
	}, func(t *testing.T, c disorder) {
		s := open(t)
		s.write(c.frames...)
		s.expectClose(wire.UnexpectedFrame, c.text, c.cause)
	})
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	type malformed struct {
		frames   []byte
		codes    []wire.Code
		rabbitMQ string // what it does instead, if it does not answer properly
	}
	const qos, declare = "\x00\x3c\x00\x0a", "\x00\x32\x00\x0a\x00\x00\x00\x00"
	var (
		frameError = []wire.Code{wire.FrameError}
		badContent = []wire.Code{wire.FrameError, wire.UnexpectedFrame}
		badSyntax  = []wire.Code{wire.FrameError, wire.SyntaxError}
		unknown    = []wire.Code{wire.FrameError, wire.CommandInvalid, wire.NotImplemented}
		publish    = method(1, &wire.BasicPublish{})
	)
	methodFrame := func(payload string) []byte { return frame(wire.FrameMethod, 1, payload) }
	each(t, map[string]malformed{
		"unknown frame type":  {frame(5, 1, "?"), frameError, ""},
		"wrong end octet":     {append(wire.AppendFrameStart(nil, wire.FrameHeartbeat, 0, 0), 0xEC), frameError, ""},
		"claims a gigabyte":   {wire.AppendFrameStart(nil, wire.FrameBody, 1, 1<<30), frameError, ""},
		"empty method":        {methodFrame(""), frameError, ""},
		"arguments cut short": {methodFrame(qos + "\x00"), frameError, ""},
		"arguments too long":  {methodFrame(qos + strings.Repeat("\x00", 8)), frameError, ""},
		"header cut short":    {slices.Concat(publish, frame(wire.FrameHeader, 1, "\x00\x3c")), frameError, ""},
		"header of another class": {
			slices.Concat(publish, frame(wire.FrameHeader, 1, "\x00\x32"+strings.Repeat("\x00", 12))), badContent, "",
		},
		"body longer than declared": {slices.Concat(publish, header(1, 1), frame(wire.FrameBody, 1, "xx"), publish), badContent, ""},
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
		t.Skip("under the race detector, it stalls the tests beside it for longer than their patience")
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
		s.write(method(1, &wire.BasicPublish{}), header(1, size), frame(wire.FrameBody, 1, "start"))
		s.expectChannelClose(1, wire.PreconditionFailed,
			fmt.Sprintf("message size %d is larger than configured max size %d", size, messageLimit), wire.IDBasicPublish)
		s.write(frame(wire.FrameBody, 1, "more"), method(1, &wire.ChannelCloseOk{}))
		s.call(1, &wire.ChannelOpen{})
	})
}

// Not parallel, since the heap is shared.
func TestDeclaredBodySizeAloneTakesNoMemory(t *testing.T) {
	onlyInProcess(t)
	s := open(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for channel := uint16(2); channel < 10; channel++ {
		s.call(channel, &wire.ChannelOpen{})
		s.write(method(channel, &wire.BasicPublish{}), header(channel, messageLimit), frame(wire.FrameBody, channel, "x"))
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
			text := expect[*wire.ConnectionClose](s, 0).ReplyText
			s.send(0, &wire.ConnectionCloseOk{})
			return text
		},
		"of a channel": func(s *socket) string {
			s.write(method(1, &wire.BasicAck{DeliveryTag: 7}), method(1, &wire.BasicAck{DeliveryTag: 7}))
			text := expect[*wire.ChannelClose](s, 1).ReplyText
			s.send(1, &wire.ChannelCloseOk{})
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
	properties := headerProperties(wire.Table{}.With("long", wire.Text(string(noise(20_000)))))
	s.call(1, &wire.BasicConsume{Queue: queue, NoAck: true})
	publisher.write(publisher.message(1, queue, properties, nil))
	expect[*wire.BasicDeliver](s, 1)
	s.frameMax = defaultFrameMax
	equal(t, "the header is whole", bytes.HasSuffix(s.read(wire.FrameHeader).Payload, properties), true)
}
