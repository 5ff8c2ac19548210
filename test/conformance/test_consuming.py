"""Getting, consuming, acknowledging and sharing a queue."""

import pytest
from pika import spec
from support import bodies, channel_error, eventually, IN_VHOST

REPLY_TO = "amq.rabbitmq.reply-to"


def test_get_counts_what_remains(ch):
    q = ch.queue()
    assert ch.get(q) is None
    ch.put(q, "a", "b")
    got = [(m.body, m.delivery_tag, m.message_count, m.redelivered) for m in (ch.get(q), ch.get(q))]
    assert got == [("a", 1, 1, False), ("b", 2, 0, False)]


def test_properties_arrive_unchanged(ch):
    q = ch.queue()
    sent = dict(
        content_type="application/json", content_encoding="gzip", headers={"k": "値"}, delivery_mode=2, priority=7,
        correlation_id="c", reply_to="r", expiration="60000", message_id="i", timestamp=1700000000, type="t",
        app_id="a",
    )
    ch.put(q, "full", **sent)
    ch.put(q, "bare")
    full, bare = ({k: v for k, v in vars(m.properties).items() if v is not None} for m in ch.take(q, 2))
    assert (full, bare) == (sent, {})


def test_delivery_tags_count_from_one_on_each_channel(ch):
    for channel in (ch, ch.sibling()):
        q = ch.queue()
        ch.put(q, "a", "b", "c")
        got = channel.consume(q, consumer_tag="mine").take(3)
        assert [(m.delivery_tag, m.body, m.consumer_tag) for m in got] == [
            (1, "a", "mine"), (2, "b", "mine"), (3, "c", "mine"),
        ]


def test_server_names_a_consumer(ch, wire):
    assert wire.call(spec.Basic.Consume(queue=ch.queue())).consumer_tag.startswith("amq.ctag-")


def test_consumer_tag_reused(ch, wire):
    consume = spec.Basic.Consume(queue=ch.queue(), consumer_tag="twice")
    wire.call(consume)
    wire.send(consume)
    wire.expect_close(530, "NOT_ALLOWED - attempt to reuse consumer tag 'twice'")


def test_auto_ack_removes_on_delivery_and_ignores_prefetch(ch):
    q, worker = ch.queue(), ch.sibling()
    ch.put(q, "a", "b", "c")
    assert bodies(worker.consume(q, prefetch=1, auto_ack=True).take(3)) == ["a", "b", "c"]
    worker.close()
    assert ch.drain(q) == []


@pytest.mark.parametrize("multiple, left", [(False, ["a", "b", "d"]), (True, ["d"])], ids=["one", "multiple"])
def test_ack(ch, multiple, left):
    q, worker = ch.queue(), ch.sibling()
    ch.put(q, "a", "b", "c", "d")
    worker.take(q, 4)
    worker.basic_ack(3, multiple)
    worker.close()
    eventually(lambda: ch.depth(q), len(left))
    assert ch.drain(q) == left


def test_settling_an_unknown_tag(ch):
    q = ch.queue()
    for settle in ("basic_ack", "basic_nack", "basic_reject"):
        ch.put(q, "m")
        worker = ch.sibling()
        worker.basic_ack(worker.get(q).delivery_tag)
        with channel_error(406, "PRECONDITION_FAILED - unknown delivery tag 1"):
            getattr(worker, settle)(1)
            worker.sync()


def test_requeued_messages_regain_their_places(ch):
    q = ch.queue()
    ch.put(q, "a", "b", "c", "d")
    ch.take(q, 3)
    ch.basic_reject(3, requeue=True)
    ch.basic_nack(1, requeue=True)
    ch.basic_reject(2, requeue=False)
    eventually(lambda: ch.depth(q), 3)
    assert [(m.body, m.redelivered) for m in ch.take(q, 3)] == [("a", True), ("c", True), ("d", False)]


def test_lost_connection_hands_messages_to_another_consumer(ch, wire):
    q = ch.queue()
    ch.put(q, "m")
    wire.call(spec.Basic.Consume(queue=q))
    wire.expect(spec.Basic.Deliver)
    other = ch.consume(q)
    assert other.rest() == []
    wire.close()
    m = other.next()
    assert (m.body, m.redelivered) == ("m", True)


def test_recover_redelivers_under_new_tags(ch):
    q = ch.queue()
    ch.put(q, "a", "b")
    consumer = ch.consume(q)
    consumer.take(2)
    ch.basic_recover(requeue=True)
    assert [(m.body, m.delivery_tag, m.redelivered) for m in consumer.take(2)] == [("a", 3, True), ("b", 4, True)]


def test_consumers_take_turns(ch):
    q = ch.queue()
    first, second = ch.consume(q), ch.consume(q)
    ch.put(q, *"abcdef")
    assert sorted([bodies(first.take(3)), bodies(second.take(3))]) == [list("ace"), list("bdf")]


