package blackbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

var goodbye = amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess, ReplyText: "goodbye"}

func closeChannel() *amqpwire.ChannelClose { return new(amqpwire.ChannelClose(goodbye)) }

// absentQueue is a method that draws a 404.
func absentQueue() *amqpwire.QueueDeclare {
	return &amqpwire.QueueDeclare{Queue: uniqueName(), Passive: true}
}

func TestMisplacedMethodClosesTheConnection(t *testing.T) {
	type misplaced struct {
		channel uint16
		method  amqpwire.Method
		code    amqpwire.Code
		text    string
	}
	const (
		running  = "unexpected method in connection state running"
		unopened = "expected 'channel.open'"
	)
	each(t, map[string]misplaced{
		"second connection.open":      {0, &amqpwire.ConnectionOpen{VirtualHost: "/"}, amqpwire.ChannelError, running},
		"late tune-ok":                {0, &defaultTuning, amqpwire.ChannelError, running},
		"unasked connection.close-ok": {0, &amqpwire.ConnectionCloseOk{}, amqpwire.ChannelError, running},
		"channel.open on 0":           {0, &amqpwire.ChannelOpen{}, amqpwire.ChannelError, running},
		"qos on 0":                    {0, &amqpwire.BasicQos{}, amqpwire.ChannelError, running},
		"ack, unopened":               {9, &amqpwire.BasicAck{}, amqpwire.ChannelError, unopened},
		"close, unopened":             {9, closeChannel(), amqpwire.ChannelError, unopened},
		"close-ok, unopened":          {9, &amqpwire.ChannelCloseOk{}, amqpwire.ChannelError, unopened},
		"second channel.open":         {1, &amqpwire.ChannelOpen{}, amqpwire.ChannelError, "second 'channel.open' seen"},
		"connection.close on 1":       {1, &goodbye, amqpwire.CommandInvalid, "*"},
		"a method of the server's":    {1, &amqpwire.BasicQosOk{}, amqpwire.CommandInvalid, "*"},
	}, func(t *testing.T, c misplaced) {
		s := open(t)
		s.send(c.channel, c.method)
		s.expectClose(c.code, c.text, c.method.ID())
	})
}

func TestOptionsThatAreNotImplemented(t *testing.T) {
	type option struct {
		method amqpwire.Method
		text   string
	}
	each(t, map[string]option{
		"pausing the flow":          {&amqpwire.ChannelFlow{}, "active=false"},
		"prefetch by size":          {&amqpwire.BasicQos{PrefetchSize: 512}, "prefetch_size!=0 (512)"},
		"recover in place":          {&amqpwire.BasicRecover{}, "requeue=false"},
		"recover in place, one-way": {&amqpwire.BasicRecoverAsync{}, "requeue=false"},
	}, func(t *testing.T, c option) {
		s := open(t)
		s.send(1, c.method)
		s.expectClose(amqpwire.NotImplemented, c.text, c.method.ID())
	})
}

func TestImmediateIsNotImplemented(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.write(method(1, &amqpwire.BasicPublish{Immediate: true}), header(1, 0))
	s.expectClose(amqpwire.NotImplemented, "immediate=true", amqpwire.IDBasicPublish)
}

func TestResumingTheFlowIsAnswered(t *testing.T) {
	t.Parallel()
	equal[amqpwire.Method](t, "reply", open(t).call(1, &amqpwire.ChannelFlow{Active: true}), &amqpwire.ChannelFlowOk{Active: true})
}

func TestChannelMax(t *testing.T) {
	t.Parallel()
	s := dial(t).logIn().tune(amqpwire.ConnectionTuneOk{ChannelMax: 2, FrameMax: defaultFrameMax}).open()
	s.call(2, &amqpwire.ChannelOpen{})
	s.send(3, &amqpwire.ChannelOpen{})
	s.expectCloseAmong(amqpwire.NotAllowed)
}

func TestHighestChannelNumberCanBeReused(t *testing.T) {
	t.Parallel()
	s := open(t)
	for range 3 {
		s.call(defaultChannelMax, &amqpwire.ChannelOpen{})
		s.sync(defaultChannelMax)
		s.call(defaultChannelMax, closeChannel())
	}
}

func TestFramesInFlightAfterAChannelErrorAreDropped(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	queue := ch.queue(durable, "kept")
	s.call(2, &amqpwire.ChannelOpen{})
	inFlight := slices.Concat(
		s.message(1, queue, noProperties, make([]byte, 3*defaultFrameMax)),
		method(1, &amqpwire.QueuePurge{Queue: queue}),
		method(1, &amqpwire.BasicAck{DeliveryTag: 77}),
	)

	s.write(method(1, absentQueue()), inFlight)
	s.expectChannelClose(1, amqpwire.NotFound, "no queue *", amqpwire.IDQueueDeclare)
	s.write(inFlight)
	s.sync(2)
	s.send(1, &amqpwire.ChannelCloseOk{})
	s.call(1, &amqpwire.ChannelOpen{})
	s.sync(1)
	ch.expectQueue(queue, "kept")
}

