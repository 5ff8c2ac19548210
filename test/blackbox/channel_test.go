package blackbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/wire"
)

var goodbye = wire.ConnectionClose{ReplyCode: wire.ReplySuccess, ReplyText: "goodbye"}

func closeChannel() *wire.ChannelClose { return new(wire.ChannelClose(goodbye)) }

// absentQueue is a method that draws a 404.
func absentQueue() *wire.QueueDeclare { return &wire.QueueDeclare{Queue: uniqueName(), Passive: true} }

func TestMisplacedMethodClosesTheConnection(t *testing.T) {
	type misplaced struct {
		channel uint16
		method  wire.Method
		code    wire.Code
		text    string
	}
	const (
		running  = "unexpected method in connection state running"
		unopened = "expected 'channel.open'"
	)
	each(t, map[string]misplaced{
		"second connection.open":      {0, &wire.ConnectionOpen{VirtualHost: "/"}, wire.ChannelError, running},
		"late tune-ok":                {0, &defaultTuning, wire.ChannelError, running},
		"unasked connection.close-ok": {0, &wire.ConnectionCloseOk{}, wire.ChannelError, running},
		"channel.open on 0":           {0, &wire.ChannelOpen{}, wire.ChannelError, running},
		"qos on 0":                    {0, &wire.BasicQos{}, wire.ChannelError, running},
		"ack, unopened":               {9, &wire.BasicAck{}, wire.ChannelError, unopened},
		"close, unopened":             {9, closeChannel(), wire.ChannelError, unopened},
		"close-ok, unopened":          {9, &wire.ChannelCloseOk{}, wire.ChannelError, unopened},
		"second channel.open":         {1, &wire.ChannelOpen{}, wire.ChannelError, "second 'channel.open' seen"},
		"connection.close on 1":       {1, &goodbye, wire.CommandInvalid, "*"},
		"a method of the server's":    {1, &wire.BasicQosOk{}, wire.CommandInvalid, "*"},
	}, func(t *testing.T, c misplaced) {
		s := open(t)
		s.send(c.channel, c.method)
		s.expectClose(c.code, c.text, c.method.ID())
	})
}

func TestOptionsThatAreNotImplemented(t *testing.T) {
	type option struct {
		method wire.Method
		text   string
	}
	each(t, map[string]option{
		"pausing the flow":          {&wire.ChannelFlow{}, "active=false"},
		"prefetch by size":          {&wire.BasicQos{PrefetchSize: 512}, "prefetch_size!=0 (512)"},
		"recover in place":          {&wire.BasicRecover{}, "requeue=false"},
		"recover in place, one-way": {&wire.BasicRecoverAsync{}, "requeue=false"},
	}, func(t *testing.T, c option) {
		s := open(t)
		s.send(1, c.method)
		s.expectClose(wire.NotImplemented, c.text, c.method.ID())
	})
}

func TestImmediateIsNotImplemented(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.write(method(1, &wire.BasicPublish{Immediate: true}), header(1, 0))
	s.expectClose(wire.NotImplemented, "immediate=true", wire.IDBasicPublish)
}

func TestResumingTheFlowIsAnswered(t *testing.T) {
	t.Parallel()
	equal[wire.Method](t, "reply", open(t).call(1, &wire.ChannelFlow{Active: true}), &wire.ChannelFlowOk{Active: true})
}

func TestChannelMax(t *testing.T) {
	t.Parallel()
	s := dial(t).logIn().tune(wire.ConnectionTuneOk{ChannelMax: 2, FrameMax: defaultFrameMax}).open()
	s.call(2, &wire.ChannelOpen{})
	s.send(3, &wire.ChannelOpen{})
	s.expectCloseAmong(wire.NotAllowed)
}

func TestHighestChannelNumberCanBeReused(t *testing.T) {
	t.Parallel()
	s := open(t)
	for range 3 {
		s.call(defaultChannelMax, &wire.ChannelOpen{})
		s.sync(defaultChannelMax)
		s.call(defaultChannelMax, closeChannel())
	}
}

func TestFramesInFlightAfterAChannelErrorAreDropped(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	queue := ch.queue(durable, "kept")
	s.call(2, &wire.ChannelOpen{})
	inFlight := slices.Concat(
		s.message(1, queue, noProperties, make([]byte, 3*defaultFrameMax)),
		method(1, &wire.QueuePurge{Queue: queue}),
		method(1, &wire.BasicAck{DeliveryTag: 77}),
	)

	s.write(method(1, absentQueue()), inFlight)
	s.expectChannelClose(1, wire.NotFound, "no queue *", wire.IDQueueDeclare)
	s.write(inFlight)
	s.sync(2)
	s.send(1, &wire.ChannelCloseOk{})
	s.call(1, &wire.ChannelOpen{})
	s.sync(1)
	ch.expectQueue(queue, "kept")
}