def test_prefetch_is_a_window(ch):
    q = ch.queue()
    ch.put(q, *"abcdef")
    consumer = ch.consume(q, prefetch=2)
    assert bodies(consumer.only(2)) == ["a", "b"]
    ch.basic_ack(2)
    assert bodies(consumer.only(1)) == ["c"]
    assert ch.get(q).body == "d"  # basic.get is not limited


def test_prefetch_is_per_consumer(ch):
    queues = [ch.queue(), ch.queue()]
    ch.basic_qos(prefetch_count=2)
    for q in queues:
        ch.put(q, *"abc")
        assert bodies(ch.consume(q).only(2)) == ["a", "b"]


def test_global_prefetch_is_shared_by_the_channel(ch):
    one, two = ch.queue(), ch.queue()
    ch.put(one, "a", "b")
    ch.put(two, "c", "d", "e")
    ch.basic_qos(prefetch_count=3, global_qos=True)
    ch.consume(one).take(2)
    second = ch.consume(two)
    assert bodies(second.only(1)) == ["c"]
    ch.basic_ack(1)
    assert bodies(second.only(1)) == ["d"]


def test_cancel_stops_deliveries(ch, wire):
    q = ch.queue()
    wire.call(spec.Basic.Consume(queue=q, consumer_tag="c"))
    assert wire.call(spec.Basic.Cancel("c")).consumer_tag == "c"
    assert wire.call(spec.Basic.Cancel("never was")).consumer_tag == "never was"
    ch.put(q, "m")
    assert (ch.consumers(q), ch.drain(q)) == (0, ["m"])


def test_deleting_a_queue_cancels_its_consumers(ch, wire):
    q = ch.queue()
    wire.call(spec.Basic.Consume(queue=q, consumer_tag="c"))
    ch.queue_delete(q)
    cancel = wire.expect(spec.Basic.Cancel)
    assert (cancel.consumer_tag, cancel.nowait) == ("c", True)
    wire.sync()


def test_exclusive_consumer(ch):
    taken, shared = ch.queue(), ch.queue()
    ch.consume(taken, exclusive=True)
    ch.consume(shared)
    with channel_error(403, f"ACCESS_REFUSED - queue '{taken}' {IN_VHOST} in exclusive use"):
        ch.sibling().consume(taken)
    with channel_error(403, f"ACCESS_REFUSED - queue '{shared}' {IN_VHOST} in exclusive use"):
        ch.sibling().consume(shared, exclusive=True)


def test_auto_delete_queue_goes_with_its_last_consumer(ch):
    q = ch.queue(auto_delete=True, durable=False)
    ch.put(q, "m")
    assert ch.drain(q) == ["m"]  # basic.get is no consumer
    first, second = ch.consume(q), ch.consume(q)
    first.cancel()
    assert ch.has_queue(q)
    second.cancel()
    eventually(lambda: ch.has_queue(q), False)


def test_higher_priority_consumer_is_served_until_it_is_full(ch):
    q = ch.queue()
    low = ch.consume(q)
    high = ch.consume(q, prefetch=2, arguments={"x-priority": 10})
    ch.put(q, *"abcd")
    assert (bodies(high.take(2)), bodies(low.take(2))) == (["a", "b"], ["c", "d"])


def test_single_active_consumer_fails_over_in_order(ch):
    q, worker = ch.queue({"x-single-active-consumer": True}), ch.sibling()
    active, second, third = worker.consume(q), ch.consume(q), ch.consume(q)
    ch.put(q, "a", "b")
    assert bodies(active.take(2)) == ["a", "b"]
    worker.basic_ack(2, multiple=True)
    worker.close()
    ch.put(q, "c", "d")
    assert (bodies(second.take(2)), third.rest()) == (["c", "d"], [])


def test_direct_reply_to(broker, ch):
    requests, server = ch.queue(), broker.channel(confirm=False)
    replies = ch.consume(REPLY_TO, auto_ack=True)
    ch.put(requests, "ping", reply_to=REPLY_TO)
    address = server.next(requests).properties.reply_to
    assert address.startswith(REPLY_TO + ".")
    server.put(address, "pong", correlation_id="7")
    reply = replies.next()
    assert (reply.body, reply.properties.correlation_id) == ("pong", "7")


def test_direct_reply_to_misused(ch):
    q = ch.queue()
    with channel_error(406, "PRECONDITION_FAILED - reply consumer cannot acknowledge"):
        ch.sibling().consume(REPLY_TO)
    with channel_error(406, "PRECONDITION_FAILED - fast reply consumer does not exist"):
        ch.sibling().put(q, "ping", reply_to=REPLY_TO)