func TestRefusedPublishSwallowsItsContent(t *testing.T) {
	t.Parallel()
	s, exchange := open(t), uniqueName()
	s.write(method(1, &amqpwire.BasicPublish{Exchange: exchange}), header(1, 2),
		frame(amqpwire.FrameBody, 1, "a"), frame(amqpwire.FrameBody, 1, "b"))
	s.expectChannelClose(1, amqpwire.NotFound, "no "+described(t, "exchange", exchange), amqpwire.IDBasicPublish)
	s.send(1, &amqpwire.ChannelCloseOk{})
	s.call(1, &amqpwire.ChannelOpen{})
}

func TestCrossingChannelCloses(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.write(method(1, absentQueue()), method(1, closeChannel()))
	s.expectChannelClose(1, amqpwire.NotFound, "no queue *", amqpwire.IDQueueDeclare)
	s.send(1, &amqpwire.ChannelCloseOk{})
	expect[*amqpwire.ChannelCloseOk](s, 1)
	s.call(1, &amqpwire.ChannelOpen{})
	s.sync(1)
}

func TestCrossingConnectionCloses(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(0, &amqpwire.BasicQos{})
	s.expectCloseAmong(amqpwire.ChannelError)
	s.call(0, &goodbye)
}

func TestChannelCannotReopenBeforeItsCloseOk(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(1, absentQueue())
	expect[*amqpwire.ChannelClose](s, 1)
	s.send(1, &amqpwire.ChannelOpen{})
	s.expectClose(amqpwire.ChannelError, "second 'channel.open' seen", amqpwire.IDChannelOpen)
}

func TestBrokerHangsUpAfterItsCloseIsAnswered(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.send(0, &amqpwire.BasicQos{})
	s.expectCloseAmong(amqpwire.ChannelError)
	s.send(0, &amqpwire.ConnectionCloseOk{})
	equal(t, "last words", string(s.untilHangUp()), "")
}

func TestPublishesJustAheadOfACloseAreKept(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch, s := connect(t), open(t)
		queue := ch.queue(k, "")
		s.write(s.message(1, queue, noProperties, []byte("first")), s.message(1, queue, noProperties, []byte("last")),
			method(1, closeChannel()))
		expect[*amqpwire.ChannelCloseOk](s, 1)
		s.call(0, &goodbye)
		ch.expectQueue(queue, "first last")
	})
}

func TestReplyTextIsCutToFit(t *testing.T) {
	t.Parallel()
	s, name := open(t), strings.Repeat("n", 255)
	s.send(1, &amqpwire.QueuePurge{Queue: name})
	s.expectChannelClose(1, amqpwire.NotFound, "no queue '"+name[:200]+"*", amqpwire.IDQueuePurge)
}

func TestNoWaitMethodsActWithoutAnswering(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	outer, inner, queue := exchangeName(t), exchangeName(t), queueName(t)
	s.write(
		method(1, &amqpwire.ExchangeDeclare{Exchange: outer, Type: "fanout", NoWait: true}),
		method(1, &amqpwire.ExchangeDeclare{Exchange: inner, Type: "fanout", NoWait: true}),
		method(1, &amqpwire.ExchangeBind{Source: outer, Destination: inner, NoWait: true}),
		method(1, &amqpwire.QueueDeclare{Queue: queue, Durable: true, NoWait: true}),
		method(1, &amqpwire.QueueBind{Queue: queue, Exchange: inner, NoWait: true}),
		method(1, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c", NoWait: true}),
		method(1, &amqpwire.BasicCancel{ConsumerTag: "c", NoWait: true}),
		method(1, &amqpwire.QueuePurge{Queue: queue, NoWait: true}),
		method(1, &amqpwire.ConfirmSelect{NoWait: true}),
	)
	s.sync(1)
	ch.publish(outer, "", persistent("through"))
	ch.expectQueue(queue, "through")

	s.write(
		method(1, &amqpwire.ExchangeUnbind{Source: outer, Destination: inner, NoWait: true}),
		method(1, &amqpwire.QueueDelete{Queue: queue, NoWait: true}),
		method(1, &amqpwire.ExchangeDelete{Exchange: outer, IfUnused: true, NoWait: true}),
	)
	s.sync(1)
	equal(t, "queue exists", ch.hasQueue(queue), false)
	equal(t, "exchange exists", ch.hasExchange(outer), false)
}