func TestRefusedPublishSwallowsItsContent(t *testing.T) {
	t.Parallel()
	s, exchange := open(t), uniqueName()
	s.write(method(1, &wire.BasicPublish{Exchange: exchange}), header(1, 2),
		frame(wire.FrameBody, 1, "a"), frame(wire.FrameBody, 1, "b"))
	s.expectChannelClose(1, wire.NotFound, "no "+described(t, "exchange", exchange), wire.IDBasicPublish)
	s.send(1, &wire.ChannelCloseOk{})
	s.call(1, &wire.ChannelOpen{})
}

func TestCrossingChannelCloses(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.write(method(1, absentQueue()), method(1, closeChannel()))
	s.expectChannelClose(1, wire.NotFound, "no queue *", wire.IDQueueDeclare)
	s.send(1, &wire.ChannelCloseOk{})
	expect[*wire.ChannelCloseOk](s, 1)
	s.call(1, &wire.ChannelOpen{})
	s.sync(1)
}

func TestCrossingConnectionCloses(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(0, &wire.BasicQos{})
	s.expectCloseAmong(wire.ChannelError)
	s.call(0, &goodbye)
}

func TestChannelCannotReopenBeforeItsCloseOk(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(1, absentQueue())
	expect[*wire.ChannelClose](s, 1)
	s.send(1, &wire.ChannelOpen{})
	s.expectClose(wire.ChannelError, "second 'channel.open' seen", wire.IDChannelOpen)
}

func TestBrokerHangsUpAfterItsCloseIsAnswered(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(0, &wire.BasicQos{})
	s.expectCloseAmong(wire.ChannelError)
	s.send(0, &wire.ConnectionCloseOk{})
	equal(t, "last words", string(s.untilHangUp()), "")
}

func TestPublishesJustAheadOfACloseAreKept(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch, s := connect(t), open(t)
		queue := ch.queue(k, "")
		s.write(s.message(1, queue, noProperties, []byte("first")), s.message(1, queue, noProperties, []byte("last")),
			method(1, closeChannel()))
		expect[*wire.ChannelCloseOk](s, 1)
		s.call(0, &goodbye)
		ch.expectQueue(queue, "first last")
	})
}

func TestReplyTextIsCutToFit(t *testing.T) {
	t.Parallel()
	s, name := open(t), strings.Repeat("n", 255)
	s.send(1, &wire.QueuePurge{Queue: name})
	s.expectChannelClose(1, wire.NotFound, "no queue '"+name[:200]+"*", wire.IDQueuePurge)
}

func TestNoWaitMethodsActWithoutAnswering(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	outer, inner, queue := exchangeName(t), exchangeName(t), queueName(t)
	s.write(
		method(1, &wire.ExchangeDeclare{Exchange: outer, Type: "fanout", NoWait: true}),
		method(1, &wire.ExchangeDeclare{Exchange: inner, Type: "fanout", NoWait: true}),
		method(1, &wire.ExchangeBind{Source: outer, Destination: inner, NoWait: true}),
		method(1, &wire.QueueDeclare{Queue: queue, Durable: true, NoWait: true}),
		method(1, &wire.QueueBind{Queue: queue, Exchange: inner, NoWait: true}),
		method(1, &wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoWait: true}),
		method(1, &wire.BasicCancel{ConsumerTag: "c", NoWait: true}),
		method(1, &wire.QueuePurge{Queue: queue, NoWait: true}),
		method(1, &wire.ConfirmSelect{NoWait: true}),
	)
	s.sync(1)
	ch.publish(outer, "", persistent("through"))
	ch.expectQueue(queue, "through")

	s.write(
		method(1, &wire.ExchangeUnbind{Source: outer, Destination: inner, NoWait: true}),
		method(1, &wire.QueueDelete{Queue: queue, NoWait: true}),
		method(1, &wire.ExchangeDelete{Exchange: outer, IfUnused: true, NoWait: true}),
	)
	s.sync(1)
	equal(t, "queue exists", ch.hasQueue(queue), false)
	equal(t, "exchange exists", ch.hasExchange(outer), false)
}
