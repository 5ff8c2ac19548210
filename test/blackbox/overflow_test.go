package blackbox

import (
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

var overshoots = onQuorum("RabbitMQ's quorum queues refuse only once they are over the limit")

func TestDropHeadKeepsTheNewest(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length", 2), "a b c d e")
		ch.expectQueue(queue, "d e")
		equal(t, "deaths", deaths(ch.get(dead)), []death{{queue, "maxlen", 1}})
		ch.expectQueue(dead, "b c")
	})
}

func TestByteLimitCountsBodiesAlone(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length-bytes", 6).with("x-max-length", 3), "aa bb")
		ch.send(queue, carrying(persistent("cc"), "note", "far longer than the limit"))
		ch.expectQueue(dead, "")
		ch.put(queue, "ddd")
		ch.expectQueue(dead, "aa bb")
		ch.put(queue, "oversized")
		ch.expectQueue(dead, "cc ddd oversized")
		ch.put(queue, "e f g h")
		ch.expectQueue(queue, "f g h")
	})
}

func TestLimitsSpareUnacknowledgedMessagesUntilTheyReturn(t *testing.T) {
	for _, limit := range []string{"x-max-length", "x-max-length-bytes"} {
		t.Run(limit, func(t *testing.T) {
			eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
				queue, dead := ch.withDeadLetters(k.with(limit, 2), "a")
				held := ch.get(queue)
				ch.put(queue, "b c")
				ch.expectQueue(dead, "")
				must(t, held.Reject(true))
				ch.expectQueue(dead, "a")
				ch.expectQueue(queue, "b c")
			})
		})
	}
}

func TestZeroLengthServesOnlyAWaitingConsumer(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length", 0), "unawaited")
		worker := ch.consume(queue, nil)
		ch.put(queue, "awaited")
		worker.expect("awaited")
		ch.expectQueue(dead, "unawaited")
	})
}

func TestRejectPublishUntilThereIsRoom(t *testing.T) {
	eachKind(t, overshoots, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.refusingPast(2), "a b")
		ch.expectNack("", queue, persistent("refused"))
		held := ch.get(queue)
		ch.put(queue, "c")
		must(t, held.Reject(true)) // a return is never refused
		ch.expectReady(queue, 3)
		ch.expectNack("", queue, persistent("refused"))
		equal(t, "messages purged", ch.purge(queue), 3)
		ch.put(queue, "d e")
		ch.expectQueue(queue, "d e")
		ch.expectQueue(dead, "")
	})
}

func TestRejectPublishByBytesStillTakesWhatFits(t *testing.T) {
	eachKind(t, overshoots, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with("x-max-length-bytes", 5).with("x-overflow", "reject-publish"), "")
		ch.expectNack("", queue, persistent("oversized"))
		ch.put(queue, "aaa")
		ch.expectNack("", queue, persistent("bbb"))
		ch.put(queue, "cc")
		ch.expectQueue(queue, "aaa cc")
	})
}

func TestRejectPublishDLXDeadLettersTheNewcomer(t *testing.T) {
	eachKind(t, onQuorum("RabbitMQ's quorum queues drop the head"), func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length", 1).with("x-overflow", "reject-publish-dlx"), "kept")
		mourner := ch.consumeAutoAck(dead)
		ch.expectNack("", queue, persistent("refused"))
		equal(t, "deaths", deaths(mourner.expect("refused")), []death{{queue, "maxlen", 1}})
		ch.expectQueue(queue, "kept")
	})
}

func TestOneFullQueueNacksWhatOthersKeep(t *testing.T) {
	eachKind(t, overshoots, func(t *testing.T, ch *channel, k kind) {
		exchange, full := ch.exchange("fanout", nil), ch.queue(k.refusingPast(1), "old")
		roomy := ch.bound(exchange, "", nil)
		must(t, ch.QueueBind(full, "", exchange, false, nil))
		ch.expectNack(exchange, "", persistent("new"))
		ch.expectQueue(roomy, "new")
		ch.expectQueue(full, "old")
	})
}

func TestRefusalWithoutConfirmsIsSilent(t *testing.T) {
	eachKind(t, overshoots, func(t *testing.T, ch *channel, k kind) {
		publisher := ch.unconfirmed()
		publisher.expectQueue(publisher.queue(k.refusingPast(1), "kept dropped"), "kept")
		equal(t, "returned", publisher.returned(), "")
	})
}

func TestAcksAndNacksComeInPublishOrder(t *testing.T) {
	eachKind(t, onAll("RabbitMQ's nacks overtake its acks"), func(t *testing.T, ch *channel, k kind) {
		const room, total = 10, 60
		keys := []string{ch.queue(durable, ""), ch.queue(k.refusingPast(room), "")}
		s := open(t)
		s.call(1, &amqpwire.ConfirmSelect{})
		var frames [][]byte
		var got, want []bool
		for n := range total {
			frames = append(frames, s.message(1, keys[n%2], []byte{0x10, 0, 2}, []byte(strconv.Itoa(n))))
			want = append(want, n%2 == 0 || n/2 < room)
		}
		s.write(frames...)
		settle := func(tag uint64, multiple, acked bool) {
			if int(tag) <= len(got) || !multiple && int(tag) != len(got)+1 {
				t.Fatalf("publish %d was settled after publish %d", tag, len(got))
			}
			for len(got) < int(tag) {
				got = append(got, acked)
			}
		}
		for len(got) < total {
			switch m := expect[amqpwire.Method](s, 1).(type) {
			case *amqpwire.BasicAck:
				settle(m.DeliveryTag, m.Multiple, true)
			case *amqpwire.BasicNack:
				settle(m.DeliveryTag, m.Multiple, false)
				equal(t, "the requeue bit, which RabbitMQ sets", m.Requeue, true)
			default:
				t.Fatalf("got %v %+v", m.ID(), m)
			}
		}
		equal(t, "acked", got, want)
		ch.expectQueue(keys[1], "1 3 5 7 9 11 13 15 17 19")
	})
}

func TestRefusedTransactionHasNoEffect(t *testing.T) {
	eachKind(t, onAll("RabbitMQ commits the part that fits"), func(t *testing.T, ch *channel, k kind) {
		inbox, dead := ch.withDeadLetters(durable, "acked rejected")
		ledger, small, tx := ch.queue(durable, ""), ch.queue(k.refusingPast(2), "old"), ch.transactional()
		must(t, tx.get(inbox).Ack(false))
		tx.discard(inbox, "rejected")
		tx.put(ledger, "entry")
		tx.put(small, "fits excess")
		equal(t, "committed", tx.TxCommit() == nil, false)
		tx.expectRefusal(amqpwire.PreconditionFailed, "*")
		ch.expectQueue(inbox, "acked' rejected'")
		ch.expectQueue(dead, "")
		ch.expectQueue(ledger, "")
		ch.expectQueue(small, "old")
	})
}
